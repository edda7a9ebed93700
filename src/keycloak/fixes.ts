// What to do about each reason that an entry, an action or a Keycloak resource can give, and which have one cause.
import { outageOf, serviceIn } from '../kind/failed-call.ts';
import { RETRYING, type Verdict } from '../reconcile/status.ts';
import {
  ACCOUNT_CHANGED,
  ACCOUNT_GONE,
  ALREADY_DECLARED,
  SERVER_CHANGED,
  CANNOT_LOCK_OUT,
  CANNOT_RENAME,
  CONNECTION_FAILED,
  DIRECTORY_OFF,
  ENVIRONMENT_CHANGED,
  NOT_KEPT,
  REALM_NOT_FOUND,
  REALM_NOT_LISTED,
} from './user/plan/verdicts.ts';

const FIXES = new Map(
  Object.entries({
    [ACCOUNT_CHANGED]:
      'put the username or realm back; to rename the same person set renamedFrom, and for another apply a new document',
    [ACCOUNT_GONE]: 'delete the document; to have an account again, apply it anew after that',
    AccountUnknown: 'disable or delete the account in Keycloak',
    AdministrativeRole: 'ask for less, or list that very role in the slice if the tenant should have it',
    [ALREADY_DECLARED]: 'delete this document, or edit it: give it another username, or movedFrom',
    AmbiguousGroup: 'rename one of the groups in Keycloak',
    AttributeDropped: "declare the attribute in the realm's user profile, or leave it out",
    BadParams: 'correct the param that the message names, and apply the action again',
    CannotInvite: "set the realm's mail server in Keycloak, and declare an email",
    [CANNOT_RENAME]: 'mend what the message names, or put the old username back',
    [CANNOT_LOCK_OUT]:
      "correct the field in Keycloak; or end the user's access in their directory, or turn on its provider's import",
    ClientTaken: 'choose another clientId, or delete, purge or rename the client that has it',
    [CONNECTION_FAILED]: 'store or correct the connection secret in the configuration vault',
    DirectoryLimit: 'leave out what the message names, or change it in the directory',
    [DIRECTORY_OFF]: 'switch the provider on in Keycloak, or remove it',
    EmailIsUsername: 'make username and email the same',
    EmailTaken: 'change one of the two emails or, if the other user is retired, purge them',
    [ENVIRONMENT_CHANGED]: 'put the environment label back, or delete the resource and create it again',
    IdentityTaken: 'give each workload an identity of its own, or delete the one that has it',
    LinkTaken: 'correct the userId, or unlink the other user',
    NameReserved: 'wait, choose another username, set adopt: true, or purge the retired user',
    LockedOut: 'if it is safe, enable the account in Keycloak',
    NotAllowed: "ask for less, or add to the slice's field that the message names",
    [NOT_KEPT]: "change the realm's user profile, or leave out what it does not keep",
    NotOurs: 'choose another username, or set adopt: true',
    PruneLimit: 'see idsync plan; then declare or keep them, put missing documents back, or raise maxPrune',
    RealmClaimed: 'take the realm out of one of the two Keycloak resources',
    RealmForbidden: "allow the realm in the connection secret, and give idsync's account its roles there",
    [REALM_NOT_FOUND]: 'create the realm, or correct its name',
    [REALM_NOT_LISTED]: 'correct the name of the realm, or list it in spec.realms of the Keycloak',
    RealmUnavailable: 'create the realm or let idsync into it, or take it out of spec.realms',
    UnknownVault: "correct the slice's vault, or add that one to the setting USER_VAULTS",
    Refused: "meet Keycloak's rule; for a 403, give idsync's account its roles",
    ReservedName: 'choose another username',
    [SERVER_CHANGED]: 'put the connection back, or confirm the move with spec.movedFrom on the Keycloak',
    Suspended: 'remove spec.suspend from the Keycloak resource',
    UnknownClient: 'correct the name of the client, or create it in Keycloak',
    UnknownGroup: 'correct the path of the group, or create it in Keycloak',
    UnknownIdentityProvider: 'correct the alias, or add the identity provider in Keycloak',
    UnknownRequiredAction: 'correct the name of the required action, or enable it in Keycloak',
    UnknownRole: 'correct the name of the role, or create it in Keycloak',
    UsersFailed: 'mend the users that the message names',
  }),
);

/** Nothing, where the general advice will do. */
export function fixFor(reason: string): { fix?: string } {
  const fix = FIXES.get(reason);
  return fix === undefined ? {} : { fix };
}

const OF_A_REALM = [REALM_NOT_FOUND, 'RealmClaimed', 'RealmForbidden', 'RealmUnavailable', SERVER_CHANGED];

/** The same for a Keycloak resource, its probe and its entries, where they fail for one thing. */
export function causeOn(
  partition: string,
  keycloak: string,
  { reason, message }: Pick<Verdict, 'reason' | 'message'>,
): { cause?: string } {
  if (reason === RETRYING)
    return serviceIn(message) === 'Keycloak' ? { cause: outageOf(partition, keycloak) } : {};
  const topic = OF_A_REALM.includes(reason)
    ? 'realms'
    : [CONNECTION_FAILED, 'Suspended'].includes(reason)
      ? reason
      : message;
  return { cause: `${partition}/${keycloak}: ${topic}` };
}
