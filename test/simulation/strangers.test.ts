// Accounts that look like strangers to one Keycloak resource, and must not be pruned.
import { expect, test } from 'vitest';
import { planOf } from './foresight.ts';
import { action, setUp, slice, SSO } from './workload.ts';
import { newWorld } from './world.ts';
import { ACTION } from './writers.ts';

const USER = 'KeycloakUser';
const ADOPT = { username: 'ann', adopt: true };

function newShop(): any {
  const world = newWorld(1, { wellFormed: false });
  const writers = setUp(world);
  writers.apply('SharedServiceSlice', 'main', {
    ...slice('shop'),
    allowAdopt: true,
    allowedRoles: ['viewer'],
  });
  writers.apply('SharedServiceSlice', 'lab', slice('lab'));
  return { ...writers, world };
}

/** Whether the plan, the status and the audits would have ann go from the shop. */
async function fateOfAnn(world) {
  const planned = (await planOf(world)).changes.some(({ username }) => username === 'ann');
  let reported = false;
  world.stores.services.listeners.push((_, after) => {
    reported ||= Boolean(after?.status?.realms?.some(({ strangers }) => strangers.includes('ann')));
  });
  await world.clock.advance(300_000);
  return { planned, reported, deleted: !world.keycloak.find('shop', 'username', 'ann') };
}
const all = (answer) => ({ planned: answer, reported: answer, deleted: answer });

test.each([
  ['an action with a role that its slice refuses', ACTION, action({ ...ADOPT, roles: ['veiwer'] }), false],
  ['an action with an unknown param', ACTION, action({ UserName: 'Ann', adopt: true, rolse: [] }), false],
  ['an action with a mistyped slice', ACTION, action(ADOPT, 'mian'), false],
  ['an entry with a mistyped Keycloak', USER, { keycloak: 'soo', realm: 'shop', ...ADOPT }, false],
  ['an entry with a mistyped realm', USER, { keycloak: 'sso', realm: 'shpo', ...ADOPT }, false],
  ['a failed action for another realm', ACTION, action({ ...ADOPT, rolse: [] }, 'lab'), true],
  [
    'a failed entry for another realm',
    USER,
    { keycloak: 'sso', realm: 'lab', ...ADOPT, roles: ['veiwer'] },
    true,
  ],
])('a stranger who is named by %s', async (_, kind, spec, goes) => {
  const { world, apply } = newShop();
  apply(kind, 'ann', spec);
  await world.clock.advance(20_000);
  world.keycloak.add('shop', { username: 'ann' });
  expect(await fateOfAnn(world)).toEqual(all(goes));
});

test('an action that fails just before the deletion still protects them', async () => {
  const { world, apply } = newShop();
  const ann = world.keycloak.add('shop', { username: 'ann' });
  world.faults = ({ name }) => {
    if (name !== `account ${ann.id}`) return undefined;
    apply(ACTION, 'ann', action(ADOPT, 'mian'));
    return 'slow';
  };
  expect((await fateOfAnn(world)).deleted).toBe(false);
  expect(world.struck).toEqual(['slow']);
});

test.each([
  ['another Keycloak resource', { keycloak: 'other' }],
  ['another namespace', { partitionKey: 'other' }],
])('an account that is on record in %s is no stranger', async (_, elsewhere) => {
  const { world, apply, remove } = newShop();
  apply(USER, 'ann', { keycloak: 'sso', realm: 'shop', username: 'ann' });
  await world.clock.advance(20_000);
  const { state } = world.stores;
  const record = state.all().find(({ type }) => type === 'user');
  remove(USER, 'ann');
  state.drop('default', record.id);
  state.put({ ...record, id: 'user:elsewhere', entry: `${USER}:elsewhere`, ...elsewhere });
  apply('Keycloak', 'sso', SSO);
  expect(await fateOfAnn(world)).toEqual(all(false));
});
