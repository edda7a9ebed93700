import { inspect } from 'node:util';
import { beforeEach, describe, expect, test } from 'vitest';
import { dataPlane } from '../../src/adapters/data-plane.ts';
import { appCredential } from '../../src/adapters/entra.ts';
import { keyVault } from '../../src/adapters/key-vault.ts';
import { vaultCredentials } from '../../src/adapters/vault-credential.ts';
import { TENANT_ID } from '../../src/local/azure/directory.ts';
import { loadCertificates, toPkcs12 } from '../../src/local/certificates.ts';
import { classify } from '../../src/reconcile/errors.ts';
import { useCloud } from '../support/cloud.ts';
import { IDENTITY_URL, identityId } from '../support/cluster-documents.ts';
import { scriptedServer } from '../support/scripted-server.ts';

const cloud = useCloud();
beforeEach(async () => {
  await cloud.control('PUT', '/faults', {});
  await cloud.control('DELETE', '/requests');
});

const AUDIENCE = 'https://serviceidentity.azure.net';
const [kms, service, gone] = ['Kms', 'Service', 'Gone'].map((name) => identityId(name));
const idsOf = (id) => cloud.control('GET', `/identities?id=${id}`);
const counts = () => cloud.control('GET', '/requests?detail=1');
const failureOf = (work) =>
  work.then(
    () => expect.unreachable('it should have failed'),
    (error) => error,
  );

function plane({ certificateSecret = 'first-party', ...options } = {}) {
  const { settings } = cloud;
  const timeout = 30_000;
  const credential = appCredential({ managed: true, clientId: undefined }, timeout);
  const vault = keyVault(settings.CONFIG_VAULT_URL, credential, { timeout, verifyChallenge: false });
  const login = { authorityHost: settings.AZURE_AUTHORITY_HOST, clientId: settings.FIRST_PARTY_CLIENT_ID };
  return dataPlane({
    audience: AUDIENCE,
    endpoint: settings.MI_DATAPLANE_ENDPOINT,
    firstParty: vaultCredentials(vault, { ...login, certificateSecret }, timeout),
    arm: { endpoint: settings.ARM_ENDPOINT, timeout },
    timeout,
    ...options,
  });
}

/** A data plane that gives this answer, and tokens that show what they were asked for. */
async function scripted(answer, options = {}) {
  const server = await scriptedServer(cloud, answer);
  const firstParty = (tenant) => ({ getToken: async (scope) => ({ token: `${tenant} ${scope}` }) });
  return { ...server, client: plane({ endpoint: server.origin, firstParty, ...options }) };
}

const challenge = (tenant) => ({
  status: 401,
  headers: {
    'www-authenticate': `Bearer authorization="https://example.invalid/${tenant}", resource="https://other.invalid"`,
  },
});

describe('on the local cloud', () => {
  test('it answers the challenge once, and gives ids but no credential', async () => {
    await cloud.control('DELETE', `/identities?id=${gone}`);
    const client = plane();
    await client.describe(IDENTITY_URL, [kms]);
    expect(await client.describe(IDENTITY_URL, [kms, gone])).toEqual([
      { resourceId: gone },
      { resourceId: kms, ...(await idsOf(kms)) },
    ]);
    expect(await counts()).toMatchObject({
      dataplane: 3,
      keyVault: 1,
      detail: { dataplane: { authenticated: 2 } },
    });
  });

  test.each(['pem', 'pkcs12'])('it acts as the service identity from %s', async (certificateFormat) => {
    await cloud.control('PUT', '/faults', { dataplane: { certificateFormat } });
    const arm = await plane().actAs(IDENTITY_URL, service);
    expect(await arm.get(kms)).toEqual({ type: 'found', tenantId: TENANT_ID, ids: await idsOf(kms) });
    expect((await counts()).detail.armCallers).toEqual({ [(await idsOf(service)).clientId]: 1 });
  });

  test('a service identity that does not exist is named', async () => {
    await cloud.control('DELETE', `/identities?id=${gone}`);
    await expect(plane().actAs(IDENTITY_URL, gone)).rejects.toThrow(
      `no credential for the service identity ${gone}`,
    );
  });

  test('the first-party certificate may be PKCS#12, with its chain in any order', async () => {
    const { key, ca, firstParty } = await loadCertificates(cloud.dir);
    await cloud.control('PUT', '/secrets/pfx', toPkcs12(key, [ca, firstParty]).toString('base64'));
    expect(await plane({ certificateSecret: 'pfx' }).describe(IDENTITY_URL, [kms])).toHaveLength(1);
  });

  test('a missing certificate is named, and used as soon as it is there', async () => {
    const client = plane({ certificateSecret: 'late' });
    await expect(client.describe(IDENTITY_URL, [kms])).rejects.toThrow('has no secret late');
    const { key, firstParty } = await loadCertificates(cloud.dir);
    await cloud.control('PUT', '/secrets/late', firstParty + key);
    expect(await client.describe(IDENTITY_URL, [kms])).toHaveLength(1);
  });

  test('a refused certificate is not shown, and its replacement is used at the next try', async () => {
    const { key, mock, firstParty } = await loadCertificates(cloud.dir);
    await cloud.control('PUT', '/secrets/renewed', mock + key);
    const client = plane({ certificateSecret: 'renewed' });
    const error = await failureOf(client.describe(IDENTITY_URL, [kms]));
    expect(error.message).toMatch(/^could not get a token for client [\w-]+: AADSTS\d+$/);
    expect(inspect(error, { depth: null })).not.toMatch(/BEGIN|eyJ/);
    await cloud.control('PUT', '/secrets/renewed', firstParty + key);
    expect(await client.describe(IDENTITY_URL, [kms])).toHaveLength(1);
  });

  test('the last certificate serves while the vault is down, and not once it has been refused', async () => {
    const {
      CONFIG_VAULT_URL,
      AZURE_AUTHORITY_HOST: authorityHost,
      FIRST_PARTY_CLIENT_ID: clientId,
    } = cloud.settings;
    const credential = appCredential({ managed: true, clientId: undefined }, 30_000);
    const vault = keyVault(CONFIG_VAULT_URL, credential, { timeout: 30_000, verifyChallenge: false });
    // Each has to read the certificate, as one does that has had it for ten minutes.
    const signIn = () =>
      vaultCredentials(
        vault,
        { authorityHost, clientId, certificateSecret: 'first-party' },
        30_000,
      )(TENANT_ID).getToken(`${AUDIENCE}/.default`);
    const answer = (status) => cloud.control('PUT', '/faults', { keyVault: { errors: [{ status }] } });
    await signIn();
    await answer(503);
    expect(await signIn()).toMatchObject({ token: expect.any(String) });
    await answer(403);
    await expect(signIn()).rejects.toThrow('403');
    await answer(503);
    await expect(signIn()).rejects.toThrow('503');
  });

  test('Retry-After becomes a delay', async () => {
    await cloud.control('PUT', '/faults', { dataplane: { errors: [{ status: 429, retryAfter: 7 }] } });
    expect(await plane().describe(IDENTITY_URL, [kms]).catch(classify)).toMatchObject({
      type: 'delay',
      after: 7000,
    });
  });
});

describe('on the wire', () => {
  test('the path and the signed query are kept, and only the tenant is taken from the challenge', async () => {
    const { client, requests } = await scripted(({ headers }) =>
      headers.authorization ? {} : challenge('one'),
    );
    await client.describe(`${IDENTITY_URL}&api-version=2015-08-31`, [kms]);
    const sent = {
      method: 'POST',
      url: '/credentials?sig=SIGNED%2Bvalue&tid=1&api-version=2024-01-01',
      body: JSON.stringify({ identityIds: [kms] }),
    };
    expect(requests).toMatchObject([sent, sent]);
    expect(requests.map(({ headers }) => headers.authorization)).toEqual([
      undefined,
      `Bearer one ${AUDIENCE}/.default`,
    ]);
  });

  test.each([false, true])(
    'a remembered tenant gives way to a new one (its tokens fail: %s)',
    async (fails) => {
      let tenant = 'old';
      const firstParty = (asked) => ({
        getToken: async () =>
          fails && asked !== tenant ? Promise.reject(new Error('AADSTS90002')) : { token: asked },
      });
      const { client, requests } = await scripted(
        ({ headers }) => (headers.authorization === `Bearer ${tenant}` ? {} : challenge(tenant)),
        { firstParty },
      );
      await client.describe(IDENTITY_URL, [kms]);
      tenant = 'new';
      if (fails) await expect(client.describe(IDENTITY_URL, [kms])).rejects.toThrow('AADSTS90002');
      await client.describe(IDENTITY_URL, [kms]);
      expect(requests.at(-1).headers.authorization).toBe('Bearer new');
    },
  );

  test('a redirect is not followed', async () => {
    const { client, requests } = await scripted(() => ({ status: 307, headers: { location: '/elsewhere' } }));
    await expect(client.describe(IDENTITY_URL, [kms])).rejects.toThrow('the data plane: 307');
    expect(requests).toHaveLength(1);
  });

  test.each([
    ['a refused token', () => challenge('one'), /: 401$/],
    ['no challenge', () => ({ status: 401 }), /challenge is not Bearer/],
    [
      'an error that quotes the URL',
      ({ url }) => ({ status: 403, body: { error: { code: 'Forbidden', message: url } } }),
      /: 403 Forbidden$/,
    ],
    ['a body that is not JSON', () => ({ body: '{"client_secret": SECRET' }), /malformed/],
    [
      'a body of another shape',
      () => ({ body: { explicit_identities: [{ client_secret: ['SECRET'] }] } }),
      /malformed.*client_secret/,
    ],
    ['no answer', () => undefined, /timed out$/],
  ])('%s fails with its cause, and with nothing secret', async (name, answer, message) => {
    const { client } = await scripted(answer, name === 'no answer' ? { timeout: 300 } : {});
    const error = await failureOf(client.describe(IDENTITY_URL, [kms]));
    expect(error.message).toMatch(message);
    expect(inspect(error, { depth: null })).not.toMatch(/SIGNED|SECRET|\.default/);
  });

  test('a credential that cannot be read fails the Get without being shown', async () => {
    const identity = {
      resource_id: service,
      client_id: 'client',
      tenant_id: 'tenant',
      client_secret: 'SECRET',
      authentication_endpoint: cloud.settings.AZURE_AUTHORITY_HOST,
    };
    const { client } = await scripted(() => ({ body: { explicit_identities: [identity] } }));
    const lookup: any = await (await client.actAs(IDENTITY_URL, service)).get(kms);
    expect(lookup.error.message).toMatch(/client client: its certificate is neither PEM nor PKCS#12/);
    expect(inspect(lookup, { depth: null })).not.toContain('SECRET');
  });
});
