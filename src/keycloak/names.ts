import { derivedName, documentId } from '../reconcile/names.ts';
import type { Key } from '../reconcile/wakes.ts';
import { digest } from '../runtime/digest.ts';
import type { Scope } from '../runtime/scoped-client.ts';
import { ACTION, KEYCLOAK } from './kinds.ts';

/** Where an action's entry has the name of its slice. */
export const SLICE_LABEL = ['metadata', 'labels', 'slice'];

/** Which user is meant, within a namespace. */
export interface UserRef {
  readonly keycloak: string;
  readonly realm: string;
  readonly username: string;
}

export function userDigest({ keycloak, realm, username }: UserRef): string {
  return digest(keycloak, realm, username.toLowerCase());
}

/** The name of the KeycloakUser that an action makes, and keeps for its life. */
export function entryName(action: string): string {
  return derivedName([action], digest(ACTION.kind, action).slice(0, 12));
}

export function keycloakKey(namespace: string, keycloak: string): Key {
  return { partition: namespace, name: documentId(KEYCLOAK.kind, keycloak) };
}

export function secretName(
  { environment, namespace }: Scope,
  { keycloak, realm, username }: UserRef,
): string {
  return derivedName(
    ['kc', realm, username],
    digest(environment, namespace, keycloak, realm, username.toLowerCase()),
  );
}

export function sameRealm(a: Omit<UserRef, 'username'>, b: Omit<UserRef, 'username'>): boolean {
  return a.keycloak === b.keycloak && a.realm === b.realm;
}

export function sameUser(a: UserRef, b: UserRef): boolean {
  return sameRealm(a, b) && a.username === b.username;
}
