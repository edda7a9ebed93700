import type { Summary, SyncProgress, SyncStart } from '../../contract/replies.ts';
import { continued } from '../../runtime/pages.ts';
import { connect, type Client } from '../api/client.ts';
import { kindArgument, kindsAt } from '../api/kinds.ts';
import { pathNamed, summaryAt, unlessGone } from '../api/lookup.ts';
import { Misuse, type Common } from '../options.ts';
import { pollUntil } from '../api/polling.ts';
import { columnsFor, printRows } from '../output/summary-table.ts';
import { tell } from '../output/terminal.ts';

interface Options extends Common {
  readonly all?: boolean;
  readonly timeout: number;
}

export async function sync(
  typed: string | undefined,
  name: string | undefined,
  options: Options,
): Promise<void> {
  if (options.all ? typed !== undefined : name === undefined)
    throw new Misuse('give either a kind and a name, or --all');
  const kind = typed === undefined ? undefined : await kindArgument(typed, options);
  const client = connect(options);
  const deadline = Date.now() + options.timeout;
  // In the app's order, each wakes only those after it, or waits itself for what it wakes.
  const kinds = kind ? [kind] : (await kindsAt(client)).filter(({ inSyncAll }) => inSyncAll);
  const paths =
    kind && name !== undefined
      ? [await pathNamed(client, kind, name, options)]
      : kinds.map(({ plural }) => plural);

  let since = Infinity;
  for (const path of paths) since = Math.min(since, await request(client, path));
  for (const path of paths) {
    if (!(await answered(client, path, since, deadline))) {
      throw new Error(
        'timed out before the passes had run; they are still due, and idsync doctor checks the timers',
      );
    }
  }

  const outcomes = paths.map((path) =>
    options.all ? client.list<Summary>(path, { view: 'summary' }) : summaryAt(client, path),
  );
  const rows = (await Promise.all(outcomes)).flat().filter((row) => row !== undefined);
  if (rows.length === 0) tell(options.all ? 'there is nothing to sync' : `${kind?.singular}/${name} is gone`);
  else printRows(rows, columnsFor(rows, { kinds, namespaces: options.all === true }));
}

/** Returns the app's time at the start. */
async function request(client: Client, path: string): Promise<number> {
  let since = Infinity;
  for await (const page of continued((continuation) =>
    client.call<SyncStart>('POST', `sync/${path}`, { continuation }),
  ))
    since = Math.min(since, page.since);
  return since;
}

/** Stays on each page until it is done, so the cost does not grow with the wait. */
function answered(client: Client, path: string, since: number, deadline: number): Promise<boolean> {
  let continuation: string | undefined;
  async function isOver(): Promise<boolean> {
    do {
      const page = await unlessGone(
        client.call<SyncProgress>('GET', `sync/${path}`, { since, continuation }),
      );
      if (page?.done === false) return false;
      continuation = page?.continuation;
    } while (continuation && Date.now() < deadline);
    return !continuation;
  }
  return pollUntil(isOver, () => deadline);
}
