import type { Summary } from '../../contract/replies.ts';
import { caveatOf, connect } from '../api/client.ts';
import { kindArgument } from '../api/kinds.ts';
import { pathNamed, summaryAt, unlessGone } from '../api/lookup.ts';
import type { Common } from '../options.ts';
import { GRACE, pollUntil } from '../api/polling.ts';
import { print, tell } from '../output/terminal.ts';

interface Options extends Common {
  readonly for: 'complete' | 'failed' | 'blocked' | 'deleted';
  readonly timeout: number;
}

export async function wait(typed: string, name: string, options: Options): Promise<void> {
  const kind = await kindArgument(typed, options);
  const client = connect(options);
  const start = Date.now();
  const deadline = start + options.timeout;
  const label = `${kind.singular}/${name.split('/').at(-1)}`;
  const lookup = pathNamed(client, kind, name, options, { toDelete: options.for === 'deleted' });
  const path = await (options.for === 'deleted' ? unlessGone(lookup) : lookup);
  let last: Summary | undefined;
  let wasSeen = false;

  async function isThere(): Promise<boolean> {
    if (options.for === 'deleted') {
      last = path === undefined ? undefined : await summaryAt(client, path);
      wasSeen ||= last !== undefined;
      return last === undefined;
    }
    last = await client.call<Summary>('GET', path ?? '', { view: 'summary' });
    // The passes succeed on a cluster that is being deleted, by skipping it.
    if (kind.container === 'clusters' && last.state === 'deleting')
      return options.for === 'complete' && last.observed;
    // A malformed document shows as blocked at once. Give its pass time to write that in its status.
    return last.state === options.for && (last.observed || Date.now() >= Math.min(start + GRACE, deadline));
  }

  if (!(await pollUntil(isThere, () => deadline))) {
    throw new Error(
      `timed out waiting for ${label} to be ${options.for}; it is ${last?.state}: ${last?.message}`,
    );
  }
  if (options.for === 'deleted' && !wasSeen && caveatOf(client))
    tell(`${caveatOf(client)}there is no ${label}`);
  print(`${label} ${options.for}`);
}
