// An assignment's key. It finds the account, keeps the term, and tells how things stand. It writes nothing to Keycloak:
// the account's own key gives and takes back, and each of the two has the other run when it has news.
import { RetryableError } from '../../reconcile/errors.ts';
import { at } from '../../reconcile/json.ts';
import { nameInId } from '../../reconcile/names.ts';
import { withFinalizer } from '../../reconcile/resource.ts';
import type { Outcome } from '../../reconcile/schedule.ts';
import { patience } from '../../reconcile/time.ts';
import type { Key } from '../../reconcile/wakes.ts';
import { outcomeOf } from '../../runtime/controller.ts';
import { digest } from '../../runtime/digest.ts';
import { file, timeNow } from '../../runtime/history.ts';
import type { Run } from '../../runtime/pass.ts';
import { readSchedule } from '../../runtime/records.ts';
import { report } from '../../runtime/report.ts';
import { release } from '../../runtime/scoped-client.ts';
import { save, type Document } from '../../runtime/store.ts';
import { keyOf, type StoredRecord } from '../account/records.ts';
import { byIdsync } from '../engine/plan.ts';
import { KEYCLOAK } from '../kinds.ts';
import { verdictOnError } from '../reasons.ts';
import { beginRun, type Context } from '../server/context.ts';
import type { KeycloakOptions, Servers } from '../server/servers.ts';
import { bind, boundAccount, rebind, type Binding } from './binding.ts';
import { assignmentId, parseAssignment, saveAssignment, type AssignmentRecord } from './record.ts';
import { readOffer, requestIn, type Request } from './request.ts';
import { ASSIGNMENT } from './spec.ts';
import { statusOf, type Settled } from './status.ts';
import { advance, describeEnd, ended, isAbout, isRestored, newRecord, spentBy, standingOf } from './term.ts';

/** At its start and its end the account's key goes first, and then wakes this one. This is for if it does not. */
const FALLBACK = 60_000;

export async function reconcileAssignment(
  options: KeycloakOptions,
  servers: Servers,
  key: Key,
  run: Run<'services'>,
): Promise<Outcome> {
  const { clock, stores } = options.runtime;
  const { document: read, context } = await beginRun(options, servers, key, run);
  const document = read && (await save(run.store, read, withFinalizer(read)));
  const settled = await settle(context, key.name, document);
  if (settled === undefined) return { type: 'gone' };
  const { record, stored, account, request } = settled;
  const { verdict, isDone, until } = statusOf(key.name, settled);

  if (isDone && (request === undefined || request.isDeleting)) {
    if (spentBy(record).length === 0) await stores.state.remove(stored);
    else
      await saveAssignment(stores.state, { id: key.name, partitionKey: key.partition }, stored, {
        ...record,
        isGone: true,
      });
    if (document) await release(run.store, document);
    return { type: 'gone' };
  }

  if (until !== undefined) run.dueBy(until + (account ? FALLBACK : 0));
  const trouble = account && !isDone ? await troubleOf(context, account) : undefined;
  // No document changes when somebody makes a missing role, so a failure has the account looked at again.
  if (account && (!isDone || account.holdings?.[key.name]?.outcome?.fault))
    await run.enqueue({ ...key, name: keyOf(account) }, { urgent: record.end !== undefined });
  const message = trouble ? `${verdict.message}; ${trouble}` : verdict.message;
  await report(run, document, { ...verdict, message }, [], clock.now());
  if (verdict.phase === 'complete') return { type: 'rest' };
  const since = document ? document._ts * 1000 : (record.end?.at ?? 0);
  const isPolling = verdict.phase === 'in-progress' && (verdict.after ?? 1000) === 1000;
  return outcomeOf(isPolling ? { ...verdict, after: patience(since, clock.now()) } : verdict);
}

/** What keeps the account's key from its work. Its own messages may tell of the person's other access. */
async function troubleOf(context: Context, account: StoredRecord): Promise<string | undefined> {
  const key = { partition: context.namespace, name: keyOf(account) };
  const { state, failedCall } = (await readSchedule(context.stores.state, KEYCLOAK.kind, key)) ?? {};
  if (state === 'failing')
    return failedCall ? `${failedCall.service} is failing` : 'the work on their account is failing';
  const isSuspended = at(await context.keycloak(account.keycloak), 'spec', 'suspend') === true;
  return isSuspended ? `Keycloak ${account.keycloak} is suspended` : undefined;
}

/** Brings the record up to date, and binds the account. It writes only to `state`, so a diff can rehearse it. */
export async function settle(
  context: Context,
  id: string,
  document: Document | undefined,
): Promise<Settled | undefined> {
  const { stores, namespace, options } = context;
  const request = document && requestIn(document);
  let stored = await stores.state.read(namespace, assignmentId(id));
  const earlier = parseAssignment(stored);
  const offered = await readOffer(context, request);
  const { offer } = offered;
  const now = options.runtime.clock.now();
  const facts = { request, offer, now };

  async function store(next: AssignmentRecord): Promise<{ record: AssignmentRecord; stored: Document }> {
    if (next.end && !parseAssignment(stored)?.end) await fileEnd(context, id, request, next);
    const saved = await saveAssignment(stores.state, { id, partitionKey: namespace }, stored, next);
    stored = saved.stored;
    return saved;
  }

  let before = earlier ?? (request && newRecord(request, undefined, now));
  if (before === undefined) return undefined;
  let account = await boundAccount(context, id, before);
  // A new document of this name waits until the last one's account has let go.
  if (!isAbout(before, request) && document && request && !account) {
    const { record: last } = await store(advance(before, facts));
    before = (await store(newRecord(request, last, now))).record;
  }

  let record = advance(before, facts);
  const isOurs = isAbout(record, request);
  const { told, spec } = isOurs ? request : {};
  const user = offer && spec && { keycloak: offer.keycloak, realm: offer.realm, username: spec.username };
  const isLost =
    isOurs && isRestored(before, request) && (told?.record.isHeld ?? !record.end) && told?.account;
  const maySeek = user && !record.account && !record.end && !standingOf(record, facts).fault;
  const seeking = isLost
    ? rebind(context, id, before, { ...told, account: isLost }, offer)
    : maySeek && bind(context, id, user, record.environment, offer);
  const binding = seeking
    ? await seeking.catch((error: unknown): Binding => ({ type: 'waits', verdict: verdictOnError(error) }))
    : undefined;
  if (binding?.type === 'waits' && isLost) throw new RetryableError(binding.verdict.message);
  if (binding?.type === 'bound') {
    account = binding.account;
    const { keycloak, realm, username, holdings } = account;
    const found = {
      keycloak,
      realm,
      username: isLost ? username : (spec?.username ?? username),
      id: holdings?.[id]?.boundAs ?? '',
    };
    record = advance({ ...record, account: record.account ?? found }, facts);
  }

  const holding = account?.holdings?.[id];
  if (binding?.type === 'left' || holding?.hasLeft || (record.account && !account))
    record = ended(record, 'left', now);
  const saved = await store(holding?.held ? { ...record, wasGiven: true } : record);
  return {
    ...saved,
    ...offered,
    request,
    now,
    account,
    obstacle: binding?.type === 'waits' ? binding.verdict : undefined,
  };
}

/** An end may change nothing in Keycloak, so the account's history is not enough. Filing it twice leaves one. */
async function fileEnd(
  { stores, namespace, options }: Context,
  id: string,
  request: Request | undefined,
  { end, account, environment, bornAt }: AssignmentRecord,
): Promise<void> {
  if (end === undefined) return;
  const document = { kind: ASSIGNMENT.kind, name: nameInId(id) };
  const origin = end.by ?? byIdsync(describeEnd(end));
  const time = timeNow(options.runtime);
  const happening = {
    time,
    type: 'change' as const,
    namespace,
    document,
    account,
    ...origin,
    what: ['end the assignment'],
  };
  const slice = request?.spec?.slice;
  await file(stores.state, namespace, {
    nonce: digest(id, bornAt),
    entry: id,
    environment,
    slice,
    happening,
  });
}
