// What the history says of real runs. Its requests are in test/api/history, and crashes in the simulation.
import { describe, expect, test } from 'vitest';
import { KINDS, lockedOut, made } from '../support/keycloak-accounts.ts';
import { useKeycloakApp } from '../support/keycloak-app.ts';
import { cliFor } from '../support/keycloak-cli.ts';
import { person } from '../support/keycloak-realm.ts';
import { eventually } from '../support/keycloak-tenant.ts';

const app = useKeycloakApp();

/** Each record as "type by actor (reason): what". */
async function story(t, name) {
  const items = await cliFor(app, t).json(`history user ${name}`);
  return items.map(
    ({ type, actor, reason = '', what }) => `${type} by ${actor} (${reason}): ${what.join('; ')}`,
  );
}
const like = (...patterns) => patterns.map((pattern) => expect.stringMatching(pattern));

describe.concurrent('the history', () => {
  test.for(KINDS)('says who asked for each change, and why, also when the user is gone: %s', async (kind) => {
    const t = await app.tenant({}, { rules: { deleteAfter: '0s' } });
    const as = (IDSYNC_ACTOR) => cliFor(app, t, { IDSYNC_ACTOR });
    const fields = { ...person('ann'), roles: ['viewer'] };
    const spec =
      kind === 'user'
        ? { keycloak: 'sso', realm: t.realm, ...fields }
        : { serviceType: 'keycloak', slice: 'shop', params: { ActionType: 'user', ...fields } };
    await as('hr').ok('apply -f - --wait --reason hired', [t.manifest(kind, 'joiner', spec)]);
    await t.secretOf(kind, 'joiner');
    await as('Zoë').ok('lock user ann --reason phished');
    await as('ops').ok('unlock user ann --reason cleared');
    await as('boss').ok(`delete ${kind} joiner --reason left`);
    await t.gone(kind, 'joiner');

    const told = await story(t, 'ann');
    expect(told).toEqual(
      like(
        /^request by hr \(hired\): create/,
        /^change by hr \(hired\): create.*add role "viewer".*enable$/,
        /^request by Zoë \(phished\): lock$/,
        /^change by Zoë \(phished\): disable; sign out$/,
        /^request by ops \(cleared\): unlock$/,
        /^change by ops \(cleared\): (sign out; )?enable$/,
        /^request by boss \(left\): delete$/,
        /^change by boss \(left\): (disable; )?sign out; delete$/,
      ),
    );
    expect(await story(t, 'joiner')).toEqual(told);
    expect(await as('').ok('history --since 30d')).toMatch(/^TIME .*\n[^]*\/ann .*boss.*left/);
    const page = await fetch(
      `${app.apiUrl}/api/read/status/users/${t.namespace}/ann?code=${app.functionKeys.read}`,
    );
    expect(await page.text()).toContain('phished');
  });

  test('says that the actor is unknown, where a document was written straight to Cosmos', async () => {
    const t = await app.tenant();
    const ann = await made(t, 'user', 'ann');
    const { spec, metadata, status } = await t.read('user', 'ann');
    await t.write('user', 'ann', { ...spec, enabled: false }, { metadata, status });
    await lockedOut(t, ann);
    await t.reaches('user', 'ann', 'complete');
    expect((await story(t, 'ann')).at(-1)).toMatch(/^change by unknown \(.*straight to Cosmos\): disable/);
  });

  test('has what idsync did by itself: a repair, an expiry and a pruning', async () => {
    const t = await app.tenant({}, { rules: { prune: 'all', pruneAfter: '0s', deleteAfter: '0s' } });
    const ann = await made(t, 'user', 'ann', { roles: [] });
    await t.mapRole('POST', 'ann', 'editor');
    await t.addUser('sam');
    await t.audit();
    expect((await story(t, 'ann')).at(-1)).toMatch(
      /^change by idsync \(.*drifted.*\): remove role "editor"$/,
    );
    expect(await story(t, 'sam')).toEqual(
      like(/^change by idsync \(no document declares the user\): (disable; )?sign out; delete$/),
    );

    await made(t, 'user', 'ann', { expiresAt: new Date(Date.now() + 15_000).toISOString() });
    await lockedOut(t, ann);
    await eventually(async () =>
      expect((await story(t, 'ann')).at(-1)).toMatch(/^change by idsync \(it expired at .*\): disable/),
    );
  });

  test('follows a rename, and gives a purge to whoever asked', async () => {
    const t = await app.tenant({ editUsernameAllowed: true }, { rules: { deleteAfter: '30d' } });
    await made(t, 'user', 'doc', { username: 'ann' });
    await made(t, 'user', 'doc', { username: 'anne', renamedFrom: 'ann' });
    await t.remove('user', 'doc');
    await cliFor(app, t, { IDSYNC_ACTOR: 'legal' }).ok('purge user anne --reason erasure');
    const told = await story(t, 'anne');
    expect(told).toEqual(expect.arrayContaining(like(/: create, /, /set username to "anne"/, /retire/)));
    expect(told.slice(-2)).toEqual(
      like(/^request by legal \(erasure\): purge/, /legal \(erasure\): (sign out; )?delete/),
    );
    expect(await story(t, 'ann')).toEqual(told);
  });

  test.for([400, 500, 503])('does not grow while the server answers %i', async (status) => {
    const t = await app.tenant();
    await made(t, 'user', 'ann');
    const tries = () => t.gate.writes().filter((call) => call.includes('role-mappings')).length;
    const before = (await story(t, 'ann')).length;
    t.gate.refuse = (call) => call.startsWith('POST') && call.includes('role-mappings') && status;
    await t.entry('ann', { roles: ['editor'] });
    await eventually(() => expect(tries()).toBeGreaterThan(4));
    t.gate.refuse = () => undefined;
    await t.reaches('user', 'ann', 'complete');
    expect((await story(t, 'ann')).slice(before)).toEqual(like(/change spec.roles$/, /add role "editor"$/));
  });
});
