// Writes the JSON Schemas in schemas/ from the zod schemas that validate. It needs a Node that runs TypeScript.
import { mkdirSync, writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { KINDS } from '../src/kinds.ts';

/** The content of each file, by name. */
export function schemaFiles() {
  const $schema = 'https://json-schema.org/draft/2020-12/schema';
  const files = [
    ...KINDS.map((kind) => [`${kind.singular}.json`, { $schema, title: kind.kind, ...kind.schema() }]),
    [
      'idsync.json',
      {
        $schema,
        title: 'Any idsync document',
        anyOf: KINDS.map((kind) => ({ $ref: `${kind.singular}.json` })),
      },
    ],
  ];
  return Object.fromEntries(files.map(([name, content]) => [name, `${JSON.stringify(content, null, 2)}\n`]));
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  mkdirSync('schemas', { recursive: true });
  for (const [name, text] of Object.entries(schemaFiles())) writeFileSync(`schemas/${name}`, text);
}
