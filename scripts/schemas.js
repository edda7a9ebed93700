// Writes schemas/ from the zod schemas that validate. It needs a Node that runs TypeScript.
import { mkdirSync, writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { openApi } from '../src/api/http/openapi.ts';
import { allRoutes } from '../src/api/http/routes.ts';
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
    ['openapi.json', openApi(allRoutes(KINDS), KINDS)],
  ];
  return Object.fromEntries(files.map(([name, content]) => [name, `${JSON.stringify(content, null, 2)}\n`]));
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  mkdirSync('schemas', { recursive: true });
  for (const [name, text] of Object.entries(schemaFiles())) writeFileSync(`schemas/${name}`, text);
}
