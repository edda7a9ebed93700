// Members whom an organization manages. Keycloak makes one only when they arrive through its identity provider.
import { expect, test } from 'vitest';
import { useKeycloakApp } from '../support/keycloak-app.ts';
import { person } from '../support/keycloak-realm.ts';
import { onRealServer } from './real-server.ts';

const DONE = 'http://127.0.0.1:1/done';

/** Follows redirects as a browser does, and signs in on the one form that comes up. */
async function browse(url, form) {
  const jars = {};
  for (let body; !url.startsWith(DONE);) {
    const jar = (jars[new URL(url).pathname.split('/')[2]] ??= new Map());
    const headers = { cookie: [...jar.values()].join('; ') };
    const reply = await fetch(url, { method: body ? 'POST' : 'GET', body, headers, redirect: 'manual' });
    for (const cookie of reply.headers.getSetCookie()) jar.set(cookie.split('=')[0], cookie.split(';')[0]);
    const next = reply.headers.get('location');
    if (!next && body) throw new Error(`the sign-in stopped with ${reply.status} at ${url}`);
    body = next ? undefined : new URLSearchParams(form);
    url = new URL(next ?? /action="([^"]+)"/.exec(await reply.text())![1].replaceAll('&amp;', '&'), url).href;
  }
}

onRealServer(() => {
  const app = useKeycloakApp();

  async function withMember() {
    const partner = await app.server.createRealm({
      clients: [{ clientId: 'broker', secret: 'shared', redirectUris: ['*'] }],
      users: [{ ...person('ann'), enabled: true, credentials: [{ type: 'password', value: 'at-home' }] }],
    });
    const endpoint = (realm, name) => `${app.keycloak.url}/realms/${realm}/protocol/openid-connect/${name}`;
    const config = {
      clientId: 'broker',
      clientSecret: 'shared',
      clientAuthMethod: 'client_secret_post',
      authorizationUrl: endpoint(partner, 'auth'),
      tokenUrl: endpoint(partner, 'token'),
    };
    const identityProviders = [{ alias: 'partner', providerId: 'oidc', enabled: true, config }];
    const t = await app.tenant(
      {
        organizationsEnabled: true,
        clients: [{ clientId: 'portal', publicClient: true, redirectUris: [DONE] }],
        identityProviders,
        organizations: [
          { name: 'acme', alias: 'acme', domains: [{ name: 'example.com' }], identityProviders },
        ],
      },
      { rules: { deleteAfter: '0s' } },
    );
    const query = { client_id: 'portal', response_type: 'code', redirect_uri: DONE, kc_idp_hint: 'partner' };
    await browse(`${endpoint(t.realm, 'auth')}?${new URLSearchParams(query)}`, {
      username: 'ann',
      password: 'at-home',
    });

    const [acme] = await t.admin('GET', '/organizations');
    const members = () => t.admin('GET', `/organizations/${acme.id}/members`);
    expect(await members()).toMatchObject([{ username: 'ann', membershipType: 'MANAGED' }]);
    const setEnabled = (enabled) => t.admin('PUT', `/organizations/${acme.id}`, { ...acme, enabled });
    async function declare(fields, phase = 'complete', ...parts) {
      await t.entry('ann', { adopt: true, deletionPolicy: 'delete', ...fields });
      await t.reaches('user', 'ann', phase, ...parts);
    }
    await declare({});
    return { ...t, setEnabled, members, declare };
  }

  test.concurrent('one lives like a local user, and stays a member', async () => {
    const t = await withMember();
    await t.declare({ groups: [], roles: ['viewer'], lastName: 'Changed', passwordRevision: 1 });
    expect(await t.signIn('user', 'ann')).toMatchObject({ family_name: 'Changed' });
    await t.declare({ groups: [], enabled: false });
    await t.audit();
    expect(await t.members()).toMatchObject([{ membershipType: 'MANAGED', enabled: false }]);
    await t.remove('user', 'ann');
    expect(await t.usernames()).toEqual([]);
  });

  test.concurrent('one is not said to be locked out while only the organization is disabled', async () => {
    const t = await withMember();
    await t.setEnabled(false);
    expect(await t.user('ann')).toMatchObject({ enabled: false });
    await t.declare({ enabled: false }, 'failed', 'refused to disable');
    await t.audit();
    await t.reaches('user', 'ann', 'failed', 'refused to disable');
    await t.setEnabled(true);
    await t.reaches('user', 'ann', 'complete');
    expect(await t.user('ann')).toMatchObject({ enabled: false });
  });

  test.concurrent('one is deleted while the organization is disabled', async () => {
    const t = await withMember();
    await t.setEnabled(false);
    await t.remove('user', 'ann');
    await t.setEnabled(true);
    expect(await t.usernames()).toEqual([]);
  });

  test.concurrent('one who goes with the organization is not made again', async () => {
    const t = await withMember();
    await t.admin('DELETE', `/organizations/${(await t.admin('GET', '/organizations'))[0].id}`);
    await t.audit();
    await t.reaches('user', 'ann', 'failed', 'is no longer in realm');
    expect(await t.usernames()).toEqual([]);
  });
});
