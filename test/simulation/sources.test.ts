// What an account holds follows from its sources. `Loan` is a made-up one, and this is all the code that it takes.
import { describe, expect, test } from 'vitest';
import { SOURCES } from '../../src/keycloak/account/sources.ts';
import { withOrigin } from '../../src/runtime/origin.ts';
import { grantNames } from './keycloak.ts';

(SOURCES as any[]).push({
  async read({ read }, { entry }) {
    const loan = await read(`Loan:${entry.ceiling.username}`);
    return loan ? [{ document: loan.id, ...loan.spec }] : [];
  },
  watches: { kind: 'Loan', entriesOf: ({ metadata }) => ['spec.username', '=', metadata.name] },
});
const { newWorld } = await import('./world.ts');
const { planOf } = await import('./foresight.ts');
const { action, setUp, slice } = await import('./workload.ts');
const { ACTION } = await import('./writers.ts');

const [USER, SLICE] = ['KeycloakUser', 'SharedServiceSlice'];
const ANN = { keycloak: 'sso', realm: 'shop', username: 'ann' };
/** Less than the time between two audits, and more. */
const [SOON, AUDITED] = [15, 200];

async function withAnn(kind, spec) {
  const world = newWorld(1, { wellFormed: false });
  const writers = setUp(world);
  const ann = () => world.keycloak.find('shop', 'username', 'ann');
  const t = {
    ...writers,
    world,
    ann,
    in: (seconds) => world.clock.now() + seconds * 1000,
    lend: (roles, times = {}) => writers.apply('Loan', 'ann', { grants: { roles }, ...times }),
    async holds(seconds = SOON) {
      await world.clock.advance(seconds * 1000);
      return grantNames(ann())
        .filter((name) => name !== 'default')
        .sort((a, b) => a.localeCompare(b));
    },
    history: () =>
      world.stores.state
        .all()
        .flatMap(({ happening }) =>
          happening ? `${happening.reason ?? happening.actor}: ${happening.what}` : [],
        ),
    byHand: (change) => change(world.keycloak.api('shop').writes, ann().id),
    role: (name) =>
      world.keycloak
        .api('shop')
        .reads.roles()
        .filter((each) => each.name === name),
  };
  writers.apply(kind, 'ann', spec);
  await t.holds();
  return t;
}

describe('a further source', () => {
  test("gives its role beside the owner's list, from its start to its end", async () => {
    const t = await withAnn(USER, { ...ANN, roles: ['viewer'] });
    t.lend(['viewer', 'editor'], { starts: t.in(20), ends: t.in(40) });
    expect(await t.holds(19)).toEqual(['viewer']);
    expect(await t.holds(12)).toEqual(['editor', 'viewer']);
    expect(await t.holds(20)).toEqual(['viewer']);
  });

  test('takes back only what it gave, where the owner has no list', async () => {
    const t = await withAnn(USER, ANN);
    t.byHand(({ grant }, id) => grant(id, t.role('viewer')));
    t.lend(['viewer', 'editor']);
    expect(await t.holds()).toEqual(['editor', 'viewer']);
    t.lend([]);
    expect(await t.holds()).toEqual(['viewer']);
  });

  test('is whom the history names', async () => {
    const t = await withAnn(USER, ANN);
    t.lend(['editor'], { ends: t.in(20), origin: { actor: 'lender' } });
    await t.holds(40);
    expect(t.history().slice(-2)).toEqual([
      'lender: add role "editor"',
      'no source gives it any more: remove role "editor"',
    ]);
  });

  test('is known to the preview and to the audit', async () => {
    const t = await withAnn(USER, ANN);
    t.lend(['editor']);
    await t.holds();
    t.byHand(({ revoke }, id) => revoke(id, t.role('editor')));
    expect((await planOf(t.world)).changes.map(({ details }) => details)).toEqual([['add role "editor"']]);
    expect(await t.holds(AUDITED)).toEqual(['editor']);
    t.remove('Loan', 'ann');
    expect(await t.holds(AUDITED)).toEqual([]);
  });
});

describe("a slice's limits", () => {
  const ASKS = action({ username: 'ann', roles: ['viewer', 'editor'] });

  test('are not copied into the entry', async () => {
    const t = await withAnn(ACTION, ASKS);
    expect(t.entryOf('ann').spec).toEqual({ ...ANN, roles: ['viewer', 'editor'] });
  });

  test('take back a role that the entry no longer mentions, with no edit of that', async () => {
    const t = await withAnn(ACTION, ASKS);
    t.apply(ACTION, 'ann', action({ username: 'ann' }));
    expect(await t.holds()).toEqual(['editor', 'viewer']);
    const { generation } = t.entryOf('ann').metadata;
    t.apply(SLICE, 'main', { ...slice('shop'), allowedRoles: ['viewer'] });
    expect([await t.holds(), t.entryOf('ann').metadata.generation]).toEqual([['viewer'], generation]);
  });

  test.each([
    ['missing', (t) => t.remove(SLICE, 'main')],
    ['malformed', (t) => t.apply(SLICE, 'main', { ...slice('shop'), allowedRoles: 'viewer' })],
  ])('stand as they last were while it is %s', async (_, slip) => {
    const t = await withAnn(ACTION, ASKS);
    slip(t);
    t.byHand(({ revoke }, id) => revoke(id, t.role('editor')));
    expect([await t.holds(AUDITED), t.entryOf('ann').status.phase]).toEqual([
      ['editor', 'viewer'],
      'complete',
    ]);
  });

  test('are whom the history names, after an outage too', async () => {
    const t = await withAnn(ACTION, ASKS);
    t.apply(ACTION, 'ann', action({ username: 'ann' }));
    await t.holds();
    const { api } = t.world.keycloak;
    const down = () => {
      throw new Error('503');
    };
    t.world.keycloak.api = (realm) => ({ ...api(realm), reads: { ...api(realm).reads, account: down } });
    const { services } = t.world.stores;
    const stored = services.get('default', `${SLICE}:main`);
    services.put(
      withOrigin({ ...stored, spec: { ...stored.spec, allowedRoles: ['viewer'] } }, { actor: 'narrower' }),
    );
    await t.holds();
    t.world.keycloak.api = api;
    await t.holds();
    expect(t.history().at(-1)).toBe('narrower: remove role "editor"');
  });

  test('cannot be widened by whoever writes the entry', async () => {
    const t = await withAnn(ACTION, action({ username: 'ann', roles: ['viewer'] }));
    t.apply(SLICE, 'main', { ...slice('shop'), allowedRoles: ['viewer'] });
    await t.holds();
    const entry = t.entryOf('ann');
    const roles = ['viewer', 'editor'];
    t.world.stores.services.put({
      ...entry,
      spec: { ...entry.spec, roles, sliceLimits: { allowedRoles: roles } },
    });
    await t.holds();
    expect(t.world.changes.filter(({ event }) => event === 'grant')).toHaveLength(1);
  });
});

test("a plain entry's own sliceLimits take back what it was given and no longer lists", async () => {
  const sliceLimits = { allowedRoles: ['viewer'] };
  const t = await withAnn(USER, { ...ANN, roles: ['viewer', 'editor'], sliceLimits });
  expect(await t.holds()).toEqual(['editor', 'viewer']);
  t.apply(USER, 'ann', { ...ANN, sliceLimits });
  expect(await t.holds()).toEqual(['viewer']);
});
