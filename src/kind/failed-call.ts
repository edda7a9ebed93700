// What the message of a failed call says of its cause. Only the message is stored; the adapters give it its form. Pure.
import type { Trouble } from './kind.ts';

const SERVICE = /\b(Cosmos|Key Vault|ARM)(?=, )|the data plane(?=: )|Keycloak(?= could not )/;

/** The `cause` of trouble with either vault. */
export const KEY_VAULT = 'Key Vault';

export function serviceIn(message: string): string | undefined {
  return SERVICE.exec(message)?.[0];
}

/** Nothing, if the message is not of a failed call. */
export function diagnoseCall(message: string): Partial<Pick<Trouble, 'cause' | 'fix'>> {
  const service = serviceIn(message);
  if (service === undefined) return {};
  if (!/: 40[13]\b/.test(message))
    return { cause: service, fix: `check that ${service} is up, and that the app can reach it` };
  // ARM and the data plane judge each identity apart.
  if (service === 'ARM' || service === 'the data plane') return { cause: message };
  return {
    cause: service,
    fix: `give the app's identity its role in ${service}; a new one takes some minutes`,
  };
}

/** The `cause` of all that fails because a resource's service does not answer. */
export function outageOf(partition: string, id: string): string {
  return `outage of ${partition}/${id}`;
}
