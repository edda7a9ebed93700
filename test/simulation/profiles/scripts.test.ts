// What the seeds reach badly.
import { describe, expect, test } from 'vitest';
import { comparePlanWithPass } from '../foresight.ts';
import { ASSIGNMENT, PROFILE } from './documents.ts';
import { APPROVERS, profile } from './realm.ts';
import { openShop } from './script.ts';

const WEEK = 7 * 86_400;
/** Longer than from one audit to the next. */
const AUDITED = 200;

describe('a request', () => {
  test('that nobody answers lapses after 7 days, for good', async () => {
    const t = await openShop();
    await t.assign();
    await t.pass(10);
    await t.skip(WEEK - 70);
    await t.pass(30);
    expect(t.status()).toMatchObject({ state: 'pending', awaitsApproval: true });
    await t.pass(50);
    expect(t.status()).toMatchObject({ state: 'ended', phase: 'complete' });
    expect((await t.approve())?.status).toBe(409);
    await t.assign({ duration: '2h' });
    await t.pass(30);
    expect([t.status().state, t.held('ann'), t.world.violations]).toEqual(['ended', [], []]);
  });

  test('cannot be approved after 7 days, even if no run has noticed', async () => {
    const t = await openShop();
    await t.assign();
    await t.pass(10);
    await t.skip(WEEK);
    expect((await t.approve())?.status).toBe(409);
    await t.pass(30);
    expect([t.status().state, t.held('ann')]).toEqual(['ended', []]);
  });

  test('that was approved does not lapse while more is asked for', async () => {
    const t = await openShop();
    await t.give({ duration: '30d' });
    await t.put(PROFILE, 'prod-ops', profile('prod-ops', { approvers: APPROVERS, roles: ['keyholder'] }));
    await t.pass(10);
    await t.skip(WEEK);
    await t.pass(30);
    expect([t.status().state, t.held('ann'), t.world.violations]).toEqual(['active', ['deployer'], []]);
  });
});

test('a stranger with an assignment is still pruned, and the assignment ends', async () => {
  const t = await openShop({ realm: { prune: 'all', pruneAfter: '2m' } });
  await t.give({ username: 'sam' });
  expect([t.held('sam'), t.account('sam').enabled]).toEqual([['deployer'], true]);
  await t.pass(2 * AUDITED);
  expect([t.account('sam').enabled, t.status().state, t.held('sam')]).toEqual([false, 'ended', []]);
});

test('the file of a deleted assignment is not revived through a later one of its name', async () => {
  const t = await openShop();
  await t.give({ profile: 'sales', duration: '30d' });
  await t.delete(ASSIGNMENT, 'grant-1');
  await t.pass(15);
  await t.give({ profile: 'sales' });
  expect(t.held('ann')).toEqual(['seller']);
  await t.give({ profile: 'sales', duration: '30d' });
  expect([t.status().state, t.held('ann'), t.world.violations]).toEqual(['ended', [], []]);
});

describe('after a restore', () => {
  test('of state, a role that was given before its status could say so is still taken back', async () => {
    const t = await openShop();
    const backup = t.world.stores.state.all();
    const isGiven = () => t.held('ann').length > 0;
    t.world.faults = ({ name }) => (isGiven() && name.includes('services Assignment') ? '500' : undefined);
    await t.give({ profile: 'sales', duration: '2m' });
    expect([t.held('ann'), t.status().phase]).toEqual([['seller'], 'in-progress']);
    t.restore('state', backup);
    t.world.faults = undefined;
    await t.pass(AUDITED);
    expect([t.status().state, t.held('ann')]).toEqual(['ended', []]);
  });

  test('of state that knows only an earlier request of its name, its role is still taken back', async () => {
    const t = await openShop();
    for (const reason of ['a', 'b', 'c', 'd'])
      await t.assign({ profile: 'missing', reason }).then(() => t.pass(5));
    const backup = t.world.stores.state.all();
    await t.delete(ASSIGNMENT, 'grant-1');
    await t.pass(15);
    await t.give({ profile: 'sales', duration: '2m' });
    expect(t.held('ann')).toEqual(['seller']);
    const { expiresAt } = t.status();
    t.restore('state', backup);
    await t.pass(AUDITED);
    expect([t.status().state, t.status().expiresAt, t.held('ann')]).toEqual(['ended', expiresAt, []]);
  });

  test('of services, one that has ended is not renewed by a writer who drops its status', async () => {
    const t = await openShop();
    await t.give({ profile: 'sales', duration: '1s' });
    t.restore('services', t.world.stores.services.all());
    await t.pass(30);
    t.writers.apply(ASSIGNMENT, 'grant-1', { username: 'ann', profile: 'sales' }, { overwrite: true });
    await t.pass(30);
    expect([t.status().state, t.held('ann')]).toEqual(['ended', []]);
  });
});

describe('the audit', () => {
  const WAYS: [string, string, string, (t) => unknown, [string, string]][] = [
    ["ann's assignment", 'ann', 'deployer', (t) => t.give(), [ASSIGNMENT, 'grant-1']],
    [
      "a stranger's assignment",
      'sam',
      'deployer',
      (t) => t.give({ username: 'sam' }),
      [ASSIGNMENT, 'grant-1'],
    ],
    ['an assigned profile', 'sam', 'deployer', (t) => t.give({ username: 'sam' }), [PROFILE, 'prod-ops']],
    [
      'a listed profile',
      'ann',
      'seller',
      (t) => t.declare('ann', { profiles: ['sales'] }),
      [PROFILE, 'sales'],
    ],
    [
      'a profile by rule',
      'ann',
      'seller',
      (t) => t.declare('ann', { attributes: { team: 'red' } }),
      [PROFILE, 'sales'],
    ],
  ];

  test.each(WAYS)('puts back the role of %s, and notices when that is removed outright', async (...way) => {
    const [, username, role, give, source] = way;
    const t = await openShop();
    await give(t);
    await t.pass(AUDITED);
    expect(t.account(username).grants.delete(`role-${role}`)).toBe(true);
    await t.pass(AUDITED);
    expect(t.held(username)).toEqual([role]);
    t.writers.remove(...source);
    await t.pass(AUDITED);
    expect([t.held(username), t.world.violations]).toEqual([[], []]);
  });
});

describe('the plan shows the steps that the pass then takes', () => {
  const withSales = (t) => t.declare('ann', { profiles: ['sales'] });
  const withSam = (t) => t.give({ username: 'sam' });
  const ask = (username) => (t) => t.assign({ username }).then(() => t.pass(5));

  test.each<[string, (t) => unknown, (t) => unknown, string[]]>([
    ['a listed profile', () => {}, withSales, ['ann grant seller']],
    [
      'an edit of a profile',
      withSales,
      (t) => t.put(PROFILE, 'sales', profile('sales', { roles: ['editor'] })),
      ['ann grant editor'],
    ],
    [
      'a start',
      (t) => t.give({ startsAt: '2030-01-01T00:02:00Z' }),
      (t) => t.pass(120),
      ['ann grant deployer'],
    ],
    ['a request', () => {}, (t) => t.assign(), []],
    ['an approval', ask('ann'), (t) => t.approve(), ['ann grant deployer']],
    ["a stranger's approval", ask('sam'), (t) => t.approve(), ['sam grant deployer']],
    ['a revocation', withSam, (t) => t.delete(ASSIGNMENT, 'grant-1'), ['sam revoke deployer', 'sam signOut']],
    ['an end', (t) => t.give({ duration: '2m' }), (t) => t.pass(120), ['ann revoke deployer', 'ann signOut']],
    [
      'a change by hand',
      withSam,
      (t) => t.account('sam').grants.delete('role-deployer'),
      ['sam grant deployer'],
    ],
  ])('for %s', async (_, before, change, expected) => {
    const t = await openShop();
    await before(t);
    await t.pass(15);
    const done = await comparePlanWithPass(t.world, () => change(t));
    const writes = done.map(({ name, event, grants = [] }) =>
      [name.split('/')[1], event, ...grants.map((grant) => grant.name)].join(' '),
    );
    expect([writes, t.world.violations]).toEqual([expected, []]);
  });
});
