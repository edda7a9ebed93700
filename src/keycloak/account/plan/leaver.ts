// Who has left, as far as assignments go.
import { ASSIGNMENTS } from '../../../contract/kinds.ts';
import { documentId } from '../../../reconcile/names.ts';
import type { Entry } from '../entry.ts';
import type { UserRecord } from '../record.ts';

export function isAssignment(id: string): boolean {
  return id.startsWith(documentId(ASSIGNMENTS.kind, ''));
}

/** Somebody who is retained stays in the realm, and so does one whom another document is about to take. */
export function isLeaver(entry: Entry, { life, accepted }: UserRecord, isAwaited = false): boolean {
  if (life.stage === 'retired' || life.stage === 'deleting') return true;
  return entry.type === 'deleting' && !isAwaited && (entry.policy ?? accepted.deletionPolicy) !== 'retain';
}
