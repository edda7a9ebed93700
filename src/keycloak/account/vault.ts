// Which vault a name stands for, and what that vault holds of a user's secret.
import { ofCall, OutageError } from '../../reconcile/errors.ts';
import { textAt } from '../../reconcile/json.ts';
import { quote } from '../../reconcile/text.ts';
import { VAULT_PATIENCE } from '../server/last-good.ts';
import { json } from '../access/ceiling.ts';
import { ConnectionError, type Vault } from '../ports.ts';
import type { Fault } from '../reasons.ts';
import type { KeycloakOptions } from '../server/servers.ts';
import type { PasswordSource } from './plan/steps.ts';
import type { UserRecord } from './record.ts';

export interface Secret {
  /** The recorded version, if the vault still has it. */
  readonly source?: Exclude<PasswordSource, 'new'>;
  readonly isNewest: boolean;
  /** Whoever reads the secret gets no password, or another than idsync set. */
  readonly isChanged?: boolean;
}

export function vaultNamed(options: KeycloakOptions, name: string | undefined): Vault {
  if (name === undefined) return options.userVault;
  const vault = options.namedVaults.get(name);
  if (vault) return vault;
  throw new ConnectionError(
    `the secret is in vault ${quote(name)}; put that back in the setting USER_VAULTS`,
  );
}

export function unknownVault({ namedVaults }: KeycloakOptions, name: string | undefined): Fault[] {
  return name === undefined || namedVaults.has(name)
    ? []
    : [{ reason: 'UnknownVault', message: `vault ${quote(name)} is not in the app's setting USER_VAULTS` }];
}

export async function readSecret(options: KeycloakOptions, { credential }: UserRecord): Promise<Secret> {
  const { secret, version } = credential;
  if (secret === undefined || version === undefined) return { isNewest: false };
  const vault = vaultNamed(options, secret.vault);
  const newest = await vault.get(secret.name);
  const isNewest = newest?.version === version;
  const recorded = isNewest ? newest : await vault.get(secret.name, version);
  const [set, shown] = [passwordIn(recorded), passwordIn(newest)];
  const isChanged = shown === undefined || (set ?? shown) !== shown;
  return { isNewest, isChanged, source: set === undefined ? undefined : { ...secret, version } };
}

/** For a run that has access to end, which a vault that hangs must not hold up. The next round can wait. */
export function readSecretSoon(options: KeycloakOptions, record: UserRecord): Promise<Secret> {
  const giveUp = (): Promise<never> =>
    Promise.reject(ofCall({ service: 'Key Vault' }, new OutageError('Key Vault is slow to answer')));
  return Promise.race([
    readSecret(options, record),
    options.runtime.clock.sleep(VAULT_PATIENCE).then(giveUp),
  ]);
}

export function passwordIn(secret: { readonly value: string } | undefined): string | undefined {
  return secret && textAt(json(secret.value), 'password');
}
