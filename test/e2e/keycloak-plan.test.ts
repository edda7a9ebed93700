// The plan is what happens. Drift and strangers are in keycloak-audit.
import { isDeepStrictEqual } from 'node:util';
import { describe, expect, test } from 'vitest';
import {
  declare,
  editInCosmos,
  expectSignsIn,
  KINDS,
  lockedOut,
  made,
  says,
} from '../support/keycloak-accounts.ts';
import { useKeycloakApp } from '../support/keycloak-app.ts';
import { cliFor } from '../support/keycloak-cli.ts';
import { person } from '../support/keycloak-realm.ts';
import { eventually } from '../support/keycloak-tenant.ts';

const app = useKeycloakApp();

const listed = ({ changes }) => changes.map(({ effect, username }) => `${effect} ${username}`).sort();
const detailsOf = ({ changes }, name) => changes.find(({ username }) => username === name).details.join('; ');

async function accountsIn(t) {
  const accounts = new Map();
  for (const name of await t.usernames()) {
    const user = await t.user(name);
    accounts.set(user.id, { ...user, roles: await t.rolesOf(name) });
  }
  return accounts;
}

/** On the server, every effect but these two shows as an update. */
const onServer = ({ changes }) =>
  listed({
    changes: changes.map((each) =>
      /^(create|delete)$/.test(each.effect) ? each : { ...each, effect: 'update' },
    ),
  });

/** What became of each account, in the plan's words. */
function happened(before, after) {
  const changes = [...new Map<string, any>([...before, ...after])].flatMap(([id, { username }]) => {
    if (isDeepStrictEqual(before.get(id), after.get(id))) return [];
    return { effect: !before.has(id) ? 'create' : after.has(id) ? 'update' : 'delete', username };
  });
  return listed({ changes });
}

/** Plans, runs the pass, and checks that it did just what was planned, and that nothing is then left to do. */
async function planAndRun(t, documents?, run = async () => {}) {
  const cli = cliFor(app, t);
  const before = await accountsIn(t);
  t.gate.calls.length = 0;
  const plan = await cli.json(`plan keycloak sso${documents ? ' -f -' : ''}`, documents);
  expect(t.gate.writes()).toEqual([]);
  await run();
  await t.audit();
  expect(happened(before, await accountsIn(t))).toEqual(onServer(plan));
  expect(listed(await cli.json('plan keycloak sso'))).toEqual([]);
  return plan;
}

/** Likewise for edits, which are made under suspend so that the plan comes before the pass. */
async function planEdits(t, edit, rules = {}) {
  const { spec } = await t.keycloak(rules, { suspend: true });
  await t.reaches('keycloak', 'sso', 'blocked', 'suspended');
  await edit();
  return planAndRun(t, [t.manifest('keycloak', 'sso', { ...spec, suspend: false })], () => t.keycloak(rules));
}

/** An action's change is in the plan once it has reached the action's entry. */
async function change(t, kind, name, fields) {
  await declare(t, kind, name, fields);
  await t.reaches(kind, name, 'in-progress');
}

async function askToDelete(t, kind, name) {
  await t.askToDelete(kind, name);
  await says(t, kind, name, 'suspended');
}

describe.concurrent('the plan and the pass agree', () => {
  test.for([
    ['a realm that is not listed', { realm: 'unlisted' }],
    ['a Keycloak that does not exist', { keycloak: 'missing' }],
  ])('that an entry which names %s keeps its user', async ([, fields]: any) => {
    const t = await app.tenant({}, { rules: { prune: 'all', pruneAfter: '0s', deleteAfter: '0s' } });
    const ann = await made(t, 'user', 'ann');
    await editInCosmos(t, 'user', 'ann', fields);
    await says(t, 'user', 'ann', Object.values(fields)[0]);
    expect(listed(await planAndRun(t))).toEqual([]);
    await expectSignsIn(t, ann);
  });

  test.for(KINDS)('on a retirement, and on the way back: %s', async (kind) => {
    const t = await app.tenant();
    const ann = await made(t, kind, 'ann');
    const away = await planEdits(t, () => askToDelete(t, kind, 'ann'));
    expect(listed(away)).toEqual(['retire ann']);
    for (const step of ['disable', 'sign out']) expect(detailsOf(away, 'ann')).toContain(step);
    await t.gone(kind, 'ann');

    const back = await planEdits(t, () => change(t, kind, 'ann', {}));
    expect(listed(back)).toEqual(['restore ann']);
    await expectSignsIn(t, ann);
  });

  test('that a new name which is written straight to Cosmos changes nothing', async () => {
    const t = await app.tenant();
    await made(t, 'user', 'ann');
    const plan = await planEdits(t, () => editInCosmos(t, 'user', 'ann', { username: 'anne' }));
    expect(plan).toMatchObject({
      changes: [],
      problems: [{ message: expect.stringContaining('renamedFrom') }],
    });
  });

  test('on a lock-out and a revocation beside a fault', async () => {
    const t = await app.tenant();
    const ann = await made(t, 'user', 'ann', { roles: ['editor'] });
    await t.entry('ann', { roles: ['veiwer'], enabled: false });
    await t.reaches('user', 'ann', 'failed');
    // A lock-out does not wait under suspend, so an administrator undoes it, while the entry's retries cannot write.
    t.gate.refuse = (call) => !/^GET |\/token$/.test(call) && 503;
    await t.edit('ann', { enabled: true });
    await t.mapRole('POST', 'ann', 'editor');
    const plan = await cliFor(app, t).json('plan keycloak sso');
    expect(listed(plan)).toEqual(['lock out ann']);
    for (const step of ['disable', 'sign out', 'remove role "editor"'])
      expect(detailsOf(plan, 'ann')).toContain(step);
    expect(plan.problems).toMatchObject([{ username: 'ann', message: expect.stringContaining('veiwer') }]);

    t.gate.refuse = () => undefined;
    await t.audit();
    await lockedOut(t, ann);
    await eventually(async () => expect(await t.rolesOf('ann')).toEqual([]));
  });

  test('that a rename in Keycloak, and then in the entry, changes nothing', async () => {
    const t = await app.tenant({ editUsernameAllowed: true });
    await made(t, 'user', 'bea');
    const plan = await planEdits(t, async () => {
      await t.edit('bea', { username: 'bea2' });
      await change(t, 'user', 'bea', { username: 'bea2' });
    });
    expect(listed(plan)).toEqual([]);
  });

  test('on a deletion, which spares no account for an entry that was refused', async () => {
    const t = await app.tenant();
    for (const name of ['ann', 'cat']) await made(t, 'user', name);
    await t.entry('second', { ...person('cat'), roles: ['editor'] });
    await t.reaches('user', 'second', 'failed');
    const plan = await planEdits(
      t,
      async () => {
        for (const name of ['ann', 'cat']) await t.askToDelete('user', name);
      },
      { deleteAfter: '0s' },
    );
    expect(listed(plan)).toEqual(['delete ann', 'delete cat']);
  });

  test('that a retired account does not give way to a newcomer', async () => {
    const t = await app.tenant();
    await made(t, 'user', 'ann');
    await t.remove('user', 'ann');
    await t.entry('newcomer', person('ann'));
    await t.reaches('user', 'newcomer', 'failed');
    const plan = await planAndRun(t);
    expect(plan).toMatchObject({ changes: [], problems: [{ message: expect.stringContaining('purge') }] });
  });

  test('on actions that are missing, beyond maxPrune and within it', async () => {
    const t = await app.tenant({}, { rules: { maxPrune: 1, deleteAfter: '0s' } });
    for (const name of ['ann', 'bea']) await made(t, 'action', name);
    await t.audit();
    await Promise.all(['ann', 'bea'].map((name) => t.removeOutright('action', name)));
    const held = await planAndRun(t);
    expect([held.changes, held.problems[0].message]).toEqual([[], expect.stringContaining('maxPrune')]);
    expect(listed(await planEdits(t, () => {}, { maxPrune: 2, deleteAfter: '0s' }))).toEqual([
      'delete ann',
      'delete bea',
    ]);
  });
});

describe.concurrent('plan -f with other documents in the file', () => {
  async function withFile() {
    const t = await app.tenant();
    await made(t, 'user', 'ann-entry');
    await made(t, 'action', 'bea-request');
    const stored = async (kind, name, edit = (spec) => spec) =>
      t.manifest(kind, name, edit((await t.read(kind, name)).spec));
    const keycloak = await stored('keycloak', 'sso');
    return {
      t,
      stored,
      plan: (...others) => cliFor(app, t).run('plan keycloak sso -f -', [keycloak, ...others]),
    };
  }

  test.for([
    ['user', 'ann-entry', (spec) => ({ ...spec, roles: ['editor'] })],
    ['action', 'bea-request', (spec) => ({ ...spec, params: { ...spec.params, enabled: false } })],
    ['slice', 'shop', (spec) => ({ ...spec, allowedRoles: [] })],
  ])('is refused for a changed %s, by name', async ([kind, name, edit]: any) => {
    const { stored, plan } = await withFile();
    const { code, stdout, stderr } = await plan(await stored(kind, name, edit));
    expect(code, stdout).not.toBe(0);
    expect(stderr).toContain(name);
  });

  test('is refused for an entry that is not stored', async () => {
    const { t, plan } = await withFile();
    const { code, stdout, stderr } = await plan(
      t.manifest('user', 'newcomer', { keycloak: 'sso', realm: t.realm, username: 'cat' }),
    );
    expect(code, stdout).not.toBe(0);
    expect(stderr).toContain('newcomer');
  });

  test('goes ahead if they are as stored', async () => {
    const { stored, plan } = await withFile();
    const others = [stored('user', 'ann-entry'), stored('action', 'bea-request'), stored('slice', 'shop')];
    expect(await plan(...(await Promise.all(others)))).toMatchObject({ code: 0, stdout: 'no changes\n' });
  });
});
