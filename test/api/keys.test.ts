import { expect, test } from 'vitest';
import { FUNCTIONS } from '../../src/api/http/functions.ts';
import { routesOf } from '../../src/api/http/routes.ts';
import { KINDS } from '../../src/kinds.ts';
import { useDev } from '../cli/running.ts';
import { keycloak } from './documents.ts';

const dev = useDev();

async function statusOf(method, path, key, body?) {
  const headers = key === undefined ? {} : { 'x-functions-key': key };
  const response = await fetch(`${dev.apiUrl}/api${path}`, { method, headers, body: JSON.stringify(body) });
  await response.arrayBuffer();
  return response.status;
}

test.each(FUNCTIONS)(
  "every route of %s refuses a missing key, a wrong one and the other functions'",
  async (name) => {
    const others = FUNCTIONS.filter((other) => other !== name).map((other) => dev.functionKeys[other]);
    for (const route of routesOf(name, KINDS)) {
      const [method, path] = [route.method.toUpperCase(), route.path.replaceAll(':', '')];
      const statuses = await Promise.all(
        [undefined, '', 'wrong', ...others].map((key) => statusOf(method, path, key)),
      );
      expect(statuses, `${method} ${path}`).toEqual([401, 401, 401, 401, 401]);
      expect(await statusOf(method, path, dev.functionKeys[name]), `${method} ${path}`).not.toBe(401);
    }
  },
);

test("a broker's key reaches no other kind through its own function", async () => {
  const key = dev.functionKeys.actions;
  expect(await statusOf('GET', '/actions/default/add-alice', key)).toBe(200);
  expect(await statusOf('PUT', '/actions/default/sso', key, keycloak())).toBe(422);
  for (const path of [
    'default/sso',
    'default/Keycloak:sso',
    'keycloaks/default/sso',
    'default/..%2Fmanage%2Fkeycloaks',
  ]) {
    expect(await statusOf('GET', `/actions/${path}`, key), path).toBe(404);
  }
});

test('the read key changes nothing', async () => {
  const key = dev.functionKeys.read;
  for (const route of routesOf('manage', KINDS).filter(({ method }) => method !== 'get')) {
    const path = route.path.replace('/manage', '/read').replace(':namespace/:name', 'default/sso');
    expect([404, 405], path).toContain(await statusOf(route.method.toUpperCase(), path, key, keycloak()));
  }
});

test('the command line works with each key as far as that key goes', async () => {
  const codeWith = async (name, line) =>
    (await dev.run(line, { env: { IDSYNC_URL: `${dev.apiUrl}/api/`, IDSYNC_KEY: dev.functionKeys[name] } }))
      .code;
  expect(await codeWith('read', 'describe cluster shop-prod')).toBe(0);
  expect(await codeWith('read', 'delete action add-alice')).toBe(1);
  expect(await codeWith('actions', 'apply -f examples/user.yaml --wait')).toBe(0);
  expect(await codeWith('actions', 'get keycloaks')).toBe(1);
});
