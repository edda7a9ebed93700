import { classify } from '../reconcile/errors.ts';
import { nextStep, type Birth } from '../reconcile/lifecycle.ts';
import { nameInId } from '../reconcile/names.ts';
import { deletingSince, environmentOf, withFinalizer } from '../reconcile/resource.ts';
import type { Outcome } from '../reconcile/schedule.ts';
import { blocked, RETRYING, type ResourceEvent, type Verdict } from '../reconcile/status.ts';
import { counted } from '../reconcile/text.ts';
import { patience } from '../reconcile/time.ts';
import type { Key } from '../reconcile/wakes.ts';
import type { Handler, Remains, RunContext } from './handler.ts';
import { childrenOf, JanitorClient } from './janitor-client.ts';
import { memoOf, type Memo } from './memo.ts';
import type { Clock, Pass, Run, Runtime } from './pass.ts';
import { report } from './report.ts';
import { parseResource } from './resources.ts';
import { release } from './scoped-client.ts';
import { save, type Document } from './store.ts';
import { watchOf } from './watch.ts';

/** The pass that runs a handler, with the same lifecycle for every kind. */
export function controller<Spec>(
  handler: Handler<Spec, RunContext>,
  { stores, clock }: Runtime,
): Pass<'services'> {
  return {
    name: handler.kind,
    ...watchOf(handler, stores),
    reconcile: (key, run) => new Reconciliation(handler, key, run, clock).run(),
  };
}

/** One run on one resource. */
class Reconciliation<Spec> {
  readonly #handler: Handler<Spec, RunContext>;
  readonly #key: Key;
  readonly #run: Run<'services'>;
  readonly #clock: Clock;
  readonly #events: ResourceEvent[] = [];
  #document: Document | undefined;

  constructor(handler: Handler<Spec, RunContext>, key: Key, run: Run<'services'>, clock: Clock) {
    this.#handler = handler;
    this.#key = key;
    this.#run = run;
    this.#clock = clock;
  }

  async run(): Promise<Outcome> {
    this.#document = await this.#run.store.read(this.#key.partition, this.#key.name);
    let result: Verdict | undefined;
    try {
      result = await this.#act();
    } catch (error) {
      const failure = classify(error);
      await this.#report(failure.type === 'conflict' ? undefined : verdictOn(failure));
      throw error;
    }
    if (result === undefined) return { type: 'gone' };
    await this.#report(result);
    return outcomeOf(result);
  }

  /** Returns nothing when the resource is no longer ours to look after. */
  async #act(): Promise<Verdict | undefined> {
    const document = this.#document;
    const { birth } = this.#memo;
    const step = nextStep(
      document,
      birth,
      document === undefined || (this.#handler.accepts?.(document) ?? true),
    );
    switch (step.type) {
      case 'block':
        return this.#block(step.message);
      case 'collect':
        return this.#undo(birth?.environment ?? (await this.#environmentOfOrphans()), undefined);
      case 'succeed': {
        const unfinished = await this.#undo(birth?.environment ?? '', undefined);
        if (unfinished) return unfinished;
        await this.#run.remember({});
        return this.#act();
      }
      case 'finalize':
      case 'leave': {
        const environment = birth?.environment ?? environmentOf(document) ?? '';
        const unfinished = step.type === 'finalize' ? await this.#undo(environment, document) : undefined;
        if (unfinished === undefined && document) await release(this.#run.store, document);
        return unfinished;
      }
      case 'apply':
        return (
          document && this.#apply(document, { environment: step.environment, incarnation: document._rid })
        );
    }
  }

  async #apply(document: Document, birth: Birth): Promise<Verdict> {
    const resource = parseResource(this.#handler, document);
    if (!resource.ok) return this.#block(resource.message);

    await this.#run.remember({ ...this.#memo, birth });
    this.#document = await save(this.#run.store, document, withFinalizer(document));
    return this.#withContext(birth.environment, async (context) => {
      const result = await this.#handler.createOrUpdate(resource.value, context);
      const succeeded = result.phase === 'complete' || result.phase === 'in-progress';
      if (succeeded && this.#hasChildren(context)) await context.client.sweep();
      return result;
    });
  }

  async #block(message: string): Promise<Verdict> {
    const environment = this.#memo.birth?.environment ?? environmentOf(this.#document);
    const verdict = blocked(message);
    if (environment === undefined) return verdict;
    const remains = this.#remains(environment, this.#document);
    return this.#withContext(
      environment,
      async (context) => (await this.#handler.whileMalformed?.(remains, verdict, context)) ?? verdict,
    );
  }

  #remains(environment: string, document: Document | undefined): Remains {
    return { namespace: this.#key.partition, name: nameInId(this.#key.name), environment, document };
  }

  #undo(environment: string, document: Document | undefined): Promise<Verdict | undefined> {
    const remains = this.#remains(environment, document);
    return this.#withContext(environment, async (context) => {
      const unfinished = await this.#handler.delete(remains, context);
      if (unfinished || !this.#hasChildren(context)) return unfinished;
      const leaving = await context.client.sweep();
      if (leaving.length === 0) return undefined;
      return {
        phase: 'in-progress',
        reason: 'Deleting',
        message: `waiting for ${counted(leaving.length, 'child', 'children')} to go`,
        after: patience(Math.max(...leaving.map(deletingSince)), this.#clock.now()),
      };
    });
  }

  #hasChildren({ client }: RunContext): boolean {
    return this.#handler.owns !== undefined || client.childIds.length > 0;
  }

  async #withContext<T>(environment: string, work: (context: RunContext) => Promise<T>): Promise<T> {
    const run = this.#run;
    const client = new JanitorClient(
      run.store,
      { namespace: this.#key.partition, environment },
      this.#clock,
      {
        owner: { kind: this.#handler.kind, name: nameInId(this.#key.name) },
        remembered: this.#memo.children ?? [],
        confirm: () => run.confirmInputs(),
      },
    );
    const handlerRun: Run<'services'> = {
      ...run,
      get memo() {
        return memoOf(run.memo).handler;
      },
      keep: (handler) => run.keep({ ...this.#memo, handler }),
      remember: (handler) => run.remember({ ...this.#memo, handler }),
    };
    const event = (reason: string, message: string): void =>
      void this.#events.push({ type: 'Normal', reason, message });
    try {
      return await work({ client, event, run: handlerRun, document: this.#document });
    } finally {
      const { childIds, listed } = client;
      run.keep({ ...this.#memo, children: childIds, listed: listed.length > 0 ? listed : undefined });
    }
  }

  /** A child can outlive its owner's record, when a slow run creates it after the owner has gone. */
  async #environmentOfOrphans(): Promise<string> {
    if (this.#handler.owns === undefined) return '';
    const owner = { kind: this.#handler.kind, name: nameInId(this.#key.name) };
    const orphans = await childrenOf(this.#run.store, this.#key.partition, owner);
    return orphans.map(environmentOf).find((environment) => environment !== undefined) ?? '';
  }

  #report(verdict: Verdict | undefined): Promise<void> {
    return report(this.#run, this.#document, verdict, this.#events, this.#clock.now());
  }

  get #memo(): Memo {
    return memoOf(this.#run.memo);
  }
}

export function verdictOn({ type, message }: { type: string; message: string }): Verdict {
  return type === 'blocked' ? blocked(message) : { phase: 'in-progress', reason: RETRYING, message };
}

export function outcomeOf({ phase, reason, message, failedCall, after }: Verdict): Outcome {
  if (after === 'backoff') return { type: 'retry', message, failedCall };
  if (reason === RETRYING && after) return { type: 'delay', message, failedCall, after };
  if (phase === 'blocked') return { type: 'blocked', message };
  if (phase !== 'in-progress') return { type: 'done', after };
  return after === 0 ? { type: 'continue' } : { type: 'waiting', message, after: after ?? 5000 };
}
