// The steps that the planner gives for entries, as `idsync plan` and `idsync diff` show them. It writes nothing.
import pMap from 'p-map';
import { EFFECTS, type Diff, type Effect } from '../../contract/batches.ts';
import { nameInId } from '../../reconcile/names.ts';
import type { Verdict } from '../../reconcile/status.ts';
import { USER } from '../kinds.ts';
import { sameUser } from '../names.ts';
import { isFor } from '../reasons.ts';
import type { Context } from '../server/context.ts';
import { readDocuments, type Documents } from './documents.ts';
import { nobodyAt } from './entry.ts';
import type { Facts, Found } from './facts.ts';
import { readFacts } from './observe.ts';
import { LEFT } from './plan/leaving.ts';
import { asOwner, documentOf } from './plan/ownership.ts';
import { planUser } from './plan/plan.ts';
import { brokenFields, repairsOf } from './plan/profile.ts';
import {
  describeRepair,
  describeWrite,
  isToServer,
  recordAfter,
  type Plan,
  type Step,
} from './plan/steps.ts';
import type { UserRecord } from './record.ts';
import { keyOf } from './records.ts';

export type Change = Diff['changes'][number] & {
  readonly keycloak: string;
  /** False if it leaves the account as it is, and is only about its secret or its record. */
  touches: boolean;
};

type Problem = Diff['problems'][number] & { readonly realm: string; readonly reason?: string };

export interface Forecast {
  readonly changes: Change[];
  readonly problems: Problem[];
}

type Planned = Plan & { readonly documents: Documents; readonly facts: Facts };

async function planOf(
  context: Context,
  documents: Documents,
  deleted?: ReadonlySet<string>,
): Promise<Planned> {
  // The empty refusal has the realm's rules read, by which Keycloak's own is foreseen.
  const read = await readFacts(context, documents, { forced: false, sent: [], refusals: [[]], deleted });
  const seen = accountIn(read);
  const facts = { ...read, refusals: seen?.rules ? [brokenFields(seen.account, seen.rules)] : [] };
  return { documents, facts, ...planUser(facts) };
}

function accountIn({ known, wanted }: Facts): Found | undefined {
  return known?.seen.type === 'found'
    ? known.seen
    : wanted?.type === 'reachable'
      ? wanted.namesake
      : undefined;
}

/** For an account as pruning would mark it. */
export async function forecastPruned(context: Context, record: UserRecord): Promise<Change[]> {
  const planned = await planOf(context, { entry: nobodyAt(keyOf(record)), records: [{ record }] });
  const isReleased = record.life.stage === 'released' || record.life.stage === 'stranger';
  const news = isReleased ? [{ user: record, note: LEFT }] : [];
  return changesIn({ ...planned, steps: [...planned.steps, ...news] }, ['undeclared']);
}

/** What one key would do. Of two that are ready to take one thing, only the first to run gets it. */
export interface Foreseen {
  readonly id: string;
  readonly about: Omit<Problem, 'message'>;
  readonly claims: readonly string[];
  readonly changes: readonly Change[];
  readonly verdict: Verdict | undefined;
}

/** `left` has the ids that were not begun by the deadline. */
export async function readUntil<T>(
  { options: { runtime } }: Context,
  ids: readonly string[],
  deadline: number,
  read: (id: string) => Promise<T>,
): Promise<{ all: T[]; left: string[] }> {
  const left: string[] = [];
  const one = async (id: string, index: number): Promise<T[]> =>
    index > 0 && runtime.clock.now() > deadline ? (left.push(id), []) : [await read(id)];
  return {
    all: (await pMap(ids, one, { concurrency: runtime.settings.maxConcurrentReconciles })).flat(),
    left,
  };
}

export function forecastOf(all: readonly Foreseen[], kind: string, claimable: string): Forecast {
  const result: Forecast = { changes: [], problems: [] };
  const claimed = new Map<string, string>();
  for (const { id, about, claims, changes, verdict } of all) {
    const rival = claims.map((each) => claimed.get(each)).find(Boolean);
    if (rival) {
      const message = `${kind} ${nameInId(rival)} already asks for this ${claimable}; of it and ${nameInId(id)}, the later to run will fail`;
      result.problems.push({ ...about, message });
      continue;
    }
    for (const each of claims) claimed.set(each, id);
    result.changes.push(...changes);
    if (verdict && verdict.phase !== 'complete')
      result.problems.push({ ...about, message: verdict.message, reason: verdict.reason });
  }
  return result;
}

export async function forecast(
  context: Context,
  ids: readonly string[],
  deadline = Infinity,
): Promise<Forecast & { left: string[] }> {
  const { all, left } = await readUntil(context, ids, deadline, async (id) =>
    planOf(
      context,
      await readDocuments(context, id, await context.stores.services.read(context.namespace, id)),
    ),
  );
  const foreseen = (await inTurn(context, all)).map((planned): Foreseen => {
    const { entry, known } = planned.facts;
    const isOwnerless = entry.type === 'nobody';
    const { keycloak, realm = '', username = '' } = isOwnerless ? (known?.record ?? {}) : entry.ceiling;
    const about = { realm, username, document: isOwnerless ? undefined : documentOf(asOwner(entry)) };
    const claims = newClaimsOf(planned).map((claim) => JSON.stringify([keycloak, realm, claim]));
    return { id: entry.id, about, claims, changes: changesIn(planned, []), verdict: planned.verdict };
  });
  return { ...forecastOf(foreseen, USER.kind, 'name or email'), left };
}

/** Plans again those keys that come after others: one whose account is taken, and one that waits for a name or an email. */
async function inTurn(context: Context, first: readonly Planned[]): Promise<Planned[]> {
  const taken = first.flatMap(({ steps }) => steps.filter(({ note }) => TAKING.includes(note?.reason ?? '')));
  const isTaken = ({ facts: { known, takes }, steps }: Planned): boolean =>
    known !== undefined &&
    !takes &&
    taken.some((step) => !steps.includes(step) && sameUser(step.user, known.record));
  const waits = ({ verdict }: Planned): boolean =>
    isFor(verdict, 'WaitingForName', 'NameReserved', 'EmailTaken', 'LinkTaken');

  const settled = first.filter((each) => !isTaken(each));
  const deleted = new Set(
    settled.flatMap(
      ({ steps, facts }) =>
        (steps.some(({ write }) => write?.type === 'delete') && accountIn(facts)?.account.id) || [],
    ),
  );
  function again({ documents }: Planned, steps: readonly Step[]): Promise<Planned> {
    const records = documents.records
      .filter(({ record }) => !steps.some(({ user, done }) => done === 'drop' && sameUser(user, record)))
      .map((each) => ({ ...each, record: recordAfter(each.record, steps) }));
    return planOf(context, { ...documents, records }, deleted);
  }
  const leaving = settled.filter(
    ({ facts }) => facts.wanted === undefined || facts.known?.record.life.id === undefined,
  );
  const freeing = leaving.flatMap(({ steps }) => (steps.some(({ record }) => record) ? [] : steps));
  const plans: Planned[] = [];
  for (const each of first) {
    if (isTaken(each)) plans.push(await again(each, taken));
    else if (!waits(each)) plans.push(each);
  }
  // Those that wait come last, since their steps follow the ones that free them.
  for (const each of settled.filter(waits)) {
    const own = isFor(each.verdict, 'WaitingForName') ? each.steps : [];
    const next = await again(each, [
      ...new Set([...freeing.filter((step) => !each.steps.includes(step)), ...own]),
    ]);
    plans.push({ ...next, steps: [...own, ...next.steps] });
  }
  return plans;
}

const TAKING = ['Moved', 'Restored', 'Adopted'];

/** The username, and the email, that the steps would be the first to give the entry. */
function newClaimsOf({ facts: { entry, known, takes, wanted }, steps }: Planned): string[] {
  if (entry.type !== 'declared' || wanted?.type !== 'reachable') return [];
  const hasName = known && !takes && sameUser(known.record, entry.spec);
  const takesName =
    !hasName && steps.some(({ record, intent }) => (record ?? intent)?.owner?.entry === entry.id);
  const emails = steps.flatMap(({ write }) => (write?.type === 'create' && write.profile.email) || []);
  return [...(takesName ? [entry.spec.username] : []), ...(wanted.info.duplicateEmails ? [] : emails)];
}

const EFFECT_OF: Partial<Record<string, Effect>> = {
  create: 'create',
  delete: 'delete',
  disable: 'lock out',
  spoilPassword: 'lock out',
  Retired: 'retire',
  Retained: 'release',
  Released: 'release',
  Restored: 'restore',
  Adopted: 'adopt',
};
const IRREVERSIBLE = ['delete', 'setPassword', 'removePassword', 'spoilPassword'];

/** One change for each account, with its steps. */
function changesIn({ steps, facts }: Planned, why: readonly string[]): Change[] {
  const changes: Change[] = [];
  for (const { user, write, note } of steps) {
    const details = [...(note ? [note.message] : []), ...(write ? describeWrite(write) : [])];
    const seen =
      note?.reason === 'Adopted' && !steps.some((step) => step.write?.type === 'disable') && accountIn(facts);
    for (const repair of seen && seen.rules ? repairsOf(seen.account, seen.rules, facts.refusals) : [])
      details.push(`to disable them, idsync will ${describeRepair(repair)}`);
    if (details.length === 0) continue;
    const { keycloak, realm, username } = user;
    let change = changes.at(-1);
    // A key has one account at a time, whatever its name.
    const isAnother = write?.type === 'create' || note?.reason === 'Adopted';
    if (change === undefined || (isAnother && (change.effect === 'delete' || !sameUser(change, user)))) {
      change = {
        effect: 'update',
        irreversible: false,
        keycloak,
        realm,
        username,
        details: [...why],
        touches: false,
      };
      changes.push(change);
    }
    const effects = [change.effect, EFFECT_OF[write?.type ?? ''], EFFECT_OF[note?.reason ?? '']];
    // An account that is made disabled is still made.
    if (change.effect !== 'create')
      change.effect = EFFECTS.find((each) => effects.includes(each)) ?? 'update';
    change.irreversible ||= change.effect !== 'create' && IRREVERSIBLE.includes(write?.type ?? '');
    change.touches ||= write ? isToServer(write) : note?.reason === 'Adopted' || note?.reason === 'Retired';
    change.details.push(...details);
  }
  return changes;
}
