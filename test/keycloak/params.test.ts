import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { entryName, secretName } from '../../src/keycloak/names.ts';
import { parseParams } from '../../src/keycloak/action/params.ts';
import { beyondSlice } from '../../src/keycloak/action/rules.ts';

const parse = (params): any => parseParams({ ActionType: 'user', username: 'alice', ...params });

test.each([
  [{ username: 'Maria' }, { username: 'maria' }],
  [{ ActionType: 'User', FIRSTNAME: 'Al' }, { firstName: 'Al' }],
  [{ roles: ' viewer, team/blue,' }, { roles: ['viewer', 'team/blue'] }],
  [{ roles: ['a,b'] }, { roles: ['a,b'] }],
  [{ roles: '' }, { roles: [] }],
  [{ enabled: 'False' }, { enabled: false }],
  [{ clientRoles: '{"app": ["admin"]}' }, { clientRoles: { app: ['admin'] } }],
])('the params %j are read as %j', (params, account) => {
  expect(parse(params).value).toEqual({ username: 'alice', ...account });
});

test.each([
  [{ ActionType: 'group', members: 1 }, /^spec.params.ActionType: must be user[^;]*$/],
  [{ ActionType: undefined }, /ActionType/],
  [{ username: undefined }, /username: is required/],
  [{ username: 12345 }, /username: must be text, not a number; put it in quotes/],
  [{ username: 'al\nice' }, /username: must not hold control characters/],
  [{ username: 'alice ' }, /username: must not .* end with a space/],
  [{ UserName: 'bob' }, /username: is given twice/],
  [{ rolse: 'a' }, /rolse: unknown field; did you mean roles/],
  [{ email: 'nonsense' }, /email: must be an email address/],
  [{ enabled: 'yes' }, /enabled: must be true or false/],
  [{ roles: '..' }, /roles\[0\]: must not be/],
  [{ roles: 'r,'.repeat(201) }, /roles: must hold at most 200/],
  [{ attributes: '{"__proto__": "x"}' }, /__proto__: is not a usable name/],
])('the params %j are refused with the cause', (params, message) => {
  expect(parse(params).message).toMatch(message);
});

test('any value of any param is read, or refused with the param named', async () => {
  const name = fc.constantFrom(
    'ActionType',
    'username',
    'roles',
    'clientRoles',
    'attributes',
    'enabled',
    'constructor',
  );
  const property = fc.property(name, fc.oneof(fc.jsonValue(), fc.json()), (param, value) => {
    const { ok, message } = parse({ [param]: value });
    expect(ok || message.startsWith(`spec.params.${param}`)).toBe(true);
  });
  await fc.assert(property, { seed: 1, numRuns: 500 });
});

test.each([
  [
    { roles: ['any'], clientRoles: { app: ['any'] } },
    {},
    ['role "any" (allowedRoles)', 'role "any" of client "app" (allowedClientRoles)'],
  ],
  [{ roles: ['any'], clientRoles: { app: ['any'] } }, { allowedRoles: ['*'], allowedClientRoles: ['*'] }, []],
  [
    { clientRoles: { app: ['a'], pay: ['a'] } },
    { allowedClientRoles: { app: ['*'] } },
    ['role "a" of client "pay" (allowedClientRoles)'],
  ],
  [{ roles: ['a', 'b'] }, { allowedRoles: ['a'] }, ['role "b" (allowedRoles)']],
  [{ roles: ['a'] }, { allowedRoles: [] }, ['role "a" (allowedRoles)']],
  [
    { clientRoles: { app: ['a'] } },
    { allowedRoles: ['a'] },
    ['role "a" of client "app" (allowedClientRoles)'],
  ],
  [{ clientRoles: { app: ['a'] } }, { allowedClientRoles: { app: ['a'] } }, []],
  [{ groups: ['/staff'] }, {}, ['group "/staff" (allowedGroups)']],
  [{ groups: [] }, {}, ['groups (allowedGroups)']],
  [{ attributes: { team: 'x' } }, {}, ['attribute "team" (allowedAttributes)']],
  [{ emailVerified: true, adopt: true }, { allowAdopt: true }, ['emailVerified (allowEmailVerified)']],
  [{ adopt: true }, {}, ['adopt (allowAdopt)']],
])('what %j asks beyond the slice %j', (account: any, slice: any, beyond) => {
  expect(beyondSlice(account, slice)).toEqual(beyond);
});

test("a secret's name is readable, ignores the username's case, and differs with each of its five parts", () => {
  const base = { environment: 'dev', namespace: 'default', keycloak: 'sso', realm: 'shop', username: 'a.b' };
  const name = (change) => secretName({ ...base, ...change }, { ...base, ...change });
  expect(name({})).toMatch(/^kc-shop-a-b-[0-9a-f]{24}$/);
  expect(name({ username: 'A.B' })).toBe(name({}));
  expect(
    new Set([name({}), ...Object.keys(base).map((part) => name({ [part]: `${base[part]}_` }))]).size,
  ).toBe(6);
  expect(name({ realm: 'r'.repeat(255), username: 'u'.repeat(255) }).length).toBeLessThanOrEqual(127);
});

test('an entry is named after its action, and similar names do not meet', () => {
  expect(entryName('add.ann')).toMatch(/^add-ann-[0-9a-f]{12}$/);
  expect(entryName('add.ann')).not.toBe(entryName('add_ann'));
});
