// Whether each pass's timer and feed keep up.
import { Cron } from 'croner';
import { span } from '../../contract/age.ts';
import { MAX_DEPTH } from '../../contract/limits.ts';
import type { Check } from '../../contract/replies.ts';
import { failed, passed } from '../../kind/checks.ts';
import { missedByFeed, timerBacklog } from '../../runtime/backlog.ts';
import type { Pass } from '../../runtime/pass.ts';
import type { Backend } from '../backend.ts';

export interface TriggerChecks {
  readonly pass: string;
  readonly timer: Check;
  readonly feed: Check;
  readonly isFeedOff: boolean;
  /** For how long its oldest due key has been due. */
  readonly overdue: number;
}

export async function checkTriggers(backend: Backend, pass: Pass): Promise<TriggerChecks> {
  const { runtime, settings } = backend;
  const { overdue, unread } = await timerBacklog(runtime, pass);

  const [timerName, feedName] = [`timer ${pass.name}`, `feed ${pass.name}`];
  const [timerFunction, feedFunction] = [`${pass.name}Timer`, `${pass.name}Feed`];
  const isFeedOff = backend.isDisabled(feedFunction);

  function checkTimer(): Check {
    if (backend.isDisabled(timerFunction))
      return failed(
        timerName,
        'it is switched off',
        `remove the setting AzureWebJobs.${timerFunction}.Disabled`,
      );
    // A key can fall due just after a tick has begun, and that tick can use all its time.
    const allowed = 2 * longestGap(settings.schedule) + settings.tickBudget;
    if (Math.max(overdue, unread) <= allowed) return passed(timerName, 'keeping up');
    return failed(
      timerName,
      overdue > allowed
        ? `a key has been due for ${span(overdue)}`
        : `a change has been unread for ${span(unread)}`,
      `check that the function ${timerFunction} is enabled and reaches its storage account; if it runs, raise MAX_CONCURRENT_RECONCILES`,
    );
  }

  async function checkFeed(): Promise<Check> {
    // The timers alone converge everything, and `func start` runs that way.
    if (isFeedOff) return passed(feedName, 'it is switched off, so changes wait for the timer');
    const now = runtime.clock.now();
    const missedAt = await missedByFeed(runtime, pass, now - settings.healthMaxWait);
    if (missedAt === undefined) return passed(feedName, 'keeping up');
    return failed(
      feedName,
      `it has not brought a change that was made ${span(now - missedAt)} ago`,
      `check that the function ${feedFunction} reaches the leases container, and that no document is more than ${MAX_DEPTH} levels deep; until then, changes wait for the timer`,
    );
  }

  return { pass: pass.name, timer: checkTimer(), feed: await checkFeed(), isFeedOff, overdue };
}

function longestGap(schedule: string): number {
  const ticks = new Cron(schedule).nextRuns(60).map((tick) => tick.getTime());
  return Math.max(0, ...ticks.slice(1).map((tick, index) => tick - (ticks[index] ?? tick)));
}
