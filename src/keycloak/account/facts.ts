// All that the planner knows of one key. What could not be read is a fact too.
import type { Verdict } from '../../reconcile/status.ts';
import type { Access } from '../access/effective.ts';
import type { UserRef } from '../names.ts';
import type { Account, Directory, Grant, ProfileRules, ProviderLink, RealmInfo } from '../ports.ts';
import type { Fault } from '../reasons.ts';
import type { Entry } from './entry.ts';
import type { Claim, OnRecord } from './plan/ownership.ts';
import type { Identity } from './plan/patch.ts';
import type { Sent } from './plan/steps.ts';
import type { UserRecord } from './record.ts';
import type { Loan } from './resolve.ts';
import type { Target } from './target.ts';
import type { Secret } from './vault.ts';

export interface Facts extends Omit<Claim, 'account'> {
  readonly now: number;
  readonly entry: Entry;
  /** What its sources say that the account should hold. */
  readonly access: Access;
  readonly isAwaited?: boolean;
  /** A lock that came before its document had an account. */
  readonly lock?: UserRecord['lock'];
  /** These three are the run's progress. */
  readonly forced: boolean;
  readonly sent: readonly Sent[];
  readonly refusals: readonly (readonly string[])[];
  /** The key's one account. */
  readonly known?: Known;
  /** For an entry that declares a user, and is not refused. */
  readonly wanted?: Reachable | { readonly type: 'unreachable'; readonly obstacle: Verdict };
  /** Set while the account's Keycloak resource is suspended. */
  readonly suspension?: Verdict;
  /** Which vault the entry names, if it is valid and the app has that one. */
  readonly keeping?: { readonly vault?: string };
  secretName(this: void, user: UserRef & { readonly environment: string }): string;
}

export interface Known extends OnRecord {
  readonly seen: Observation;
  /** The realm's. Undefined if no Keycloak resource lists it. */
  readonly deleteAfter?: number;
  /** Set if it is on another server than its Keycloak resource now leads to. */
  readonly move?: Verdict;
  /** Those of its assignments that are in force. Undefined if the realm is not idsync's, or could not be asked. */
  readonly loans?: readonly Loan[];
  /** Read only where it matters. */
  readonly secret?: Secret;
  /** Its secret is not as idsync left it. Keycloak cannot be asked which password is right. */
  readonly hasChangedSecret?: boolean;
}

export interface Reachable {
  readonly type: 'reachable';
  readonly target: Target;
  readonly faults: readonly Fault[];
  readonly identity: Identity;
  readonly info: RealmInfo;
  readonly deleteAfter?: number;
  /** What Keycloak asks for at sign-in, if it is missing. */
  readonly required: readonly string[];
  /** Whoever else has the name, and their record under another. */
  readonly namesake?: Found;
  readonly namesakeRecord?: UserRecord;
  readonly namesakeIsIdsync?: boolean;
  /** Another's record has the name. */
  readonly rival?: UserRecord;
  /** Another account that has the email. */
  readonly emailHolder?: Account;
  /** Other accounts that have one of the links. */
  readonly linkHolders?: readonly { readonly link: ProviderLink; readonly account: Account }[];
  /** The account is an administrator's, so an action may neither take it over nor get a new way into it. */
  readonly ban?: Fault;
  /** Empty unless an account may have to be made. */
  readonly destination: Destination;
}

/** Where Keycloak puts a new account. */
export interface Destination {
  /** Undefined for the realm's own database. */
  readonly directory?: Directory;
  /** The directory's user filter would leave this one out. */
  readonly isHidden?: boolean;
  /** A provider that is not LDAP may take it instead. */
  readonly isUnsure?: boolean;
}

export interface Found extends DirectoryState {
  readonly type: 'found';
  readonly account: Account;
  readonly server: UserRecord['server'];
  /** Its grants, of the types that matter. */
  readonly held: readonly Grant[];
  readonly defaults: readonly string[];
  /** Read only if the entry declares links, or idsync has made any. */
  readonly links?: readonly ProviderLink[];
  /** The ids of the administrative grants that idsync gave, and that the entry may no longer have. */
  readonly banned?: readonly string[];
  /** It reads as disabled, and that may be only for its failed sign-ins. */
  readonly isBarred?: boolean;
  /** Read only once Keycloak has refused its profile. */
  readonly rules?: ProfileRules;
}

export type Observation =
  | Found
  | { readonly type: 'absent'; readonly namesakeCanSignIn: boolean }
  | { readonly type: 'noRealm'; readonly obstacle: Verdict }
  | { readonly type: 'unknown'; readonly obstacle: Verdict };

/**
 * Whether what Keycloak shows of a directory's account can be believed. While a directory is down, Keycloak shows
 * its users as disabled and finds none by name. And it goes on showing from its cache a user who has left.
 */
export interface DirectoryState {
  /** Undefined for a local account. */
  readonly directory?: Directory;
  /** Why the account could not be read in full, or what was read may not be so. */
  readonly unread?: Verdict;
  /** The directory cannot be asked, so Keycloak shows the account as disabled, and stores no change to it. */
  readonly isSilent?: boolean;
  /** The directory no longer has the account. */
  readonly hasLeft?: boolean;
}
