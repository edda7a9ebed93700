// What a failed call says of a trouble's cause. Pure.
import { isDenied, type FailedCall } from '../reconcile/failed-call.ts';
import type { Trouble } from './kind.ts';

/** The `cause` of trouble with either vault. */
export const KEY_VAULT: FailedCall['service'] = 'Key Vault';

/** Nothing, if no call has failed. */
export function diagnoseCall(
  call: FailedCall | undefined,
  message: string,
): Partial<Pick<Trouble, 'cause' | 'fix'>> {
  if (call === undefined) return {};
  const { service } = call;
  if (!isDenied(call))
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
