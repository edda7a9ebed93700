import { pathOf, type Address } from '../../contract/address.ts';
import { USERS, type KindNames } from '../../contract/kinds.ts';
import type { People, Summary } from '../../contract/replies.ts';
import { clusterAddress } from '../../identity/kind/address.ts';
import { CLUSTER_TYPE, plainId, resourceIdForm } from '../../identity/resource-id.ts';
import { firstFew, quote } from '../../reconcile/text.ts';
import { ApiError, isNotFound, type Client } from './client.ts';
import type { Common } from '../options.ts';

export const DEFAULT_NAMESPACE = 'default';

/** The API path of what a person named. A user may also be named by an action, a username or an email. */
export async function pathNamed(
  client: Client,
  kind: KindNames,
  name: string,
  options: Common,
  { toDelete = false } = {},
): Promise<string> {
  const path = await pathTyped(client, kind, name, options);
  if (kind.kind !== USERS.kind || (await summaryAt(client, path))) return path;
  const { items, wasDocument } = await peopleAt(client, {
    partition: options.namespace ?? DEFAULT_NAMESPACE,
    name,
  });
  const declared = items.filter((each) => each.path);
  const labels = declared.map(
    ({ entry, action, realm = '' }) =>
      `${action ? `action/${action}` : `user/${entry}`} in realm ${quote(realm)}`,
  );
  const [first] = declared;
  if (first?.path === undefined) {
    const free = items.find(({ stage }) => stage === 'released' || stage === 'stranger');
    if (free)
      throw new ApiError(
        `no document has user ${quote(name)}, who is ${free.stage === 'released' ? 'released' : 'a locked stranger'} in realm ${quote(free.realm ?? '')}; see idsync history`,
        404,
      );
    if (!items.some(({ stage }) => stage === 'retired')) return path;
    throw new ApiError(`there is no user ${quote(name)} any more; idsync get retired lists the account`, 404);
  }
  // A script that deletes a document twice must not go on to a namesake's.
  if (toDelete && wasDocument)
    throw new ApiError(`there is no user ${quote(name)} any more; did you mean ${firstFew(labels, 5)}?`, 404);
  if (declared.length > 1)
    throw new Error(`${quote(name)} could be ${firstFew(labels.sort(), 20)}; give the document's name`);
  return first.path;
}

export function peopleAt(
  client: Client,
  { partition, name }: Pick<Address, 'partition' | 'name'>,
): Promise<People> {
  return client.call<People>('GET', `find/${pathOf({ kind: USERS, partition, name })}`);
}

/** With the name as it was typed. A cluster's short name must be looked up, and be unique. */
export async function pathTyped(
  client: Client,
  kind: KindNames,
  name: string,
  options: Common,
): Promise<string> {
  if (kind.container === 'services') {
    return pathOf({ kind, partition: options.namespace ?? DEFAULT_NAMESPACE, name });
  }
  if (plainId(name).startsWith('/')) {
    const address = clusterAddress(kind, name);
    if (address) return pathOf(address);
    throw new Error(`${quote(name)} ${resourceIdForm(CLUSTER_TYPE)}`);
  }
  const [first, ...others] = await client.list<Summary>(kind.plural, { view: 'summary', name });
  if (first === undefined) throw new ApiError(`there is no ${kind.singular} ${quote(name)}`, 404);
  if (others.length === 0) return first.path;
  const ids = [first, ...others].map((each) => each.resourceId ?? each.path);
  throw new Error(
    `${ids.length} clusters are named ${quote(name)}; give the resource id: ${firstFew(ids, 5)}`,
  );
}

export function listPath(kind: KindNames, namespace: string | undefined): string {
  const isScoped = kind.container === 'services' && namespace !== undefined;
  return isScoped ? `${kind.plural}/${encodeURIComponent(namespace)}` : kind.plural;
}

export async function unlessGone<T>(request: Promise<T>): Promise<T | undefined> {
  try {
    return await request;
  } catch (error) {
    if (isNotFound(error)) return undefined;
    throw error;
  }
}

export function summaryAt(client: Client, path: string): Promise<Summary | undefined> {
  return unlessGone(client.call<Summary>('GET', path, { view: 'summary' }));
}
