import * as z from 'zod';
import { depthOf } from '../../reconcile/json.ts';
import { RANGE_HEADER } from '../cosmos/protocol.ts';
import type { Range } from '../cosmos/ranges.ts';
import { connect } from './cosmos.ts';
import { fireUntil, withoutOverlap, type Trigger } from './trigger.ts';
import { log, messageOf, type LoadedFunction } from './worker.ts';

const flag = z.union([z.boolean(), z.stringbool()]);
const feedOptions = z.object({
  connection: z.string(),
  databaseName: z.string(),
  containerName: z.string(),
  leaseConnection: z.string().optional(),
  leaseDatabaseName: z.string().optional(),
  leaseContainerName: z.string().default('leases'),
  leaseContainerPrefix: z.string().default(''),
  startFromBeginning: flag.default(false),
  maxItemsPerInvocation: z.coerce.number().positive().default(100),
  feedPollDelay: z.coerce.number().nonnegative().default(5000),
});

/** The real host's parser stops at this many levels, and a batch is one of them. */
const PARSER_DEPTH = 64;

/**
 * Delivers a container's changes in batches, for each range apart. It takes no lease: two hosts each deliver
 * every change, and a checkpoint that one of them sets back only repeats a batch.
 */
export async function feedTrigger(fn: LoadedFunction): Promise<Trigger> {
  const { name } = fn.metadata;
  const { data: options, error } = feedOptions.safeParse(fn.trigger());
  if (error) throw new Error(`function ${name} has a bad Cosmos trigger: ${z.prettifyError(error)}`);
  const {
    connection,
    databaseName,
    containerName,
    maxItemsPerInvocation,
    feedPollDelay,
    startFromBeginning,
  } = options;
  const source = connect(name, connection, databaseName, containerName);
  const leases = connect(
    name,
    options.leaseConnection ?? connection,
    options.leaseDatabaseName ?? databaseName,
    options.leaseContainerName,
  );
  const leaseOf = (range: string): string =>
    `${options.leaseContainerPrefix}${databaseName}_${containerName}..${range}`;
  const partition = (id: string): Record<string, string> => ({
    'x-ms-documentdb-partitionkey': JSON.stringify([id]),
  });

  async function listRanges(): Promise<Range[]> {
    return (await source('GET', 'pkranges')).body.PartitionKeyRanges as Range[];
  }

  /** Undefined once the range has split. */
  async function poll(
    range: string,
    from: string,
  ): Promise<{ documents: unknown[]; next: string } | undefined> {
    const { status, etag, body } = await source('GET', 'docs', {
      'a-im': 'Incremental feed',
      'if-none-match': from,
      'x-ms-max-item-count': String(maxItemsPerInvocation),
      [RANGE_HEADER]: range,
    });
    if (status === 410) return undefined;
    const documents = (body.Documents as unknown[] | undefined) ?? [];
    if (depthOf(documents) > PARSER_DEPTH)
      throw new Error(
        `range ${range} has a document ${PARSER_DEPTH} or more levels deep, and is stuck on it`,
      );
    return { documents, next: etag };
  }

  async function checkpoint(range: string, ContinuationToken: string): Promise<void> {
    const id = leaseOf(range);
    await leases(
      'POST',
      'docs',
      { ...partition(id), 'x-ms-documentdb-is-upsert': 'true' },
      { id, ContinuationToken },
    );
  }

  /** A range without a checkpoint goes on from its nearest ancestor's. */
  async function startOf({ id, parents }: Range): Promise<string> {
    for (const lease of [id, ...parents.toReversed()].map(leaseOf)) {
      const saved = (await leases('GET', `docs/${lease}`, partition(lease))).body.ContinuationToken;
      if (typeof saved === 'string') return saved;
    }
    const now = await poll(id, '*');
    const start = startFromBeginning || !now ? '"0"' : now.next;
    await checkpoint(id, start);
    return start;
  }

  function report(failure: unknown): never {
    log('error', `the change feed failed: ${messageOf(failure)}`, name);
    throw failure;
  }

  /** One range's feed, and after a split those of its heirs. */
  function follow(range: string, position: string): Trigger {
    let heirs: Trigger | undefined;
    const fire = withoutOverlap(async () => {
      if (heirs) return 0;
      const batch = await poll(range, position).catch(report);
      if (batch === undefined) {
        const ranges = (await listRanges().catch(report)).filter(({ parents }) => parents.includes(range));
        heirs = together(ranges.map(({ id }) => follow(id, position)));
        return 0;
      }
      position = batch.next;
      if (batch.documents.length === 0) return 0;
      try {
        await fn.call({ json: JSON.stringify(batch.documents, reformatDates) });
      } finally {
        // As in Azure, a batch whose function threw is lost.
        await checkpoint(range, position).catch(report);
      }
      return batch.documents.length;
    });
    return {
      fire: async () => (await fire()) + ((await heirs?.fire()) ?? 0),
      async run(signal) {
        await fireUntil(signal, fire, (delivered) =>
          heirs ? undefined : delivered === 0 ? feedPollDelay : 0,
        );
        await heirs?.run(signal);
      },
    };
  }

  const ranges = await listRanges();
  return together(await Promise.all(ranges.map(async (range) => follow(range.id, await startOf(range)))));
}

function together(feeds: readonly Trigger[]): Trigger {
  return {
    async fire() {
      const firings = feeds.map((feed) => feed.fire());
      // One that fails must not end the call while others are at work.
      await Promise.allSettled(firings);
      return (await Promise.all(firings)).reduce((sum, delivered) => sum + delivered, 0);
    },
    async run(signal) {
      await Promise.all(feeds.map((feed) => feed.run(signal)));
    },
  };
}

/** The real host parses date strings and prints them again, in .NET's form. */
function reformatDates(_key: string, value: unknown): unknown {
  if (typeof value !== 'string') return value;
  const [, seconds, fraction = '', zone] =
    /^(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(\.\d+)?(Z|[+-]\d\d:\d\d)$/.exec(value) ?? [];
  const time = seconds ? Date.parse(`${seconds}${zone}`) : NaN;
  if (Number.isNaN(time)) return value;
  const trimmed = fraction.slice(0, 8).replace(/\.?0*$/, '');
  return `${new Date(time).toISOString().slice(0, 19)}${trimmed}${zone === 'Z' ? 'Z' : '+00:00'}`;
}
