import { expect, test } from 'vitest';
import { isOwnAccount, readConnection } from '../../src/keycloak/server/connection.ts';
import { ConnectionError } from '../../src/keycloak/ports.ts';

const scope = { environment: 'dev', namespace: 'default' };
const secret = {
  url: 'https://sso.example/auth',
  realm: 'shop',
  clientId: 'idsync',
  clientSecret: 'SECRET',
  ...scope,
};
const json = (change) => JSON.stringify({ ...secret, ...change });
const read = (value) => readConnection({ get: async () => value && { value, version: '1' } }, 'sso', scope);

test('a connection is used as given, also after a byte order mark', async () => {
  expect(await read(`\uFEFF${json({})}\r\n`)).toEqual(secret);
});

test.each([
  [undefined, 'is not in the configuration vault'],
  ['{"clientSecret": SECRET}', 'is not JSON'],
  [
    json({ clientId: undefined }),
    'needs clientId and clientSecret, username and password, or managedIdentity',
  ],
  [json({ managedIdentity: { audience: 'api://sso' } }), 'must have no clientSecret'],
  ...['https://vault.azure.net', 'HTTPS://management.azure.com/', 'cfa8b339-82a2-471a-a3c9-0fc0be7a4093'].map(
    (audience) => [
      json({ clientSecret: undefined, managedIdentity: { audience } }),
      "not one of Azure's services",
    ],
  ),
  [json({ url: 'https://me:SECRET@sso.example' }), 'url: must have no query and no credentials'],
  [json({ url: 'ftp://sso.example' }), 'url: '],
  [json({ environment: undefined }), 'environment: is required'],
  [json({ environment: 'prod' }), 'is not for environment "dev"'],
  [json({ namespace: 'other' }), 'namespace "default"'],
])('the secret %s is refused without being shown', async (value, cause) => {
  const error = await read(value).catch((each) => each);
  expect(error).toBeInstanceOf(ConnectionError);
  expect(error.message).toContain(cause);
  expect(error.message).not.toContain('SECRET');
});

test.each([
  [{}, 'shop', { username: 'service-account-idsync' }, true],
  [{ username: 'Robot', password: 'p' }, 'shop', { username: 'robot' }, true],
  [{ username: 'robot@x', password: 'p' }, 'shop', { username: 'other', email: 'robot@x' }, true],
  [{ username: 'robot', password: 'p' }, 'other', { username: 'robot' }, false],
  [{}, 'shop', { username: 'alice' }, false],
])('signed in with %j, in realm %s, %j is our own account: %s', (login, realm, user, own) => {
  expect(isOwnAccount({ ...secret, ...login }, realm, user)).toBe(own);
});
