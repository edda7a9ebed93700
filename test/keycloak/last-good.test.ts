import { expect, test } from 'vitest';
import { failure } from '../../src/adapters/failures.ts';
import { lastGood } from '../../src/keycloak/server/last-good.ts';
import { virtualClock } from '../../src/testing/virtual-clock.ts';

const SECRET = { value: 'first', version: '1' };
const failing = (status) => () =>
  Promise.reject(failure('Key Vault', 'Key Vault', { status, code: undefined }));

/** The vault has been read once. */
async function warm() {
  const clock = virtualClock();
  const vault = { get: async (): Promise<any> => SECRET };
  const read = (name = 'sso') => lastGood(vault, clock).get(name);
  await read();
  return { clock, vault, read };
}

test.each([undefined, 408, 429, 500, 503])('a vault that fails with %s is answered for', async (status) => {
  const { vault, read } = await warm();
  vault.get = failing(status);
  expect(await read()).toEqual(SECRET);
  await expect(read('never-read')).rejects.toThrow('Key Vault');
});

test.each([400, 401, 403])('after a %s the secret is forgotten', async (status) => {
  const { vault, read } = await warm();
  vault.get = failing(status);
  await expect(read()).rejects.toThrow(`${status}`);
  vault.get = failing(503);
  await expect(read()).rejects.toThrow('503');
});

test('a slow answer is not waited for, and still counts', async () => {
  const { clock, vault, read } = await warm();
  vault.get = () => clock.sleep(10_000).then(() => undefined);
  expect(await clock.run(read())).toEqual(SECRET);
  await clock.advance(10_000);
  vault.get = failing(503);
  await expect(read()).rejects.toThrow('503');
});

test('a slow answer does not bring back a secret that has been deleted since', async () => {
  const { clock, vault, read } = await warm();
  vault.get = () => clock.sleep(1000).then(() => SECRET);
  const slow = read();
  vault.get = async () => undefined;
  expect(await read()).toBeUndefined();
  await clock.run(slow);
  vault.get = failing(503);
  await expect(read()).rejects.toThrow('503');
});
