// What an entry may be told of others. A broker reads all that its action's entry says, and tenants share a realm.
import { nameInId } from '../../../reconcile/names.ts';
import { quote } from '../../../reconcile/text.ts';
import type { Owner } from '../record.ts';

type Tenancy = Pick<Owner, 'action' | 'slice'>;

/** Whoever applies a KeycloakUser is trusted with the realm. An action knows only of its own slice. */
export function mayKnow(asker: Tenancy | undefined, other?: Tenancy): boolean {
  return asker?.action === undefined || (asker.slice !== undefined && asker.slice === other?.slice);
}

/** An account that was found in Keycloak could be anybody's. */
export function otherUser(asker: Tenancy | undefined, username: string): string {
  return mayKnow(asker) ? `user ${quote(username)}` : 'another user';
}

export function ownerName(asker: Tenancy, owner: Owner | undefined): string {
  if (owner === undefined || !mayKnow(asker, owner)) return 'another document';
  return owner.action === undefined ? `KeycloakUser ${nameInId(owner.entry)}` : `action ${owner.action}`;
}
