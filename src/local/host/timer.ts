import { Cron } from 'croner';
import { fireUntil, withoutOverlap, type Trigger } from './trigger.ts';
import { messageOf, type LoadedFunction } from './worker.ts';

export function timerTrigger(fn: LoadedFunction): Trigger {
  const { schedule, runOnStartup } = fn.trigger();
  let cron: Cron;
  try {
    cron = new Cron(String(schedule), { utcOffset: 0 });
  } catch (error) {
    throw new Error(
      `function ${fn.metadata.name} has the schedule "${String(schedule)}", which is not NCRONTAB such as "*/15 * * * * *": ${messageOf(error)}`,
      { cause: error },
    );
  }
  const fire = withoutOverlap(async () => {
    await fn.call({
      json: JSON.stringify({ Schedule: { AdjustForDST: true }, ScheduleStatus: null, IsPastDue: false }),
    });
    return 0;
  });
  const pause = (delivered?: number): number | undefined =>
    delivered === undefined && runOnStartup ? 0 : (cron.msToNext() ?? undefined);
  return { fire, run: (signal) => fireUntil(signal, fire, pause) };
}
