// Whether each pass's timer and feed keep up.
import { Cron } from 'croner';
import { span } from '../../contract/age.ts';
import type { Check } from '../../contract/replies.ts';
import { failed, passed } from '../../kind/checks.ts';
import { backlogOf } from '../../runtime/backlog.ts';
import type { Pass } from '../../runtime/pass.ts';
import type { Backend } from '../backend.ts';

export interface TriggerChecks {
  readonly pass: string;
  readonly timer: Check;
  readonly feed: Check;
  /** For how long its oldest due key has been due. */
  readonly overdue: number;
}

export async function checkTriggers(backend: Backend, pass: Pass): Promise<TriggerChecks> {
  const { runtime, settings } = backend;
  const { overdue, unread, undelivered } = await backlogOf(runtime, pass);

  function check(trigger: 'Timer' | 'Feed', lag: string | false, fix: string): Check {
    const [name, fn] = [`${trigger.toLowerCase()} ${pass.name}`, pass.name + trigger];
    if (backend.isDisabled(fn))
      return failed(name, 'it is switched off', `remove the setting AzureWebJobs.${fn}.Disabled`);
    return lag
      ? failed(name, lag, `check that the function ${fn} is enabled and ${fix}`)
      : passed(name, 'keeping up');
  }

  // A key can fall due just after a tick has begun, and that tick can use all its time.
  const allowed = 2 * longestGap(settings.schedule) + settings.tickBudget;
  const timer = check(
    'Timer',
    overdue > allowed
      ? `a key has been due for ${span(overdue)}`
      : unread > allowed && `a change has been unread for ${span(unread)}`,
    'reaches its storage account; if it runs, raise MAX_CONCURRENT_RECONCILES',
  );
  const feed = check(
    'Feed',
    undelivered > settings.healthMaxWait &&
      `it has not brought a change that was made ${span(undelivered)} ago`,
    'reaches the leases container, and see its log; until then, changes wait for the timer',
  );
  return { pass: pass.name, timer, feed, overdue };
}

function longestGap(schedule: string): number {
  const ticks = new Cron(schedule).nextRuns(60).map((tick) => tick.getTime());
  return Math.max(0, ...ticks.slice(1).map((tick, index) => tick - (ticks[index] ?? tick)));
}
