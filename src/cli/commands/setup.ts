import { existsSync, readFileSync } from 'node:fs';
import * as z from 'zod';
import { messageOf } from '../../reconcile/errors.ts';
import type { Environment } from '../../runtime/settings.ts';
import { wire, type Placement } from '../../wiring.ts';

const settingsFile = z.object({
  IsEncrypted: z.literal(false).optional(),
  Values: z.record(z.string(), z.coerce.string()),
});

/** Creates what is missing of the database and its containers. The environment wins over the file. */
export async function setup(file: string, env: Environment, report: (line: string) => void): Promise<void> {
  // The SDK finds a managed identity only in the environment, and would else try the cloud metadata address.
  const { containers, ownsClusters } = wire({ ...valuesIn(file), IDENTITY_ENDPOINT: undefined, ...env });

  for (const placement of Object.values(containers)) {
    const { account, database, container, partitionKey } = placement;
    const name = `${database}/${container}`;
    const found = await account.partitionKeyOf(database, container);
    if (found === undefined && placement === containers.clusters && !ownsClusters) {
      throw new Error(`${name} does not exist, and is another service's to create; check CLUSTERS_*`);
    }
    if (found === undefined) await create(placement);
    else if (found !== partitionKey) {
      throw new Error(`${name} is partitioned by ${found}, not ${partitionKey}; use another database`);
    }
    report(`${name} ${found === undefined ? 'created' : 'exists'}`);
  }
}

async function create({ account, database, container, partitionKey }: Placement): Promise<void> {
  await account.createContainer(database, container, partitionKey).catch((error: unknown) => {
    throw new Error(`${messageOf(error)}; this needs the account's key, and without one infra/ creates them`);
  });
}

function valuesIn(file: string): Record<string, string> {
  if (!existsSync(file)) return {};
  try {
    return settingsFile.parse(JSON.parse(readFileSync(file, 'utf8').trim())).Values;
  } catch {
    // The parser's own message could quote a key.
    throw new Error(`${file} must be plain JSON, not encrypted, with the settings under "Values"`);
  }
}
