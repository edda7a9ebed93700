import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { describe, expect, test } from 'vitest';
import { cosmosAccount } from '../../src/adapters/cosmos.ts';
import { appCredential } from '../../src/adapters/entra.ts';
import { findAll } from '../../src/runtime/store.ts';
import { useCloud } from '../support/cloud.ts';

const { TEST_PYTHON } = process.env;
const NAME = "Microsoft's Python client on the Cosmos stand-in";
if (!TEST_PYTHON)
  process.stderr.write(`Skipping "${NAME}": set TEST_PYTHON to a Python that has azure-cosmos.\n`);

describe.runIf(TEST_PYTHON)(NAME, () => {
  const cloud = useCloud();
  const logins = {
    key: async () => ({ connectionString: cloud.settings.COSMOS }),
    async token() {
      const credential = appCredential({ managed: true, clientId: undefined }, 30_000);
      const { token } = await credential.getToken('https://cosmos.azure.com/.default');
      return { url: cloud.cosmosUrl, ca: cloud.settings.NODE_EXTRA_CA_CERTS, token };
    },
  };

  test.each(Object.keys(logins))('writes, reads, queries and deletes with a %s', async (name) => {
    const args = ['test/local/fixtures/broker.py', JSON.stringify({ name, ...(await logins[name]()) })];
    // With no other variable, it finds no proxy.
    const { stdout } = await promisify(execFile)(TEST_PYTHON!, args, { env: {} });
    expect(JSON.parse(stdout)).toEqual({ read: 2, all: [2, 3], inPartition: [3], everywhere: [2, 3] });

    const account = cosmosAccount({ connectionString: cloud.settings.COSMOS }, undefined as any, 30_000);
    const stored = await findAll(account.store<'services'>('idsync', 'services'), {
      where: [['kind', '=', name]],
    });
    expect(stored).toMatchObject([{ partitionKey: 'default', n: 2 }]);
  });
});
