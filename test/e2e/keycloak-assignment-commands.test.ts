// The commands on profiles and assignments, as admins, brokers, requesters and approvers use them.
import { randomUUID } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import { useKeycloakApp } from '../support/keycloak-app.ts';
import { cliFor } from '../support/keycloak-cli.ts';
import { person } from '../support/keycloak-realm.ts';
import { eventually } from '../support/keycloak-tenant.ts';

const app = useKeycloakApp();

async function team(fields = {}) {
  const t = await app.tenant({ editUsernameAllowed: true });
  const place = { keycloak: 'sso', realm: t.realm };
  const profile = (spec = fields) => t.manifest('profile', 'ops', { ...place, roles: ['editor'], ...spec });
  const user = (name, spec = {}) => t.manifest('user', name, { ...place, ...person(name), ...spec });
  const assignment = (name, spec = {}) =>
    t.manifest('assignment', name, { username: name, profile: 'ops', ...spec });
  return { t, cli: cliFor(app, t), profile, user, assignment };
}
const failure = (text) => ({ code: 1, stderr: expect.stringContaining(text) });
const changesIn = ({ changes }) => changes.map(({ effect, username }) => `${effect} ${username}`);

// Each starts the command a dozen times.
describe.concurrent('the commands', { timeout: 180_000 }, () => {
  test('a requester applies and waits, and only another who is an approver answers', async () => {
    const [asker, approver] = [randomUUID(), randomUUID()];
    const { t, cli, profile, assignment } = await team({ requesters: [asker], approvers: [asker, approver] });
    await t.addUser('ann');
    await cli.ok('apply -f - --wait', [profile()]);
    expect(await cli.ok(`whoami --as ${asker}`)).toMatch(/ops +\S+ +dev +requester\nops +\S+ +dev +approver/);
    await cli.ok(`apply -f - --wait --as ${asker}`, [assignment('ann', { duration: '1h' })]);
    expect(await cli.ok(`get assignments --as ${approver}`)).toMatch(
      /\nann +ann +profile\/ops +pending +- +dev +complete/,
    );
    expect(await cli.json('describe assignment ann')).not.toHaveProperty('problem');

    expect(await cli.run('approve assignment ann')).toMatchObject(failure('sign in'));
    expect((await cli.run(`approve assignment ann --as ${asker}`)).code).toBe(1);
    expect(await t.rolesOf('ann')).toEqual([]);
    await cli.ok(`approve assignment ann --as ${approver}`);
    expect(await t.rolesOf('ann')).toEqual(['editor']);
    expect(await cli.ok(`describe assignment ann --as ${asker}`)).toMatch(
      new RegExp(`Approved by: +${approver}`),
    );

    expect(await cli.ok(`deny assignment ann --reason no --as ${approver}`)).toContain(
      'denied: it gives user "ann"',
    );
    expect(await t.rolesOf('ann')).toEqual([]);
    const history = await cli.json(`history assignment ann --as ${asker}`);
    expect(history.map(({ what, principal }) => [what[0], principal])).toEqual([
      ['create', asker],
      ['approve', approver],
      ['deny', approver],
    ]);
  });

  test('grant gives at once or later, and revoke follows a rename, as the history does', async () => {
    const { t, cli, profile, user } = await team();
    await cli.ok('apply -f - --wait', [profile(), user('ann')]);
    expect(await cli.ok('grant ann ops --from 2090-01-01 --until 2090-02-01')).toMatch(
      /scheduled: .* from 2090-01-01T00:00:00Z until 2090-02-01T00:00:00Z/,
    );
    expect(await t.rolesOf('ann')).toEqual([]);
    expect(await cli.ok('grant ann ops')).toMatch(/active: .* until it is revoked/);
    expect(await t.rolesOf('ann')).toEqual(['editor']);
    expect(await cli.ok('describe user ann')).toMatch(/Assignment: +ann-ops-\w+: ops, active\n/);
    expect(await cli.run('delete profile ops')).toMatchObject(failure('is in use by assignment/ann-ops-'));

    await cli.ok('apply -f - --wait', [user('ann', { username: 'anne', renamedFrom: 'ann' })]);
    await eventually(async () =>
      expect((await t.all('assignment')).map(({ status }) => status.account.username)).toEqual([
        'anne',
        'anne',
      ]),
    );
    expect(await cli.ok('revoke anne ops')).toMatch(/^(assignment\/ann-ops-\w+ deleted\n){2}$/);
    expect(await t.rolesOf('anne')).toEqual([]);
    expect(await cli.run('revoke anne ops')).toMatchObject(failure('has no assignment'));
    const requests = (await cli.json('history user anne')).filter(
      ({ document, type }) => type === 'request' && document.kind === 'Assignment',
    );
    expect(requests.map(({ what }) => what[0])).toEqual(['create', 'create', 'delete', 'delete']);
    expect(await cli.run('grant nobody ops --timeout 6s')).toMatchObject(failure('"nobody"'));
  });

  test('diff takes a joiner with an assignment, shows each holder once, and prunes a profile with its uses', async () => {
    const { t, cli, profile, user, assignment } = await team();
    const [diff, apply] = ['diff', 'apply --wait'].map((verb) => `${verb} -f - --set all --prune`);
    const action = (profiles) =>
      t.manifest('action', 'dan', {
        serviceType: 'keycloak',
        slice: 'shop',
        params: { ActionType: 'user', ...person('dan'), profiles },
      });
    const people = [user('ann', { profiles: ['ops'] }), user('bob'), assignment('ann'), assignment('bob')];
    expect(changesIn(await cli.json(diff, [profile(), ...people]))).toEqual(['create ann', 'create bob']);
    await cli.ok(apply, [profile(), ...people]);

    expect(await cli.ok('describe user ann')).toMatch(/Declared profiles: +ops\n[^]*Holds profiles: +ops\n/);

    const edited = [
      profile({ roles: ['viewer'] }),
      user('ann', { profiles: ['ops'], firstName: 'A' }),
      ...people.slice(1),
    ];
    const report = await cli.json(diff, edited);
    expect(changesIn(report)).toEqual(['update ann', 'update bob']);
    expect(report.changes[0].details.join()).toMatch(/"viewer"[^]*firstName/);

    await t.slice({ allowedProfiles: ['ops'] });
    await cli.ok(apply, [profile(), ...people, action(['ops'])]);
    const left = [user('ann'), user('bob'), action([])];
    await t.entry('cal', { profiles: ['ops'] });
    expect(await cli.run(apply, left)).toMatchObject(
      failure('profile/ops would be deleted, and user/cal still uses it'),
    );
    await t.remove('user', 'cal');
    expect(changesIn(await cli.json(diff, left))).toEqual(['update ann', 'update bob', 'update dan']);
    await cli.ok(apply, left);
    expect([await t.all('profile'), await t.all('assignment')]).toEqual([[], []]);
    await eventually(async () => expect([await t.rolesOf('ann'), await t.rolesOf('bob')]).toEqual([[], []]));
  });

  test("a broker, with a token or a key, learns nothing of the person's other access", async () => {
    const { t, cli, profile, assignment } = await team();
    const broker = randomUUID();
    await Promise.all([
      t.action('ann'),
      t.apply('grant', 'shop', { principals: [broker], role: 'broker', slices: ['shop'] }),
    ]);
    await t.reaches('action', 'ann', 'complete');
    await cli.ok('apply -f - --wait', [profile(), assignment('hidden', { username: 'ann' })]);
    const keyed = cliFor(app, t, { IDSYNC_KEY: app.functionKeys.actions });
    const own = (roles) => [assignment('ann', { profile: undefined, slice: 'shop', roles })];

    const [whole, limited] = await Promise.all(
      ['', ` --as ${broker}`].map((as) => cli.ok(`diff -f -${as}`, own(['editor']))),
    );
    expect([whole.includes('update ann'), limited.includes('update ann')]).toEqual([false, true]);
    await keyed.ok('apply -f - --wait', own(['viewer']));
    expect(await t.rolesOf('ann')).toEqual(['editor', 'viewer']);
    expect(await cli.ok('describe action ann')).toContain('hidden: ops, active');
    for (const told of await Promise.all([
      keyed.ok('describe action ann'),
      cli.ok(`describe action ann --as ${broker}`),
    ])) {
      expect(told).toContain('ann: viewer, active');
      expect(told).not.toMatch(/hidden|\bops\b|editor/);
    }
    expect(await cli.ok(`history --as ${broker}`)).not.toMatch(/hidden|\bops\b|editor/);
    await cli.ok(`sync assignment ann --as ${broker}`);
    await cli.ok(`delete assignment ann --as ${broker}`);
    await keyed.ok('wait assignment ann --for deleted');
    expect(await t.rolesOf('ann')).toEqual(['editor']);
  });
});
