import { createReadStream } from 'node:fs';
import { readdir, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { MAX_FILE_BYTES } from '../contract/limits.ts';
import { parseDocuments, type Parsed } from './parse.ts';

/** The documents in files, in the files of folders (but not in folders of those), and for `-` in stdin. */
export async function readDocuments(paths: readonly string[]): Promise<Parsed[]> {
  const documents: Parsed[][] = [];
  for (const path of paths) {
    for (const file of path === '-' ? [path] : await filesAt(path)) {
      const name = file === '-' ? 'standard input' : file;
      documents.push(
        parseDocuments(await textOf(file === '-' ? process.stdin : createReadStream(file), name), name),
      );
    }
  }
  if (documents.every((some) => some.length === 0))
    throw new Error(`there is no document in ${paths.join(', ')}`);
  return documents.flat();
}

async function filesAt(path: string): Promise<string[]> {
  const found = await stat(path).catch((error: NodeJS.ErrnoException) => {
    throw new Error(
      `${path}: ${error.code === 'ENOENT' ? 'there is no such file or folder' : error.message}`,
    );
  });
  if (!found.isDirectory()) return [path];
  const entries = await readdir(path, { withFileTypes: true });
  const names = entries.filter((entry) => !entry.isDirectory()).map((entry) => entry.name);
  return names
    .filter((name) => /^[^.].*\.(ya?ml|json)$/i.test(name))
    .sort()
    .map((name) => join(path, name));
}

async function textOf(stream: AsyncIterable<Buffer>, name: string): Promise<string> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of stream) {
    size += chunk.length;
    if (size > MAX_FILE_BYTES)
      throw new Error(`${name} is larger than 16 MB, the limit for a file; split it`);
    chunks.push(chunk);
  }
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(Buffer.concat(chunks));
  } catch {
    throw new Error(`${name} is not UTF-8; save it in that encoding`);
  }
}
