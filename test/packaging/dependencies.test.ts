import { globSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';

test('the dependencies are what the library imports, and the rest is bundled', () => {
  const imported = globSync('dist/lib/*.js')
    .flatMap((file) => [
      ...readFileSync(file, 'utf8').matchAll(/^(?:import|}) .*?"((?:@[\w-]+\/)?[\w-]+)(?:\/.*)?";$/gm),
    ])
    .map(([, name]) => name);
  // Its types are used, and none of its code.
  const needed = new Set([...imported, '@azure/core-auth']);
  expect(new Set(Object.keys(JSON.parse(readFileSync('package.json', 'utf8')).dependencies))).toEqual(needed);
});
