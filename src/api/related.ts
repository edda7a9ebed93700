// How documents lead to each other, and to the keys of their passes.
import { ACTION, KEYCLOAK } from '../keycloak/kinds.ts';
import { keycloakKey } from '../keycloak/names.ts';
import { entriesOf } from '../keycloak/realm/inventory.ts';
import { textAt } from '../reconcile/json.ts';
import { documentId, nameInId } from '../reconcile/names.ts';
import { ownerOf } from '../reconcile/resource.ts';
import type { Key } from '../reconcile/wakes.ts';
import { childrenOf } from '../runtime/janitor-client.ts';
import { findAll, type Document, type Filter, type Stores } from '../runtime/store.ts';
import { isStorable } from './find.ts';

export const ACTION_PASS = ACTION.kind;
export const KEYCLOAK_PASS = KEYCLOAK.kind;

export function ownKey(resource: Document): Key {
  return { partition: resource.partitionKey, name: resource.id };
}

/** The Keycloak resource that an entry names. */
export function serverKey(entry: Document): Key | undefined {
  const key = keycloakKey(entry.partitionKey, textAt(entry, 'spec', 'keycloak') ?? '');
  return nameInId(key.name) !== '' && isStorable(key.name, key.partition) ? key : undefined;
}

/** The action that owns an entry. */
export function ownerKey(entry: Document): Key | undefined {
  const owner = ownerOf(entry);
  if (owner?.kind !== ACTION.kind) return undefined;
  const name = documentId(owner.kind, owner.name);
  return isStorable(name, entry.partitionKey) ? { partition: entry.partitionKey, name } : undefined;
}

export function entriesOfAction({ services }: Stores, action: Document): Promise<Document[]> {
  return childrenOf(services, action.partitionKey, { kind: ACTION.kind, name: nameInId(action.id) });
}

export function entriesOfKeycloak(keycloak: Document): Filter<'services'> {
  return entriesOf({ namespace: keycloak.partitionKey, name: nameInId(keycloak.id) });
}

export function actionsOfSlice({ services }: Stores, slice: Document): Promise<Document[]> {
  return findAll(services, {
    partition: slice.partitionKey,
    where: [
      ['kind', '=', ACTION.kind],
      ['spec.slice', '=', nameInId(slice.id)],
    ],
  });
}
