// The administrator that the suites set their realms up with.
import { createServer } from 'node:http';
import { expect, onTestFinished, test, vi } from 'vitest';

// Only a real server has the race that a call is repeated for.
vi.stubEnv('KEYCLOAK_URL', 'http://127.0.0.1:1');
const { keycloakAdmin } = await import('../support/keycloak.ts');
const { asDeletion } = await import('../support/realm-deletions.ts');

async function adminAnswered(statuses, { isDeleting }) {
  const server = createServer(({ url }, response) => {
    response.statusCode = url.endsWith('/token') ? 200 : statuses.shift();
    void (isDeleting ? asDeletion(async () => {}) : Promise.resolve()).then(() =>
      response.end('{"access_token": "t", "expires_in": 60}'),
    );
  });
  await new Promise<void>((resolve) => server.listen(0, '127.0.0.1', resolve));
  const warn = vi.spyOn(console, 'warn').mockImplementation(() => {});
  onTestFinished(() => {
    warn.mockRestore();
    server.close();
  });
  const url = `http://127.0.0.1:${(server.address() as any).port}`;
  return { warn, ...keycloakAdmin({ url, adminUser: 'a', adminPassword: 'b' }) };
}

test('repeats a call that was answered with 500 while a realm was being deleted, and says so', async () => {
  const { admin, warn } = await adminAnswered([500, 200], { isDeleting: true });
  await admin('POST', '/shop/users');
  expect(warn).toHaveBeenCalledExactlyOnceWith(
    expect.stringContaining('POST /admin/realms/shop/users gave 500'),
  );
});

test.for([
  { what: 'any other 500', statuses: [500, 200], isDeleting: false },
  { what: 'a 500 that lasts', statuses: [500, 500, 500, 500, 200] },
  { what: 'a refusal', statuses: [409, 200] },
  { what: 'a 500 to a call with a token of its own', statuses: [500, 200], token: 'own' },
])('throws $what', async ({ statuses, token, isDeleting = true }) => {
  const { admin } = await adminAnswered([...statuses], { isDeleting });
  await expect(admin('POST', '/shop/users', {}, token)).rejects.toMatchObject({ status: statuses[0] });
});
