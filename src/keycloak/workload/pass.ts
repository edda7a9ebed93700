// One run on one KeycloakWorkload: read the facts, plan, apply, and read again until there is nothing left to do.
import * as z from 'zod';
import type { Origin } from '../../contract/history.ts';
import { withFinalizer } from '../../reconcile/resource.ts';
import type { Outcome } from '../../reconcile/schedule.ts';
import type { Verdict } from '../../reconcile/status.ts';
import type { Key } from '../../reconcile/wakes.ts';
import { outcomeOf } from '../../runtime/controller.ts';
import { originOf } from '../../runtime/origin.ts';
import type { Run } from '../../runtime/pass.ts';
import { report } from '../../runtime/report.ts';
import { specHash } from '../../runtime/resources.ts';
import { release } from '../../runtime/scoped-client.ts';
import { save, type Document } from '../../runtime/store.ts';
import type { KeycloakOptions, Servers } from '../realm/server.ts';
import { byIdsync, DRIFTED, UNKNOWN } from '../user/plan/origins.ts';
import { alsoFailing, failed } from '../user/plan/verdicts.ts';
import { beginRun } from '../user/reach.ts';
import { apply } from './apply.ts';
import { readFacts, type Facts } from './facts.ts';
import { describeWrite, planWorkload, recordsIn, type Step } from './plan.ts';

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
  let { document, reach } = await beginRun(options, servers, key, run);
  const { settled, unanswered: pending } = memoSchema.parse(run.memo);
  const unanswered = new Map(pending);
  /** When a retired client is next to be deleted. */
  let dueAt = Infinity;

  async function settle(): Promise<Verdict | undefined> {
    for (let round = 1; ; round++) {
      const facts = await readFacts(reach, key.name, document);
      const { steps, verdict } = planWorkload(facts);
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
