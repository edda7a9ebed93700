// One run on one KeycloakWorkload: read the facts, plan, apply, and read again until there is nothing left to do.
import * as z from 'zod';
import type { Happening, Origin } from '../../contract/history.ts';
import { nameInId } from '../../reconcile/names.ts';
import { withFinalizer } from '../../reconcile/resource.ts';
import type { Outcome } from '../../reconcile/schedule.ts';
import type { Verdict } from '../../reconcile/status.ts';
import type { Key } from '../../reconcile/wakes.ts';
import { outcomeOf } from '../../runtime/controller.ts';
import { draftOf, newNonce, timeNow } from '../../runtime/history.ts';
import { originOf } from '../../runtime/origin.ts';
import type { Run, Runtime } from '../../runtime/pass.ts';
import { report } from '../../runtime/report.ts';
import { specHash } from '../../runtime/resources.ts';
import { release } from '../../runtime/scoped-client.ts';
import { save, type Document } from '../../runtime/store.ts';
import { WORKLOAD } from '../kinds.ts';
import { RefusedError } from '../ports.ts';
import type { KeycloakOptions, Servers } from '../server/servers.ts';
import { alsoFailing, failed, verdictOnError } from '../reasons.ts';
import { byIdsync, DRIFTED, UNKNOWN } from '../account/plan/origins.ts';
import { beginRun } from '../server/context.ts';
import { readFacts, type Facts, type Place } from './facts.ts';
import { clientIdOf, describeWrite, planWorkload, recordsIn, type Step, type Write } from './plan.ts';
import { replaceClients } from './record.ts';
import { endsAccess, URGENT } from './urgency.ts';

/** A move takes the most: create, fill in, retire, and a read that finds nothing to do. */
const MAX_ROUNDS = 6;

const memoSchema = z
  .object({
    /** The spec that was last complete, and the principal that it had at the last run. For the history. */
    settled: z.object({ spec: z.string(), principalId: z.string().optional() }).optional(),
    unanswered: z.array(z.tuple([z.string(), z.string()])).optional(),
  })
  .catch({});

type Settled = z.infer<typeof memoSchema>['settled'];

export async function reconcileWorkload(
  options: KeycloakOptions,
  servers: Servers,
  key: Key,
  run: Run<'services'>,
): Promise<Outcome> {
  const { runtime } = options;
  const { holdLease } = run;
  let { document, context } = await beginRun(options, servers, key, run);
  const { settled, unanswered: pending } = memoSchema.parse(run.memo);
  const unanswered = new Map(pending);
  /** When a retired client is next to be deleted. */
  let dueAt = Infinity;

  async function settle(): Promise<Verdict | undefined> {
    for (let round = 1; ; round++) {
      const facts = await readFacts(context, key.name, document);
      const { steps, verdict } = planWorkload(facts);
      run.endsAccessFrom(endsAccess(facts, steps) ? facts.now : Infinity);
      const records = recordsIn(facts);
      // Only one that may have a client is kept from going at once.
      if (document && records.length + steps.length > 0)
        document = await save(run.store, document, withFinalizer(document));
      if (steps.length === 0) {
        const times = records
          .flatMap(({ record }) => record.keptUntil ?? [])
          .filter((time) => time > facts.now);
        dueAt = Math.min(...times);
        if (times.length > 0) run.dueBy(dueAt);
        const spec = verdict?.phase === 'complete' && document ? specHash(document) : settled?.spec;
        run.keep({ settled: spec && { spec, principalId: principalIn(facts) } });
        return verdict;
      }
      if (round === MAX_ROUNDS) return notKept(steps);

      await run.confirmInputs();
      const origin = originFor(facts, document, settled);
      const job = { runtime, namespace: key.partition, origin, holdLease, unanswered };
      const failure = await apply(job, facts, steps);
      run.keep({ settled, unanswered: [...unanswered] });
      if (failure) return alsoFailing(verdict, failure);
    }
  }

  const verdict = await settle();
  if (verdict === undefined) {
    await holdLease();
    if (document) await release(run.store, document);
    return { type: dueAt === Infinity ? 'gone' : 'rest' };
  }
  await report(run, document, verdict, [], runtime.clock.now());
  // The audit finds drift, and the feed a change of its identity.
  return verdict.phase === 'complete' ? { type: 'rest' } : outcomeOf(verdict);
}

function principalIn({ identity }: Facts): string | undefined {
  return identity?.type === 'exists' ? identity.principalId : undefined;
}

function originFor(facts: Facts, document: Document | undefined, settled: Settled): Origin {
  const purgedBy = recordsIn(facts).find(({ record }) => record.purgedBy)?.record.purgedBy;
  if (purgedBy) return purgedBy;
  if (document === undefined) return byIdsync('no document declares the workload');
  if (facts.workload.type === 'deleting' || settled?.spec !== specHash(document))
    return originOf(document) ?? UNKNOWN;
  const principalId = principalIn(facts);
  if (principalId !== settled.principalId)
    return byIdsync(principalId ? 'its identity has a new principal id' : 'its identity is gone');
  const isOver = recordsIn(facts).some(({ record }) => (record.keptUntil ?? Infinity) <= facts.now);
  return isOver ? byIdsync('the workload has moved, and the client was kept long enough') : DRIFTED;
}

function notKept(steps: readonly Step[]): Verdict {
  const lines = steps.flatMap((step) => (step.type === 'record' ? [] : describeWrite(step)));
  return failed({
    reason: 'NotKept',
    message: `Keycloak accepts this, and does not keep it: ${lines.join('; ')}`,
  });
}

interface Job {
  readonly runtime: Runtime;
  readonly namespace: string;
  readonly origin: Origin;
  holdLease(this: void): Promise<void>;
  /** The history's records of the writes that got no answer, by what they were. A retry uses the same one again. */
  readonly unanswered: Map<string, string>;
}

/** Returns the first failure, if there is one. It stops early where the rest depends on new facts. */
async function apply(job: Job, facts: Facts, steps: readonly Step[]): Promise<Verdict | undefined> {
  let failure: Verdict | undefined;
  let isStopped = false;
  for (const step of steps) {
    if (isStopped && !URGENT.includes(step.type)) continue;
    try {
      await job.holdLease();
      if (step.type === 'record')
        await replaceClients(job.runtime.stores.state, job.namespace, step.records, step.next);
      else await onRecord(job, facts, step, () => send(step, facts.workload.mark));
    } catch (error) {
      failure ??= verdictOnError(error);
      // A role that cannot be given must not keep the client from following its identity.
      isStopped ||= step.type !== 'grant';
    }
    // The steps after these are for a service account that has no id yet.
    if ((step.type === 'create' || step.type === 'reset') && step.place.account === undefined) break;
  }
  return failure;
}

function send(write: Write & { place: Place }, mark: string): Promise<void> {
  const { realm, client, account, newId } = write.place;
  const { api } = realm;
  const [id, userId] = [client?.id ?? newId, account?.id ?? ''];
  switch (write.type) {
    case 'create':
      return api.createClient(id, write.clientId, mark);
    case 'rename':
      return api.renameClient(id, write.clientId);
    case 'reset':
      return api.resetClient(id, mark);
    case 'trust':
      return api.setTrust(id, write.trust);
    case 'disable':
      return api.setTrust(id, undefined);
    case 'delete':
      return api.removeClient(id);
    case 'enableAccount':
      return api.setEnabled(userId, true);
    case 'grant':
    case 'revoke':
      return api[write.type](userId, write.grants);
  }
}

/** The history has the write as `perhaps` before it is sent, so that no crash loses it. */
async function onRecord(
  { runtime, namespace, origin, unanswered }: Job,
  facts: Facts,
  write: Write & { place: Place },
  sendIt: () => Promise<void>,
): Promise<void> {
  const { state } = runtime.stores;
  const { place } = write;
  const entry = facts.workload.id;
  const lines = describeWrite(write);
  const topic = JSON.stringify([place.realm.key, lines]);
  const nonce = unanswered.get(topic) ?? newNonce(runtime, entry, topic);
  const about = {
    time: timeNow(runtime),
    type: 'change',
    namespace,
    document: { kind: WORKLOAD.kind, name: nameInId(entry) },
    client: { keycloak: place.keycloak, realm: place.realm.name, clientId: clientIdOf(place, facts) },
    ...origin,
  } as const;
  const draft = (told: Pick<Happening, 'what' | 'perhaps'>): ReturnType<typeof draftOf> =>
    draftOf(namespace, { nonce, entry, environment: place.environment, happening: { ...about, ...told } });

  const doubt = draft({ what: [], perhaps: lines });
  const earlier = unanswered.has(topic) ? await state.read(namespace, doubt.id) : undefined;
  const filed: Document = earlier ?? (await state.create(doubt));
  unanswered.set(topic, nonce);
  try {
    await sendIt();
  } catch (error) {
    if (error instanceof RefusedError && earlier === undefined) await state.remove(filed);
    throw error;
  }
  unanswered.delete(topic);
  await save(state, filed, draft({ what: lines }));
}
