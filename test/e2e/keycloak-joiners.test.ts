// Links and invitations. Signing in through a provider, and following a link, are in test/keycloak-real/joiners.
import { describe, expect, test } from 'vitest';
import { declare, KINDS, made } from '../support/keycloak-accounts.ts';
import { useKeycloakApp } from '../support/keycloak-app.ts';
import { provider } from '../support/keycloak-realm.ts';
import { eventually } from '../support/keycloak-tenant.ts';
import { useMailServer } from '../support/mail-server.ts';

const app = useKeycloakApp();
const mail = useMailServer();

const BOTH = { allowedIdentityProviders: ['entra', 'okta'] };

async function brokering(slice: any = BOTH) {
  const t = await app.tenant({ identityProviders: [provider('entra'), provider('okta')] }, { slice });
  await t.mapRole('POST', 'service-account-idsync', 'view-identity-providers', 'realm-management');
  return t;
}

const linksOf = async (t, name) =>
  (await t.asUser(name, 'GET', '/federated-identity'))
    .map(({ identityProvider, userId, userName }) => `${identityProvider}:${userId}:${userName}`)
    .sort();
const linkByHand = (t, name, alias, userId) =>
  t.asUser(name, 'POST', `/federated-identity/${alias}`, { userId, userName: name });

describe.concurrent('identityProviders', () => {
  test.for(KINDS)('are linked, changed, repaired and taken back: %s', async (kind) => {
    const t = await brokering();
    const linked = (identityProviders) => made(t, kind, 'ann', { identityProviders });
    await linked({ entra: { userId: 'a-1', username: 'ann@corp.example' } });
    expect(await linksOf(t, 'ann')).toEqual(['entra:a-1:ann@corp.example']);

    await linkByHand(t, 'ann', 'okta', 'hers');
    await linked({ entra: { userId: 'a-2' } });
    expect(await linksOf(t, 'ann')).toEqual(['entra:a-2:ann', 'okta:hers:ann']);

    await t.asUser('ann', 'DELETE', '/federated-identity/entra');
    await t.audit();
    expect(await linksOf(t, 'ann')).toEqual(['entra:a-2:ann', 'okta:hers:ann']);

    await linked(undefined);
    expect(await linksOf(t, 'ann')).toHaveLength(2);
    await linked({});
    expect(await linksOf(t, 'ann')).toEqual(['okta:hers:ann']);
  });

  test('may be text, as a broker sends them', async () => {
    const t = await brokering();
    await made(t, 'action', 'ann', { IdentityProviders: '{"entra": {"userId": "a-1"}}' });
    expect(await linksOf(t, 'ann')).toEqual(['entra:a-1:ann']);
  });

  test.for(KINDS)('with an unknown alias fail by name, and make nobody: %s', async (kind) => {
    const t = await brokering({ allowedIdentityProviders: ['entar'] });
    await declare(t, kind, 'ann', { identityProviders: { entar: { userId: 'a' } } });
    await t.reaches(kind, 'ann', 'failed', 'identity provider "entar" does not exist');
    expect(await t.usernames()).toEqual([]);
  });

  test('name the further role that they need', async () => {
    const t = await app.tenant({ identityProviders: [provider('entra')] });
    await t.entry('ann', { identityProviders: { entra: { userId: 'a' } } });
    await t.reaches('user', 'ann', 'failed', 'view-identity-providers');
    await made(t, 'user', 'bob');
    expect(await t.usernames()).toEqual(['bob']);
  });

  test('that somebody else has are not taken from them', async () => {
    const t = await brokering();
    await t.addUser('old');
    await linkByHand(t, 'old', 'entra', 'a');
    await t.entry('ann', { identityProviders: { entra: { userId: 'a' } } });
    await t.reaches('user', 'ann', 'failed', 'is already linked to user "old"');
    expect([await t.usernames(), await linksOf(t, 'old')]).toEqual([['old'], ['entra:a:old']]);
  });

  test('of an action stay within its slice, which allows none unless it says so', async () => {
    const t = await brokering({});
    await t.action('ann', { identityProviders: { entra: { userId: 'a' } } });
    await t.reaches('action', 'ann', 'failed', 'entra', 'allowedIdentityProviders');
    expect(await t.usernames()).toEqual([]);

    await t.slice(BOTH);
    await t.reaches('action', 'ann', 'complete');
    await t.slice({ allowedIdentityProviders: ['okta'] });
    await eventually(async () => expect(await linksOf(t, 'ann')).toEqual([]));
  });

  test('cost an audit one call for each user who has them, and none for the others', async () => {
    const t = await brokering();
    async function callsOfAudit() {
      await t.audit();
      const before = t.gate.calls.length;
      await t.audit();
      return t.gate.calls.slice(before).filter((call) => /federated-identity/.test(call));
    }
    await made(t, 'user', 'bob');
    expect(await callsOfAudit()).toEqual([]);
    const { id } = await made(t, 'user', 'ann', { identityProviders: { entra: { userId: 'a' } } });
    expect((await callsOfAudit()).filter((call) => call.includes('/users/'))).toEqual([
      expect.stringContaining(`${id}/federated-identity`),
    ]);
  });
});

describe.concurrent('an invitation', () => {
  const withMail = () => app.tenant({ smtpServer: mail.settings });
  const isInvitation = (call) => call.includes('/execute-actions-email');
  const sent = (t) => t.gate.calls.filter(isInvitation);

  test.for(KINDS)('is sent once, last, with no password, and again for a new revision: %s', async (kind) => {
    const t = await withMail();
    const invite = async (fields) => {
      await declare(t, kind, 'ann', { roles: ['viewer'], invite: { lifespan: '2h' }, ...fields });
      return t.reaches(kind, 'ann', 'complete');
    };
    const { status } = await invite({});
    expect(t.gate.writes().at(-1)).toMatch(/execute-actions-email\?lifespan=7200$/);
    expect([status.secretName, await t.asUser('ann', 'GET', '/credentials')]).toEqual([undefined, []]);

    await invite({ firstName: 'Ann' });
    await t.audit();
    expect(sent(t)).toHaveLength(1);
    await invite({ inviteRevision: 2 });
    expect(sent(t)).toHaveLength(2);
    await invite({ inviteRevision: undefined });
    expect(sent(t)).toHaveLength(2);
  });

  test('that is taken out of the document leaves the password that they chose', async () => {
    const t = await withMail();
    await t.entry('ann', { invite: {} });
    await t.reaches('user', 'ann', 'complete', 'an invitation has been sent');
    await t.setPassword('ann', 'chosen-by-ann');
    await t.entry('ann');
    await t.reaches('user', 'ann', 'complete');
    expect(await t.login('ann', 'chosen-by-ann')).toMatchObject({ preferred_username: 'ann' });
  });

  test('is not said to have gone to an address that was corrected later', async () => {
    const t = await withMail();
    await t.entry('ann', { invite: {}, email: 'an@example.com' });
    await t.reaches('user', 'ann', 'complete');
    await t.entry('ann', { invite: {} });
    await t.reaches('user', 'ann', 'complete', 'was sent to "an@example.com"; a new inviteRevision');
  });

  test('waits until the user is enabled', async () => {
    const t = await withMail();
    await t.entry('ann', { invite: {}, enabled: false });
    await t.reaches('user', 'ann', 'complete', 'will be invited once they are enabled');
    expect(sent(t)).toEqual([]);
    await t.entry('ann', { invite: {}, enabled: true });
    await t.reaches('user', 'ann', 'complete', 'an invitation has been sent');
    expect(sent(t)).toHaveLength(1);
  });

  test('whose answer is lost is repeated', async () => {
    const t = await withMail();
    t.gate.lose = (call) => isInvitation(call) && sent(t).length === 1 && 502;
    await t.entry('ann', { invite: {} });
    await t.reaches('user', 'ann', 'complete');
    expect(sent(t)).toHaveLength(2);
  });

  test.for(KINDS)('fails in a realm with no mail server, until it has one: %s', async (kind) => {
    const t = await app.tenant();
    await declare(t, kind, 'ann', { invite: {} });
    await t.reaches(kind, 'ann', 'failed', `realm "${t.realm}" has no mail server`);
    expect(await t.usernames()).toEqual([]);
    await t.admin('PUT', '', { smtpServer: mail.settings });
    await t.reaches(kind, 'ann', 'complete');
    expect(sent(t)).toHaveLength(1);
  });

  test.for([
    [{ invite: {}, email: undefined }, 'they have no email'],
    [{ invite: { actions: ['UPDATE_PASWORD'] } }, 'UPDATE_PASWORD'],
  ])('%j fails, and makes nobody', async ([fields, cause]) => {
    const t = await withMail();
    await t.entry('ann', fields);
    await t.reaches('user', 'ann', 'failed', cause);
    expect(await t.usernames()).toEqual([]);
  });
});
