import { pathOf } from '../../contract/address.ts';
import { KEYCLOAKS } from '../../contract/kinds.ts';
import type { Retired } from '../../contract/replies.ts';
import { firstFew, quote } from '../../reconcile/text.ts';
import { caveatOf, connect } from '../api/client.ts';
import { DEFAULT_NAMESPACE, peopleAt, summaryAt, unlessGone } from '../api/lookup.ts';
import { Misuse, type Common } from '../options.ts';
import { pollUntil } from '../api/polling.ts';
import { print, printData, printTable, tell } from '../output/terminal.ts';

interface ListOptions extends Common {
  readonly output?: 'json' | 'yaml' | 'env';
  readonly allNamespaces?: boolean;
  readonly environment?: string;
  readonly state?: string;
  readonly search?: string;
  readonly watch?: boolean;
}

/** By the account's own name or, if none has it, by its email or the name of its document. */
function named(all: readonly Retired[], name: string): Retired[] {
  const byUsername = all.filter(({ username }) => username.toLowerCase() === name.toLowerCase());
  return byUsername.length > 0
    ? byUsername
    : all.filter(
        ({ entry, action, email }) => entry === name || action === name || email === name.toLowerCase(),
      );
}

export async function getRetired(name: string | undefined, options: ListOptions): Promise<void> {
  if (options.state || options.watch) throw new Misuse('get retired takes neither --state nor --watch');
  if (options.output === 'env') throw new Misuse('get retired takes -o json or -o yaml');
  const namespace = options.allNamespaces ? undefined : (options.namespace ?? DEFAULT_NAMESPACE);
  const client = connect(options);
  const all = await client.list<Retired>(
    namespace ? `retired/${encodeURIComponent(namespace)}` : 'retired',
    {},
  );
  const rows = (name === undefined ? all : named(all, name))
    .filter(({ environment }) => environment === (options.environment ?? environment))
    .filter(({ username, entry, action, email }) =>
      [username, entry, action, email].some((each) =>
        each?.startsWith(options.search?.trim().toLowerCase() ?? ''),
      ),
    )
    .sort((a, b) => keptUntil(a).localeCompare(keptUntil(b)) || a.username.localeCompare(b.username));
  if (options.output) return printData(rows, options.output);
  if (rows.length === 0)
    return tell(
      `${caveatOf(client)}nobody${name === undefined ? '' : ` named ${quote(name)}`}${options.search ? ` who matches ${quote(options.search)}` : ''} is retired${namespace ? ` in namespace ${namespace}` : ''}`,
    );
  const lines = rows.map((each) => [
    each.namespace,
    each.username,
    each.realm,
    each.keycloak,
    documentOf(each),
    each.retiredAt,
    keptUntil(each),
    stateOf(each),
    each.cause,
  ]);
  const headings = [
    'NAMESPACE',
    'USERNAME',
    'REALM',
    'KEYCLOAK',
    'DOCUMENT',
    'RETIRED',
    'KEPT UNTIL',
    'STATE',
    'CAUSE',
  ];
  printTable([headings, ...lines].map((line) => line.slice(namespace ? 1 : 0)));
}

const keptUntil = (each: Retired): string => each.keptUntil ?? 'purged';

function documentOf({ entry, action, isClient }: Retired): string {
  if (action !== undefined) return `action/${action}`;
  return entry === undefined ? '-' : `${isClient ? 'workload' : 'user'}/${entry}`;
}

function stateOf({ deleting, absent }: Retired): string {
  return deleting ? 'deleting' : absent ? 'not in the realm' : 'disabled';
}

interface PurgeOptions extends Common {
  readonly realm?: string;
  readonly keycloak?: string;
  readonly reason?: string;
  readonly timeout: number;
}

export async function purge(kind: string, name: string, options: PurgeOptions): Promise<void> {
  const noun = kind.startsWith('workload') ? 'client' : 'user';
  const client = connect(options);
  const all = await client.list<Retired>(
    `retired/${encodeURIComponent(options.namespace ?? DEFAULT_NAMESPACE)}`,
    {},
  );
  const { realm, keycloak } = options;
  const matches = named(
    all.filter(({ isClient }) => (isClient ? 'client' : 'user') === noun),
    name,
  ).filter((each) => each.realm === (realm ?? each.realm) && each.keycloak === (keycloak ?? each.keycloak));
  const label = (each: Retired): string =>
    `${noun} ${quote(each.username)} in realm ${quote(each.realm)} of Keycloak ${each.keycloak}`;
  const [account] = matches;
  if (account === undefined)
    throw new Error(
      `no retired ${noun} is named ${quote(name)}${(realm ?? keycloak) ? ' there' : ''}; idsync get retired lists them`,
    );
  if (matches.length > 1)
    throw new Error(
      `${quote(name)} could be ${firstFew(matches.map(label), 5)}; give the username, with --realm or --keycloak`,
    );

  // NAME may be a document's, but then it must not also be that of somebody who is there now.
  const isOwnName = noun === 'client' || account.username === name.toLowerCase();
  const others = isOwnName ? [] : (await peopleAt(client, { partition: account.namespace, name })).items;
  if (
    others.some(
      ({ stage, username }) => stage === 'live' && (username === name.toLowerCase() || name.includes('@')),
    )
  )
    throw new Error(`user ${quote(name)} is not retired; did you mean ${quote(account.username)}?`);

  await client.call('DELETE', account.path, { reason: options.reason });
  const deadline = Date.now() + options.timeout;
  const isGone = async (): Promise<boolean> =>
    (await unlessGone(client.call('GET', account.path))) === undefined;
  if (!(await pollUntil(isGone, () => deadline))) {
    const server = await summaryAt(
      client,
      pathOf({ kind: KEYCLOAKS, partition: account.namespace, name: account.keycloak }),
    );
    const why =
      server && server.state !== 'complete'
        ? `Keycloak ${server.name} says: ${server.message}`
        : 'idsync doctor may say why';
    throw new Error(`timed out: ${label(account)} is still to be deleted: ${why}`);
  }
  print(`${label(account)} deleted`);
}
