import { pathOf } from '../contract/address.ts';
import type { KindNames } from '../contract/kinds.ts';
import type { Summary } from '../contract/replies.ts';
import { clusterAddress } from '../identity/kind/address.ts';
import { CLUSTER_TYPE, plainId, resourceIdForm } from '../identity/resource-id.ts';
import { firstFew, quote } from '../reconcile/text.ts';
import { ApiError, isNotFound, type Client } from './client.ts';
import type { Common } from './options.ts';

export const DEFAULT_NAMESPACE = 'default';

/** The API path of what a person named. A cluster's short name must be looked up, and be unique. */
export async function pathNamed(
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
