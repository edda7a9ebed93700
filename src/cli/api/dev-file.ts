import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { DevFile } from '../../local/dev.ts';

/** `instead` names the settings that would make the file unnecessary. */
export function readDevFile(dir: string, instead: string): DevFile {
  const path = join(dir, 'dev.json');
  try {
    return JSON.parse(readFileSync(path, 'utf8')) as DevFile;
  } catch {
    throw new Error(`cannot read ${path}; start idsync dev, name its folder with --dir, or set ${instead}`);
  }
}
