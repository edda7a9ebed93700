// node scripts/openapi.js [FILE]: writes the OpenAPI document, which is in the package and not in git.
import { writeFileSync } from 'node:fs';
import { openApi } from '../src/api/http/openapi.ts';
import { allRoutes } from '../src/api/http/routes.ts';
import { KINDS } from '../src/kinds.ts';

const file = process.argv[2] ?? 'schemas/openapi.json';
writeFileSync(file, `${JSON.stringify(openApi(allRoutes(KINDS), KINDS), null, 2)}\n`);
