// Each planted bug has a short run of its own, which is judged by the same rules as the seeds.
import { expect, test } from 'vitest';
import { plant, PROFILE_BUGS } from '../bugs.ts';
import { ACTION, ASSIGNMENT, PROFILE, SLICE } from './documents.ts';
import { rest, watchDelays } from './outcome.ts';
import { APPROVERS, ASKER, BOSS, declared, profile, slice } from './realm.ts';
import { openShop } from './script.ts';

const SALES = { profile: 'sales' };
const RED = { attributes: { team: 'red' } };
const withCat = (t, fields = {}) => t.put(ACTION, 'cat', declared('cat', fields));
const wait = (t) => t.pass(15);
const give = (spec?) => (t) => t.give(spec);
const assign = (spec?) => (t) => t.assign(spec);
const revoke = (t) => t.delete(ASSIGNMENT, 'grant-1');
const define = (name, fields?) => (t) => t.put(PROFILE, name, profile(name, fields));
const declare = (fields?) => (t) => t.declare('ann', fields);
const inConflict = [define('review'), define('payroll', { conflictsWith: ['review'] })];

/** What the bug shows as, and then the steps. */
const RUNS: Record<string, [RegExp, ...((t) => unknown)[]]> = {
  'skip-approval': [/ann was given deployer, which no source allows/, assign()],
  'approve-widened': [
    /ann was given keyholder/,
    give(),
    define('prod-ops', { approvers: APPROVERS, roles: ['keyholder'] }),
  ],
  'approve-longer': [/ann keeps deployer/, give({ duration: '1m' }), assign({ duration: '1d' })],
  'approve-own': [
    /boss could approve grant-1, and wrote it/,
    (t) => t.put(ASSIGNMENT, 'grant-1', { username: 'ann', profile: 'prod-ops' }, BOSS),
    wait,
    (t) => t.approve(),
  ],
  'approve-anybody': [
    /asker could approve grant-1, and is no approver/,
    (t) => t.put(ASSIGNMENT, 'grant-1', { username: 'ann', profile: 'prod-ops' }, BOSS),
    wait,
    (t) => t.answer('grant-1', 'approve', ASKER),
  ],
  'inherit-approval': [/ann was given deployer/, give(), revoke, (t) => t.pass(90), assign()],
  'list-guarded': [/ann was given deployer/, declare({ profiles: ['prod-ops'] })],

  'never-end': [/ann keeps deployer/, give({ duration: '1m' })],
  'renew-spent': [/ann keeps seller/, give(SALES), revoke, wait, assign(SALES)],
  'lengthen-by-old-file': [
    /has moved its end/,
    give(SALES),
    give({ ...SALES, duration: '1m' }),
    assign(SALES),
  ],
  'ignore-max-duration': [/ann keeps seller/, give(SALES), define('sales', { maxDuration: '1m' })],
  'outlast-leaving': [
    /grant-1 is not over/,
    give(),
    declare({ expiresAt: '2030-01-01T00:01:00Z' }),
    (t) => t.pass(30),
    (t) => rest(t.world),
    declare(),
  ],
  'suspend-ends': [
    /ann keeps deployer for too long/,
    give({ duration: '30s' }),
    (t) => t.put('Keycloak', 'sso', { ...t.sso, suspend: true }),
    (t) => void watchDelays(Object.assign(t.world, { hindrance: () => 'edits' })),
    (t) => t.pass(70),
    (t) => t.put('Keycloak', 'sso', t.sso),
  ],
  'trust-restored-state': [
    /after it had ended/,
    give(),
    (t) => (t.backup = t.world.stores.state.all()),
    (t) => t.answer('grant-1', 'deny', BOSS),
    wait,
    (t) => t.restore('state', t.backup),
  ],
  'stay-signed-in': [/ann has lost deployer, and is still signed in/, give(), revoke],

  'take-their-own': [
    /ann lost seller, which they had by hand/,
    (t) => t.giveByHand(t.account('ann'), 'seller'),
    give(SALES),
    revoke,
  ],
  'ignore-conflicts': [
    /a profile that conflicts/,
    ...inConflict,
    declare({ profiles: ['review'] }),
    give({ profile: 'payroll' }),
  ],
  'later-wins': [
    /ann lacks payer/,
    ...inConflict,
    give({ profile: 'payroll' }),
    (t) => rest(t.world),
    declare({ profiles: ['review'] }),
  ],
  'profile-past-slice': [
    /cat was given seller/,
    (t) => t.put(SLICE, 'main', slice({ allowedProfiles: ['review'] })),
    (t) => rest(t.world),
    (t) => withCat(t, RED),
  ],
  'profile-past-lists': [
    /cat was given editor/,
    (t) => t.put(SLICE, 'main', slice({ allowedRoles: ['seller'] })),
    (t) => rest(t.world),
    (t) => withCat(t, RED),
    wait,
    define('sales', { members: { team: ['red'] }, roles: ['editor'] }),
  ],
  'profile-across-environments': [/ann was given outsider/, (t) => t.addForeignProfiles(), declare(RED)],
  'tell-brokers': [/the brokers of main can read/, withCat, wait, give({ username: 'cat' })],
};

test.each(Object.keys(PROFILE_BUGS))('the bug %s, planted alone, is caught', async (bug) => {
  const [symptom, ...steps] = RUNS[bug];
  async function violations(without?) {
    const t = await openShop({ without });
    for (const step of steps) await step(t);
    await rest(t.world);
    return t.world.violations;
  }
  expect(await violations()).toEqual([]);
  expect(await violations(await plant(bug))).toContainEqual(expect.stringMatching(symptom));
});
