// Which account or client a document is about, as far as the command line must know.
import type { Address } from '../../contract/address.ts';
import { ACTIONS, USERS, WORKLOADS } from '../../contract/kinds.ts';
import { readCeiling, word, type Ceiling } from '../../keycloak/access/ceiling.ts';
import { at, objectAt, textAt } from '../../reconcile/json.ts';
import { environmentOf } from '../../reconcile/resource.ts';

export interface Person {
  readonly username: string;
  readonly renamedFrom?: string;
  /** As a command line names a document. */
  readonly movedFrom?: string;
  /** It says that they are disabled, or have expired. */
  readonly isOut: boolean;
  readonly email?: string;
  readonly environment?: string;
  readonly deletionPolicy?: string;
  /** A KeycloakUser names these two, and an action its slice. */
  readonly keycloak?: string;
  readonly realm?: string;
  readonly slice?: string;
}

/** What it says of the person's access, however malformed. */
export function accessIn({ address, content }: { address: Address; content: unknown }): Ceiling | undefined {
  if (address.kind.kind === ACTIONS.kind) return readCeiling(objectAt(content, 'spec', 'params'));
  return address.kind.kind === USERS.kind ? readCeiling(objectAt(content, 'spec')) : undefined;
}

export function personIn({ address, content }: { address: Address; content: unknown }): Person | undefined {
  const isAction = address.kind.kind === ACTIONS.kind;
  if (!isAction && address.kind.kind !== USERS.kind) return undefined;
  const fields = objectAt(content, 'spec', ...(isAction ? ['params'] : []));
  const { username, renamedFrom, keycloak, realm, lockOut, expiresAt = Infinity } = readCeiling(fields);
  const isOut = lockOut || expiresAt <= Date.now();
  const text = (name: string): string | undefined =>
    textAt(fields, Object.keys(fields).find((key) => word(key) === word(name)) ?? '')?.toLowerCase();
  const [email, deletionPolicy, movedFrom] = ['email', 'deletionPolicy', 'movedFrom'].map(text);
  const place = isAction ? { slice: textAt(content, 'spec', 'slice') } : { keycloak, realm };
  const environment = environmentOf({ metadata: at(content, 'metadata') });
  return username === undefined
    ? undefined
    : { username, renamedFrom, movedFrom, isOut, email, environment, deletionPolicy, ...place };
}

/** Likewise for a workload. */
export function clientIn({
  address,
  content,
}: {
  address: Address;
  content: unknown;
}): { clientId: string; realm?: string; keycloak?: string } | undefined {
  const [clientId, realm, keycloak] = ['clientId', 'realm', 'keycloak'].map((field) =>
    textAt(content, 'spec', field),
  );
  return address.kind.kind === WORKLOADS.kind && clientId !== undefined
    ? { clientId, realm, keycloak }
    : undefined;
}
