// How far a pass's two triggers are behind.
import { at } from '../reconcile/json.ts';
import type { Pass, Runtime } from './pass.ts';
import { scheduleOf } from './records.ts';
import { save, untilNoConflict, type Document, type Store } from './store.ts';
import type { Triggers } from './triggers.ts';

/** All in milliseconds, and 0 when there is nothing to do. */
export interface Backlog {
  /** For how long the oldest due key has been due. */
  readonly overdue: number;
  /** For how long the oldest change that the timer has not read has been ready for it. */
  readonly unread: number;
  /** The age of the oldest change that the feed is known not to have brought. */
  readonly undelivered: number;
}

/** A feed's mark moves in steps of this many seconds, so that it costs one write a minute at most. */
const MARK_STEP = 60;

const markOf = (pass: string): { id: string; partitionKey: string } => ({
  id: `feed:${pass}`,
  partitionKey: 'watermarks',
});

/** The Functions host tells nobody how far a feed has got, so the feed leaves a mark of its own. */
export function marking(
  { stores }: Runtime,
  pass: string,
  onChanges: Triggers['onChanges'],
): Triggers['onChanges'] {
  const address = markOf(pass);
  let known: Document | undefined;
  return async (documents) => {
    await onChanges(documents);
    const newest = Math.max(0, ...documents.map(({ _ts }) => _ts));
    const isCovered = (): boolean => newest <= secondAt(known, 'through');
    if (isCovered()) return;
    await untilNoConflict(async (attempt) => {
      if (attempt > 1 || known === undefined)
        known = await stores.state.read(address.partitionKey, address.id);
      if (!isCovered())
        known = await save(stores.state, known, { ...address, type: 'feed', through: newest + MARK_STEP });
    });
  };
}

export async function backlogOf({ stores, clock, settings }: Runtime, pass: Pass): Promise<Backlog> {
  const now = clock.now();
  const due = await stores.state.query({
    where: [
      ['pass', '=', pass.name],
      ['visitAt', '<=', now],
    ],
    orderBy: 'visitAt',
    // The watermark is stored as if always due, and so comes first.
    limit: 2,
  });
  const record = due.documents.find(({ type }) => type === 'schedule');
  const watermark = due.documents.find(({ type }) => type === 'watermark');
  const mark = await stores.state.read(markOf(pass.name).partitionKey, markOf(pass.name).id);

  async function ageOfFirstChangeAfter(second: number): Promise<number> {
    const watched: Store<Pass['container']> = stores[pass.container];
    const where = [['_ts', '>', second] as const, ...pass.filter];
    const [change] = (await watched.query({ where, orderBy: '_ts', limit: 1 })).documents;
    return change ? Math.max(0, now - change._ts * 1000) : 0;
  }
  // Just after an upgrade, nothing says yet what the feed has brought.
  const isUnknown = mark === undefined && watermark !== undefined && watermark.feedFrom === undefined;
  return {
    // A record can be written already overdue, by any amount.
    overdue: record ? Math.max(0, now - Math.max(scheduleOf(record).visitAt, record._ts * 1000)) : 0,
    unread: Math.max(
      0,
      (await ageOfFirstChangeAfter(secondAt(watermark, 'through'))) - settings.catchUpDelay,
    ),
    undelivered: isUnknown
      ? 0
      : await ageOfFirstChangeAfter(Math.max(secondAt(mark, 'through'), secondAt(watermark, 'feedFrom'))),
  };
}

function secondAt(document: Document | undefined, field: string): number {
  return Number(at(document, field)) || 0;
}
