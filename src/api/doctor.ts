import { Cron } from 'croner';
import type { Pass } from '../runtime/pass.ts';
import { findAll } from '../runtime/store.ts';
import { span } from './age.ts';
import type { Backend, ExpectedContainer } from './backend.ts';
import { backlogOf } from './backlog.ts';
import { checked, failed, passed } from './checks.ts';
import { checkKeycloak } from './doctor-keycloak.ts';
import { KEYCLOAKS } from './kinds.ts';
import type { Check } from './replies.ts';

const COSMOS_FIX =
  "check the app's COSMOS settings, and that its identity has the role Cosmos DB Built-in Data Contributor";
/** Strongest first. */
const LEVELS = ['Strong', 'BoundedStaleness', 'Session', 'ConsistentPrefix', 'Eventual'];
/** A read of it tells whether a vault lets us in. It need not exist. */
const PROBE_SECRET = 'idsync-doctor';

/** Changes nothing. An app with a malformed setting does not start, so those need no check here. */
export async function doctor(backend: Backend): Promise<Check[]> {
  const { settings, runtime, containers, passes } = backend;
  const cosmos = await Promise.all([
    checkConsistency(backend),
    ...Object.entries(containers).map(([role, expected]) => checkContainer(role, expected)),
  ]);
  // These would only say again that Cosmos fails.
  const canRead = cosmos.every(({ ok }) => ok);
  const keycloaks = canRead
    ? await findAll(runtime.stores.services, { where: [['kind', '=', KEYCLOAKS.kind]] })
    : [];
  const needsVaults = keycloaks.length > 0;
  const others = await Promise.all([
    checkVault('configuration vault', 'CONFIG_VAULT_URL', 'Key Vault Secrets User', needsVaults, {
      url: settings.configVaultUrl,
      vault: backend.keycloak.configVault,
      mustHold: settings.source.type === 'arm' ? undefined : settings.source.certificateSecret,
    }),
    checkVault("users' vault", 'USER_VAULT_URL', 'Key Vault Secrets Officer', needsVaults, {
      url: settings.userVaultUrl,
      vault: backend.keycloak.userVault,
    }),
    ...keycloaks.map((keycloak) => checkKeycloak(backend.keycloak, keycloak)),
    ...(canRead ? passes.map((pass) => checkTimer(backend, pass)) : []),
  ]);
  return [checkSettings(backend), ...cosmos, ...others.flat()];
}

function checkSettings({ settings, ownsClusters }: Backend): Check {
  const owner = ownsClusters ? "idsync's own" : "another service's";
  return passed(
    'settings',
    `the identity source is ${settings.source.type}, and the clusters container is ${owner}`,
  );
}

function checkConsistency({ containers, settings }: Backend): Promise<Check> {
  const name = 'Cosmos consistency';
  return checked(name, COSMOS_FIX, async () => {
    const level = await containers.services.account.consistency();
    if (LEVELS.indexOf(level) <= LEVELS.indexOf(settings.consistency)) {
      return passed(
        name,
        level === 'Strong' ? level : `${level}, which is safe only on a single-node emulator`,
      );
    }
    return failed(
      name,
      `the account has ${level} consistency, so the Keycloak passes refuse to run`,
      `make it ${settings.consistency}, or set COSMOS_CONSISTENCY=${level} for a single-node emulator`,
    );
  });
}

function checkContainer(
  role: string,
  { account, database, container, partitionKey }: ExpectedContainer,
): Promise<Check> {
  const name = `container ${role}`;
  const place = `${database}/${container}`;
  return checked(name, COSMOS_FIX, async () => {
    const actual = await account.partitionKeyOf(database, container);
    if (actual === partitionKey) return passed(name, `${place}, partitioned by ${actual}`);
    return actual === undefined
      ? failed(name, `${place} does not exist`, 'deploy infra/, or run idsync setup')
      : failed(
          name,
          `${place} is partitioned by ${actual}`,
          `create it anew, partitioned by ${partitionKey}`,
        );
  });
}

interface VaultUse {
  readonly url: string | undefined;
  readonly vault: Backend['keycloak']['configVault'];
  readonly mustHold?: string;
}

async function checkVault(
  name: string,
  setting: string,
  role: string,
  isNeeded: boolean,
  { url, vault, mustHold }: VaultUse,
): Promise<Check> {
  if (url === undefined) {
    return isNeeded
      ? failed(name, `${setting} is not set, and there is a Keycloak`, `set ${setting} to the vault's URL`)
      : passed(name, `${setting} is not set, and nothing needs it`);
  }
  return checked(
    name,
    `check ${setting}, and that the app's identity has the role ${role} there`,
    async () => {
      const secret = await vault.get(mustHold ?? PROBE_SECRET);
      return mustHold !== undefined && secret === undefined
        ? failed(
            name,
            `${url} has no secret ${mustHold}`,
            "store the identity source's certificate under that name",
          )
        : passed(name, `${url} can be read`);
    },
  );
}

function checkTimer({ runtime, settings }: Backend, pass: Pass): Promise<Check> {
  const name = `timer ${pass.name}`;
  return checked(name, COSMOS_FIX, async () => {
    const { overdue, unread } = await backlogOf(runtime, pass);
    // A key can fall due just after a tick has begun, and that tick can use all its time.
    const allowed = 2 * longestGap(settings.schedule) + settings.tickBudget;
    if (Math.max(overdue, unread) <= allowed) return passed(name, 'keeping up');
    return failed(
      name,
      overdue > allowed
        ? `a key has been due for ${span(overdue)}`
        : `a change has been unread for ${span(unread)}`,
      `check that the function ${pass.name}Timer is enabled and reaches its storage account; if it runs, raise MAX_CONCURRENT_RECONCILES`,
    );
  });
}

function longestGap(schedule: string): number {
  const ticks = new Cron(schedule).nextRuns(60).map((tick) => tick.getTime());
  return Math.max(0, ...ticks.slice(1).map((tick, index) => tick - (ticks[index] ?? tick)));
}
