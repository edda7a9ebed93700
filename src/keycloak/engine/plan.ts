// What a plan is made of, for accounts and for clients. `R` is what idsync stores of one, `P` is a change to that record, and
// `W` is one call that changes Keycloak or Key Vault, as plain data.
import type { Origin } from '../../contract/history.ts';
import { sameJson } from '../../reconcile/json.ts';
import type { Verdict } from '../../reconcile/status.ts';

export interface Plan<R, P, W> {
  readonly steps: readonly Step<R, P, W>[];
  /** What the next plan will have, once these steps are seen to have worked. Only a preview shows them, and no run takes them. */
  readonly upcoming?: readonly Step<R, P, W>[];
  /** How things stand once the steps are taken. Undefined if the key then has nothing left to do. */
  readonly verdict: Verdict | undefined;
  /** When the clock alone calls for another plan. */
  readonly dueAt?: number;
  /** From when it has access to end that no step shows: at a later time, or now, where the server cannot be read. */
  readonly endsAccessAt?: number;
  /** What other documents than the key's own ask of it, and will not get. */
  readonly unmet?: readonly {
    readonly document: string;
    readonly reason: string;
    readonly message: string;
  }[];
}

/** Steps are taken in order, up to the first that fails. */
export interface Step<R, P, W> {
  /** Whose record it is about. */
  readonly subject: R;
  /** Stored before the write, so that a crash cannot lose it: a whole new record, or a change to the one that there is. */
  readonly record?: R;
  readonly intent?: P;
  readonly write?: W;
  /** Put in the record after the write. `drop` removes the record. */
  readonly done?: P | 'drop';
  /** What to do instead of going on, if the server refuses the write. */
  readonly ifRefused?: readonly Step<R, P, W>[];
  /** It ends access, so it is tried even if an earlier step has failed. */
  readonly urgent?: boolean;
  /** The id of the assignment that it is taken for. Those who read the owner's status and history are not told of it. */
  readonly source?: string;
  /** Its failure holds back no later step. */
  readonly isApart?: boolean;
  /** It is taken only once the server has been seen to keep all the writes before it. */
  readonly waits?: boolean;
  /** For a step whose point is not its write. */
  readonly note?: { readonly reason: string; readonly message: string; readonly history?: readonly string[] };
}

/** A write that the server, or the vault, has accepted in this run. */
export interface Sent<R, P, W> {
  readonly subject: R;
  readonly write: W;
  /** What the reply added to the record. */
  readonly learnt?: P;
}

/** Keycloak accepts some things that it does not keep. Once could be somebody else's edit; twice is not. */
export function isNotKept<W>(sent: readonly { readonly write: W }[], write: W | undefined): boolean {
  return sent.filter((each) => sameJson(each.write, write)).length >= 2;
}

export const byIdsync = (reason: string): Origin => ({ actor: 'idsync', reason });

export const DRIFTED = byIdsync('it had drifted from what was asked for');
export const UNKNOWN: Origin = { actor: 'unknown', reason: 'the document was written straight to Cosmos' };
