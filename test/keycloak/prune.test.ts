import { expect, test } from 'vitest';
import { KEYCLOAK } from '../../src/keycloak/kinds.ts';
import { planPrune } from '../../src/keycloak/realm/prune-plan.ts';
import { validate } from '../../src/runtime/validation.ts';

const parse = (realm): any =>
  validate(KEYCLOAK.spec, { connectionSecret: 's', realms: [{ name: 'shop', ...realm }] });
const realm = (fields) => parse(fields).value.realms[0];
const stranger = (fields = {}, id = 'bob'): any => ({
  account: { id, username: id, ...fields },
  isSpared: false,
});
const ours = (record = {}) => ({ ...stranger(), record: { username: 'bob', accepted: {}, ...record } });
const RETAINED = { accepted: { deletionPolicy: 'retain' } };
const FIVE_MINUTES = 300_000;

test.each([
  ['a stranger', 'all', stranger(), ['remove']],
  ['a stranger', 'owned', stranger(), []],
  ['a user that idsync made', 'owned', ours(), ['remove']],
  ['the record of a user who is gone', 'owned', { ...ours(), account: undefined }, ['remove']],
  ['a service account', 'all', stranger({ serviceAccount: true }), []],
  ['a federated user', 'all', stranger({ link: { directory: 'corp' } }), []],
  ['the account that idsync signs in as', 'all', { ...stranger(), isSpared: true }, []],
  ['a name in the keep list', 'all', stranger({ username: 'kept' }), []],
  [
    'a kept user that idsync made',
    'all',
    { ...stranger({ username: 'kept' }), record: { accepted: {} } },
    ['release'],
  ],
  ['an adopted user', 'all', ours({ isAdopted: true }), ['remove']],
  ['a retained user', 'owned', ours(RETAINED), ['release']],
])('the fate of %s under prune: %s', (_, prune, undeclared, fate) => {
  const plan = planPrune(realm({ prune, keep: ['Kept'], pruneAfter: '0s' }), [undeclared], new Map(), 0);
  expect(['remove', 'release', 'waiting'].filter((list) => plan[list].length > 0)).toEqual(fate);
});

test('a stranger is first reported, and goes five minutes later', () => {
  const plan = (reported, now) => planPrune(realm({ prune: 'all' }), [stranger()], reported, now);
  const first = plan(new Map(), 1000);
  expect(first).toMatchObject({ remove: [], waiting: [stranger()], nextAt: 1000 + FIVE_MINUTES });
  expect(plan(first.reported, 999 + FIVE_MINUTES)).toEqual(first);
  expect(plan(first.reported, 1000 + FIVE_MINUTES)).toMatchObject({ remove: [stranger()], waiting: [] });
});

test.each([
  [10, 10],
  [11, 0],
])('of %i undeclared users, %i go', (length, removed) => {
  const users = Array.from({ length }, (_, n) => stranger({}, `user${n}`));
  const plan = planPrune(
    realm({ prune: 'all', pruneAfter: '0s' }),
    [...users, stranger({ link: { directory: 'corp' } })],
    new Map(),
    0,
  );
  expect([plan.remove.length, plan.waiting.length, plan.overLimit]).toEqual([
    removed,
    length - removed,
    removed === 0,
  ]);
});

test('every record counts against maxPrune, even one whose account would stay or is gone', () => {
  const records = [ours(RETAINED), ours({ isAdopted: true }), { ...ours(), account: undefined }];
  const plan = planPrune(realm({ prune: 'owned', maxPrune: 2 }), records, new Map(), 0);
  expect(plan).toMatchObject({ remove: [], release: [], overLimit: true });
});

test.each([
  [{ prune: 'all', deleteAfter: 'a week' }, 'realms[0].deleteAfter: must be a duration'],
  [{}, 'realms[0].prune: is required'],
  [{ name: 'master', prune: 'all' }, 'realms[0].prune: must be owned for the master realm'],
  [{ prune: 'all', pruneAfter: '5' }, 'realms[0].pruneAfter: must be a duration'],
])('the realm %j is refused', (fields, message) => expect(parse(fields).message).toContain(message));
