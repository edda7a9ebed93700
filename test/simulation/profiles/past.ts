// What has happened in a run, as far as the rules of profiles care: each state of the documents, and each assignment's life.
import { canonical } from '../../../src/reconcile/json.ts';
import { verdictOf } from '../../../src/runtime/resources.ts';
import { ONE_RUN, SKEW } from '../past.ts';
import { ASSIGNMENT, isGarbled, readDocuments, timeOf, type Documents } from './documents.ts';

/** One Assignment document, from when it is made until it is gone. */
export interface Life {
  name: string;
  bornAt: number;
  /** The latest version, or the last. */
  document: any;
  /** Every valid spec that it has had. */
  specs: any[];
  /** Those that idsync has reported on. */
  reported: Set<string>;
  /** The principals who wrote those. */
  authors: Set<string>;
  approvals: { at: number; spec: any; gave: string[] }[];
  /** The names that its status may give as approvedBy. */
  approvers: string[];
  /** The accounts that it may be bound to: those that have had its username, until a status names one. */
  accounts: Set<any>;
  isBound?: boolean;
  /** It has had a status. */
  isSeen?: boolean;
  /** When a status first said that it had begun. */
  begunBy?: number;
  /** An end that a status has stated, and that nothing since may have moved. */
  promised?: { at: number; end: number };
  /** When it last got a new spec or an approval. */
  movedAt: number;
  deletedAt?: number;
  deniedAt?: number;
  /** When idsync showed that it knew of the end. */
  endedAt?: number;
  /** When its person was surely taken for a leaver. */
  leftAt?: number;
  /** The rules allow that it has ended early, or has lost its approval. */
  isInDoubt?: boolean;
  /** The specs that gave access under this name before, and all that there were. */
  spent: Set<string>;
  earlier: Set<string>;
  gave: Set<string>;
}

export const isOver = (state) => ['ended', 'denied'].includes(state);
const told = ({ status = {} }: any = {}) =>
  canonical([status.state, status.expiresAt, status.approvedBy, status.gives, status.account]);

export function watchPast(world) {
  const { clock, stores, keycloak, stalls } = world;
  const states: Documents[] = [];
  const lives: Life[] = [];
  const remember = () => states.push(readDocuments(stores.services.all(), clock.now()));
  const accounts = (): any[] => [...keycloak.realms.get('shop').values()];
  const lifeNamed = (name) => lives.findLast((life) => life.name === name);

  function ago(ms) {
    let from = clock.now() - ms;
    for (const stall of stalls.toSorted((a, b) => b.to - a.to))
      if (stall.to >= from && stall.to <= clock.now()) from = Math.min(from, stall.from - ms);
    return from;
  }

  const past = {
    states,
    lives,
    accounts,
    lifeNamed,
    /** When all was last at rest. No run still acts on what was so before. */
    restedAt: 0,
    isRestoring: false,
    /** Each hears of a status that idsync is writing, before it is believed. */
    judges: [] as ((life: Life, status: any) => void)[],
    now: () => states.at(-1)!,
    since: (time) =>
      states.slice(
        Math.max(
          0,
          states.findLastIndex(({ from }) => from < time),
        ),
      ),
    /** `ms` ago, or before a stall that has ended since. */
    ago,
    isLate: () => ago(ONE_RUN) < clock.now() - ONE_RUN,
    /** The name of the document that declares the account. An account of `ann` is called ann or ann-NUMBER. */
    personOf: (account): string | undefined =>
      account.byIdsync ? account.username.split('-')[0] : undefined,

    isUntouched: (life: Life) => editedAt.get(life)! < past.restedAt,

    /** Call it whenever an account may have come by a name, or lost one. */
    noteNames() {
      for (const life of lives.filter(({ isBound, deletedAt }) => !isBound && !deletedAt))
        for (const account of accounts())
          if (account.username === life.specs[0].username) life.accounts.add(account);
    },
    /** Those that were bound to the account before `began` end with it. */
    noteLeaver(account, began: number) {
      for (const life of lives.filter((each) => each.accounts.has(account)))
        if (boundAt.get(life)! < began - SKEW) life.leftAt ??= clock.now();
    },
    /** Call it once `services` has been put back to `backup`. */
    noteServicesRestored(backup) {
      const [before, kept] = [lives.slice(), new Set<Life>()];
      for (const { id, kind, metadata, _rid } of backup) {
        if (kind !== ASSIGNMENT) continue;
        const document = stores.services.get('default', id);
        const index = lives.findIndex((each) => rids.get(each)!.includes(_rid));
        const life = lives[index];
        // Once idsync is done with it, it is like a file that is applied again.
        const isReplaced = lives.slice(index + 1).some(({ name, isSeen }) => name === life.name && isSeen);
        if (!isReplaced && !(life.endedAt && life.deletedAt)) {
          kept.add(life);
          lives.push(...lives.splice(index, 1));
          life.deletedAt = metadata.deletionTimestamp ? life.deletedAt : undefined;
          onEdit(life, document);
        } else
          Object.assign(onBirth(document, isGarbled(document.spec) ? life.specs.slice(-1) : []), {
            isInDoubt: true,
            bornAt: past.restedAt,
            // idsync may still take it for the same one.
            approvers: life.approvers,
            accounts: new Set([...life.accounts, ...lives.at(-1)!.accounts]),
          });
      }
      for (const life of before) if (!kept.has(life)) life.deletedAt ??= clock.now();
      doubtRecent();
      remember();
    },
    /** What only `state` knew is lost. */
    noteStateRestored() {
      for (const life of lives) for (const specs of [life.reported, life.authors, life.gave]) specs.clear();
      for (const life of lives.filter(({ bornAt }) => bornAt >= past.restedAt)) life.spent.clear();
      // Unless a status had told of it.
      for (const life of lives.filter(({ endedAt }) => !endedAt)) {
        if (life.deniedAt) Object.assign(life, { deniedAt: undefined, isInDoubt: true });
        if (life.approvals.some(({ at }) => at >= past.restedAt)) life.isInDoubt = true;
      }
      doubtRecent();
    },
  };
  const boundAt = new Map<Life, number>();
  const editedAt = new Map<Life, number>();
  const rids = new Map<Life, string[]>();
  function doubtRecent() {
    for (const life of lives) if (editedAt.get(life)! >= past.restedAt) life.isInDoubt = true;
  }

  function onBirth(document, specs: any[] = []): Life {
    const { name } = document.metadata;
    const before = lives.filter((each) => each.name === name);
    const life: Life = {
      name,
      bornAt: clock.now(),
      movedAt: 0,
      document,
      specs,
      reported: new Set(),
      authors: new Set(),
      approvals: [],
      approvers: [],
      accounts: new Set(),
      gave: new Set(),
      spent: new Set(before.flatMap(({ gave }) => [...gave])),
      earlier: new Set(before.flatMap(({ specs }) => specs.map(canonical))),
    };
    lives.push(life);
    onEdit(life, document);
    past.noteNames();
    return life;
  }

  function onEdit(life: Life, document) {
    const { spec, metadata, _rid } = document;
    const last = life.specs.at(-1);
    life.document = document;
    rids.set(life, [...(rids.get(life) ?? []), _rid]);
    if (metadata.deletionTimestamp) life.deletedAt ??= clock.now();
    if (isGarbled(spec)) editedAt.set(life, clock.now());
    if (isGarbled(spec) || canonical(spec) === canonical(last)) return;
    life.specs.push(spec);
    editedAt.set(life, clock.now());
    if (life.reported.has(canonical(spec))) return;
    Object.assign(life, { promised: undefined, movedAt: clock.now() });
    if (last && last.profile !== spec.profile) life.begunBy = undefined;
  }

  function onStatus(life: Life, { spec, status, metadata }) {
    world.trace?.(`STATUS ${life.name} ${status.state}, ${status.phase}: ${status.message}`);
    for (const judge of past.judges) judge(life, status);
    const account = [...life.accounts].find(({ id }) => id === status.account?.id);
    if (account && !life.isBound) {
      Object.assign(life, { accounts: new Set([account]), isBound: true });
      boundAt.set(life, clock.now());
    }
    if (isOver(status.state)) life.endedAt ??= clock.now();
    if (status.state === 'active') life.begunBy ??= clock.now();
    if (status.phase !== 'complete') return;
    if (metadata.requested?.principal) life.authors.add(metadata.requested.principal);
    if (status.state !== 'active' || status.awaitsApproval) return;
    life.reported.add(canonical(spec));
    life.gave.add(canonical(spec));
    // A run that began before an approval still tells of the end as it was.
    if (life.movedAt < ago(ONE_RUN) || life.approvals.length === 0)
      life.promised ??= { at: clock.now(), end: Infinity };
    const end = timeOf(status.expiresAt, Infinity);
    if (life.promised && end < life.promised.end) life.promised = { at: clock.now(), end };
  }

  const said = (document) => document && canonical([document.spec, document.metadata.deletionTimestamp]);
  remember();
  stores.services.listeners.push((before, after) => {
    const { kind, metadata } = after ?? before;
    if (past.isRestoring) return;
    if (kind !== ASSIGNMENT && said(before) !== said(after)) remember();
    if (kind !== ASSIGNMENT) return;
    if (!before) return void onBirth(after);
    const life = lifeNamed(metadata.name)!;
    if (!after) {
      life.deletedAt ??= clock.now();
      editedAt.set(life, clock.now());
      if (!world.byIdsync) return;
      for (const judge of past.judges) judge(life, { state: 'ended', phase: 'complete' });
      life.endedAt ??= clock.now();
    } else if (!world.byIdsync) onEdit(life, after);
    else {
      life.document = after;
      // Some writes only carry along what was there, be it forged or restored.
      const isDone = (document) => verdictOf(document)?.phase === 'complete';
      const isNews = told(before) !== told(after) || (isDone(after) && !isDone(before));
      life.isSeen ||= verdictOf(after) !== undefined;
      if (isNews && after.status?.state) onStatus(life, after);
    }
  });
  return past;
}

export type Past = ReturnType<typeof watchPast>;
