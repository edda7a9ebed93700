// Which undeclared accounts an audit deletes.
import { parseDuration } from '../../reconcile/time.ts';
import { disowned, fateOf, RELEASED } from '../account/plan/leaving.ts';
import type { Patch } from '../account/plan/patch.ts';
import type { UserRecord } from '../account/record.ts';
import type { StoredClient } from '../client/record.ts';
import { byIdsync } from '../engine/plan.ts';
import type { RealmSpec } from '../kinds.ts';
import type { Account } from '../ports.ts';

/** An account that no document declares. One that idsync made has a record; a stranger has none. */
export type Undeclared = {
  /** idsync signs in as it, or a name in `keep` has matched it. */
  readonly isSpared: boolean;
} & (
  | { readonly account: Account; readonly record?: undefined }
  | { readonly account: Account | undefined; readonly record: UserRecord }
);

export interface PrunePlan {
  /** To be retired or deleted now. */
  readonly remove: Undeclared[];
  /** The account stays, and idsync deletes its secret. */
  readonly release: Undeclared[];
  /** Reported, and not deleted yet. */
  readonly waiting: Undeclared[];
  /** The clients of workloads that are missing. They go, unless it is `overLimit`. */
  readonly clients: readonly StoredClient[];
  /** Whether all of `waiting` wait because there are more than `maxPrune`. */
  readonly overLimit: boolean;
  /** When each waiting stranger was first reported, by user id. */
  readonly reported: Map<string, number>;
  /** When the first of them falls due. */
  readonly nextAt: number | undefined;
}

export function usernameOf(each: Undeclared): string {
  return each.record ? (each.account ?? each.record).username : each.account.username;
}

/** Whom the plan reports and does not delete. A client goes by the name of its service account. */
export function namesWaiting({ waiting, clients, overLimit }: PrunePlan): string[] {
  const accounts = clients.map(({ record }) => `service-account-${record.clientId.toLowerCase()}`);
  return [...waiting.map(usernameOf), ...(overLimit ? accounts : [])].sort();
}

export function isProtected({ keep = [] }: RealmSpec, each: Undeclared): boolean {
  return (
    each.isSpared ||
    // What idsync made in a directory is locked out instead.
    (each.account?.link !== undefined && each.record === undefined) ||
    each.account?.serviceAccount === true ||
    keep.some((name) => name.toLowerCase() === usernameOf(each))
  );
}

export function planPrune(
  realm: RealmSpec,
  undeclared: readonly Undeclared[],
  reportedAt: ReadonlyMap<string, number>,
  now: number,
  clients: readonly StoredClient[] = [],
): PrunePlan {
  // Every record counts, since even one whose account stays loses its secret.
  const candidates = undeclared.filter(
    (each) => each.record ?? (realm.prune === 'all' && !isProtected(realm, each)),
  );
  const nobody = { remove: [], release: [], reported: new Map<string, number>(), nextAt: undefined };
  if (candidates.length + clients.length > realm.maxPrune)
    return { ...nobody, waiting: candidates, clients, overLimit: true };

  const stays = (each: Undeclared): boolean =>
    each.record !== undefined &&
    (isProtected(realm, each) || each.record.accepted.deletionPolicy === 'retain');
  const grace = parseDuration(realm.pruneAfter);
  const since = ({ id }: Account): number => reportedAt.get(id) ?? now;
  const isRipe = (each: Undeclared): boolean =>
    each.record !== undefined || since(each.account) + grace <= now;
  const waiting = candidates.filter((each) => each.record === undefined).filter((each) => !isRipe(each));
  const reported = new Map(waiting.map(({ account }) => [account.id, since(account)]));
  return {
    remove: candidates.filter((each) => isRipe(each) && !stays(each)),
    release: candidates.filter(stays),
    waiting,
    clients,
    overLimit: false,
    reported,
    nextAt: waiting.length > 0 ? Math.min(...reported.values()) + grace : undefined,
  };
}

const UNDECLARED = byIdsync('no document declares the user');

/** What pruning writes in a record. `deleteAfter` is undefined for a realm that is not listed. */
export function pruneMark(
  record: UserRecord,
  account: Account | undefined,
  stays: boolean,
  when: { deleteAfter: number | undefined; now: number },
): Patch {
  const { life, formerOwner, accepted, lockOut } = record;
  if (!stays || life.id === undefined) {
    const departure = {
      policy: accepted.deletionPolicy,
      cause: 'pruning',
      email: account?.email,
      by: UNDECLARED,
    } as const;
    return { ...disowned(record), ...fateOf(record, { ...departure, ...when }) };
  }
  if (life.stage !== 'retired') return { ...disowned(record), ...RELEASED };
  // Putting a pruned name in `keep` undoes the pruning, and no lock or expiry.
  const unlockedBy =
    lockOut?.undo === 'whenOver' && !record.lock ? byIdsync('its name is in keep') : undefined;
  return { ...RELEASED, ...(!formerOwner && { life: { stage: 'stranger' } }), unlockedBy };
}
