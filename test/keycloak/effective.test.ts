import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { adminRolesWith, effective, sourcesOf } from '../../src/keycloak/access/effective.ts';
import { takesBack } from '../../src/keycloak/access/given.ts';

const NOW = 1000;
const role = (name) => ({ type: 'role', name }) as const;
const owner = (grants, more = {}, said = {}) => ({
  document: 'owner',
  grants,
  owner: { lockOut: false, isValid: true, ...said },
  ...more,
});
const slice = (lists, isValid = true) => ({ limits: { type: 'slice', lists, isValid } });
const why = (access) =>
  Object.fromEntries(
    access.grants.map(({ name, sources }) => [name, sources.map(({ document }) => document)]),
  );

test('an account holds the union of its sources, and each grant names all that give it', () => {
  const access = effective(
    [owner({ roles: ['a', 'b', 'a'] }), { document: 'loan', grants: { roles: ['b'], groups: ['/g'] } }],
    {},
    NOW,
  );
  expect(why(access)).toEqual({ a: ['owner'], b: ['owner', 'loan'], '/g': ['loan'] });
});

test.each([
  [{ starts: NOW + 1 }, false, NOW + 1],
  [{ starts: NOW }, true, undefined],
  [{ ends: NOW + 5 }, true, NOW + 5],
  [{ ends: NOW }, false, undefined],
])('a source with %j gives: %s, and changes at %s', (times, gives, changesAt) => {
  const access = effective([{ document: 'loan', grants: { roles: ['a'] }, ...times }], {}, NOW);
  expect([access.grants.length > 0, access.changesAt]).toEqual([gives, changesAt]);
});

test('nothing changes before the time that it names, and something does then', async () => {
  const time = fc.option(fc.integer({ min: 0, max: 20 }), { nil: undefined });
  const sources = fc.array(fc.record({ starts: time, ends: time }), { maxLength: 4 });
  await fc.assert(
    fc.property(sources, time, fc.integer({ min: 0, max: 20 }), (times, expiresAt, now) => {
      const loans = times
        .filter(({ starts = -1, ends = 99 }) => starts < ends)
        .map((each, index) => ({ document: `loan-${index}`, grants: { roles: ['a'] }, ...each }));
      const at = (when) => effective([owner({}, {}, { expiresAt }), ...loans], {}, when);
      const state = (when) => JSON.stringify([why(at(when)), at(when).hasExpired]);
      const next = Array.from({ length: 30 }, (_, later) => now + later).find(
        (when) => state(when) !== state(now),
      );
      expect(at(now).changesAt).toBe(next);
    }),
    { seed: 1 },
  );
});

test.each([
  ['lists it', { allowedRoles: ['a'] }, { a: ['owner'] }, [], false],
  ['leaves it out', { allowedRoles: ['b'] }, {}, [], true],
  ['has no list', {}, {}, [role('a')], false],
])('a role of an action whose slice %s', (_, lists, given, withheld, goes) => {
  const access = effective([owner({ roles: ['a'] }, slice(lists))], {}, NOW);
  expect([why(access), access.withheld, takesBack(access, role('a'), role('a'))]).toEqual([
    given,
    withheld,
    goes,
  ]);
});

test('the accepted limits stand in only for a slice that is missing or malformed', () => {
  const accepted = { limits: { allowedRoles: ['a'], allowedGroups: ['/g'] } };
  const within = (limits) => why(effective([owner({ roles: ['a'], groups: ['/g'] }, limits)], accepted, NOW));
  expect(within(slice({}, false))).toEqual({ a: ['owner'], '/g': ['owner'] });
  expect(within(slice({ allowedRoles: [] }, false))).toEqual({ '/g': ['owner'] });
  expect(within(slice({}))).toEqual({});
});

test.each([
  ['is valid', [owner({})], undefined],
  ['is malformed', [owner({}, {}, { isValid: false })], NOW],
  ['is missing', [], NOW],
])('the accepted end date, when the owner %s and has none', (_, sources, expiresAt) => {
  expect(effective(sources, { expiresAt: NOW }, NOW)).toMatchObject({
    expiresAt,
    hasExpired: expiresAt === NOW,
  });
});

test("one source's limits neither hold back nor take away what another gives", () => {
  const loan = { document: 'loan', grants: { roles: ['admin'] } };
  const access = effective([owner({ roles: ['a', 'admin'] }, slice({ allowedRoles: ['a'] })), loan], {}, NOW);
  expect(sourcesOf(access, role('admin'))).toEqual([loan]);
  expect(takesBack(access, role('admin'), role('admin'))).toBe(false);
  expect([adminRolesWith(access, role('admin')), adminRolesWith(access, role('a'))]).toEqual([
    undefined,
    [role('a')],
  ]);
});
