// What becomes of an account whose document is gone. Nothing is destroyed at once, and only what idsync made, unless told.
import type { Origin } from '../../../contract/history.ts';
import type { Known } from '../facts.ts';
import type { Retirement, UserRecord } from '../record.ts';
import { directoryOf, mayDelete } from './home.ts';
import { retirementOf, type Patch } from './patch.ts';

export const DELETE_AFTER = 7 * 86_400_000;

export interface Parting extends Pick<Retirement, 'cause' | 'email'> {
  readonly policy: UserRecord['accepted']['deletionPolicy'];
  /** The realm's, if a Keycloak resource lists it. */
  readonly deleteAfter: number | undefined;
  readonly now: number;
  readonly by?: Origin;
}

export function fateOf(record: UserRecord, { policy, cause, email, now, by, ...realm }: Parting): Patch {
  // An account that was never finished is of no use to anyone.
  if (record.life.id === undefined) return { life: { stage: 'deleting', by } };
  if (policy === 'retain') return RELEASED;
  const grace = realm.deleteAfter ?? record.accepted.deleteAfter ?? DELETE_AFTER;
  const isTold = !record.isAdopted || policy === 'delete';
  // Pruning deletes nothing from a directory.
  const isDated = isTold && mayDelete(record) && !(cause === 'pruning' && directoryOf(record));
  if (isDated && grace === 0) return { life: { stage: 'deleting', by } };
  const retirement = { retiredAt: now, until: isDated ? now + grace : undefined, cause, email };
  // One that is half made is disabled by idsync's own doing.
  const lockOut =
    record.life.stage === 'creating' ? ({ progress: 'begun', undo: 'whenOver' } as const) : undefined;
  return { life: { stage: 'retired', retirement, by }, lockOut: record.lockOut ?? lockOut };
}

/** The account is the user's own from then on, and so is its password. */
export const RELEASED: Patch = {
  life: { stage: 'released' },
  isAdopted: true,
  credential: { password: 'own' },
};

export function disowned({ owner, formerOwner }: UserRecord): Patch {
  return { owner: undefined, formerOwner: owner ?? formerOwner };
}

/** A longer `deleteAfter` holds at once. A shorter one may be a slip, so the account keeps its date. */
export function keptUntilOf({
  record,
  deleteAfter = 0,
}: Pick<Known, 'record' | 'deleteAfter'>): number | undefined {
  const { until, retiredAt = 0, cause } = retirementOf(record) ?? {};
  return until === undefined || cause === 'replacement' ? until : Math.max(until, retiredAt + deleteAfter);
}
