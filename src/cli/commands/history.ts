import type { Happening } from '../../contract/history.ts';
import type { List } from '../../contract/replies.ts';
import { historyTable } from '../../contract/sections.ts';
import { quote } from '../../reconcile/text.ts';
import { caveatOf, connect } from '../api/client.ts';
import { kindArgument } from '../api/kinds.ts';
import { DEFAULT_NAMESPACE, pathTyped } from '../api/lookup.ts';
import { Misuse, type Common } from '../options.ts';
import { printData, printTable, tell } from '../output/terminal.ts';

interface Options extends Common {
  readonly since?: string;
  readonly allNamespaces?: boolean;
  readonly output?: 'json' | 'yaml';
}

export async function history(
  typed: string | undefined,
  name: string | undefined,
  options: Options,
): Promise<void> {
  const { since, allNamespaces, output } = options;
  const namespace = allNamespaces ? undefined : options.namespace;
  const items = typed === undefined ? await ofAll(options, namespace) : await ofOne(typed, name, options);
  if (output) return printData(items, output);
  if (items.length === 0) {
    const what = name === undefined ? '' : ` of ${quote(name)}`;
    const place = namespace ?? (name && DEFAULT_NAMESPACE);
    const hint = name?.includes('@')
      ? '; once their document is gone, give the username and not the email'
      : '';
    return tell(
      `${caveatOf(connect(options))}there is no history${what}${place ? ` in namespace ${place}` : ''}${since ? ` since ${since}` : ''}${hint}`,
    );
  }
  const { headings, rows } = historyTable(items, { withNamespace: (typed ?? namespace) === undefined });
  printTable([headings.map((heading) => heading.toUpperCase()), ...rows]);
}

async function ofAll(options: Options, namespace: string | undefined): Promise<Happening[]> {
  const items = await connect(options).list<Happening>('history', { since: options.since, namespace });
  return items.sort((a, b) => a.time.localeCompare(b.time));
}

async function ofOne(
  typed: string,
  name: string | undefined,
  options: Options,
): Promise<readonly Happening[]> {
  if (name === undefined) throw new Misuse('give a kind and a name, as in history user ann, or neither');
  if (options.allNamespaces) throw new Misuse('a name is in one namespace, so it takes -n and not -A');
  const client = connect(options);
  const path = await pathTyped(client, await kindArgument(typed, options), name, options);
  return (await client.call<List<Happening>>('GET', `history/${path}`, { since: options.since })).items;
}
