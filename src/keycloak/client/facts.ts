// All that the planner knows of one workload. What could not be read is a fact too, so that it holds nothing else up.
import type { Verdict } from '../../reconcile/status.ts';
import type { Ceiling } from '../access/ceiling.ts';
import type { Access } from '../access/effective.ts';
import type { DocumentLock } from '../engine/document-lock.ts';
import type { WorkloadSpec } from '../kinds.ts';
import type { Grant } from '../ports.ts';
import type { Fault } from '../reasons.ts';
import type { Realm } from '../server/servers.ts';
import type { Standing, WorkloadClient } from './ports.ts';
import type { ClientRecord } from './record.ts';

export type Workload<Declared = { readonly home: Home }> = {
  readonly id: string;
  /** What its clients are marked with. */
  readonly mark: string;
  readonly environment: string;
  /** Where it is, and the most that it may have. A malformed document says some of that. */
  readonly ceiling: Ceiling;
} & (
  | ({ readonly type: 'declared'; readonly spec: WorkloadSpec } & Declared)
  | { readonly type: 'malformed'; readonly verdict: Verdict }
  | { readonly type: 'deleting' }
  | { readonly type: 'missing' }
);

/** The declared realm, or why that cannot be managed. */
export type Home = { readonly place: Place; readonly desired: Desired } | { readonly obstacle: Verdict };

/** A realm in which the workload has, or is to have, a client. */
export interface Place {
  readonly keycloak: string;
  readonly environment: string;
  readonly realm: Realm;
  /** The realm's. Undefined if no Keycloak resource lists it. */
  readonly deleteAfter: number | undefined;
  readonly records: readonly ClientRecord[];
  /** The id of a client that idsync makes here. */
  readonly newId: string;
  /** Set if it was opened for a lock or an unlock, though its Keycloak resource is suspended. */
  readonly suspension?: Verdict;
  readonly client?: WorkloadClient;
  readonly account?: { readonly id: string; readonly enabled: boolean };
  /** Its roles and groups. */
  readonly grants: readonly Grant[];
}

/** What the declared realm makes of the spec. */
export interface Desired {
  readonly roles: readonly Grant[];
  /** What Keycloak gives a new service account. */
  readonly defaults: readonly Grant[];
  readonly unknownRoles: readonly Fault[];
  /** Undefined if idsync may not list the providers. */
  readonly hasProvider: boolean | undefined;
  /** Another client with the declared `clientId`. */
  readonly namesake?: WorkloadClient;
  /** The id of another workload that has the identity. */
  readonly holder?: string;
  /** Another client that trusts the principal. */
  readonly sharer?: WorkloadClient;
}

export interface Unreached {
  readonly records: readonly ClientRecord[];
  readonly obstacle: Verdict;
  /** The server says that it has no such realm. */
  readonly isMissing: boolean;
}

export interface Facts {
  readonly now: number;
  readonly workload: Workload;
  readonly access: Access;
  /** Undefined if it has no document. */
  readonly identity: Standing | undefined;
  readonly places: readonly Place[];
  readonly unreached: readonly Unreached[];
  /** The latest lock, or an unlock that has yet to be carried out. */
  readonly lock?: Pick<DocumentLock, 'verb' | 'by'>;
}
