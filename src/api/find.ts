import { cosmosId, isTombstone, SPC_SUFFIX, typeOf } from '../identity/documents.ts';
import { CLUSTER_TYPE, SPC_TYPE } from '../identity/resource-id.ts';
import { textAt } from '../reconcile/json.ts';
import { documentId } from '../reconcile/names.ts';
import { quote } from '../reconcile/text.ts';
import type { Clause, Document, Page, Stores } from '../runtime/store.ts';
import { clusterAddress, clusterIdAt, type Address } from './address.ts';
import { CLUSTERS, SPCS, USERS, type ApiKind } from './kinds.ts';
import { Refusal } from './problem.ts';

/** Where a well-formed document of this address is stored. */
export function placeOf(address: Address): { partition: string; id: string } {
  const { kind, partition, resourceGroup, name } = address;
  if (kind.container === 'services') return { partition, id: documentId(kind.kind, name) };
  if (resourceGroup === undefined) return { partition, id: name };
  const id = cosmosId(clusterIdAt(address) + (kind === SPCS ? SPC_SUFFIX : ''));
  return { partition: partition.toLowerCase(), id };
}

/** An address that `find` leads back to this document from, however malformed the document is. */
export function addressOf(kind: ApiKind, document: Document): Address {
  const byId = { kind, partition: textAt(document, 'partitionKey') ?? '', name: document.id };
  if (kind.container === 'services') {
    const prefix = documentId(kind.kind, '');
    return document.id.startsWith(prefix) ? { ...byId, name: document.id.slice(prefix.length) } : byId;
  }
  const named = clusterAddress(kind, textAt(document, 'resourceID') ?? '');
  const place = named && placeOf(named);
  return named && place?.id === document.id && place.partition === document.partitionKey ? named : byId;
}

export async function find(stores: Stores, address: Address): Promise<Document> {
  const { kind, partition, name } = address;
  const found = await (kind.container === 'clusters' ? findCluster : findResource)(stores, address);
  if (found) return found;
  const where = kind.container === 'clusters' ? 'subscription' : 'namespace';
  const hint = kind === USERS ? await entryHint(stores, address) : '';
  throw new Refusal(
    404,
    `there is no ${kind.singular} ${quote(name)} in ${where} ${quote(partition)}${hint}`,
  );
}

/** People know a user by their username, and an action's entry is not named after that. */
async function entryHint({ services }: Stores, { partition, name }: Address): Promise<string> {
  if (!isStorable(name, partition)) return '';
  const where: Clause<'services'>[] = [
    ['kind', '=', USERS.kind],
    ['spec.username', '=', name],
  ];
  const { documents } = await services.query({ partition, where, limit: 3 });
  const names = documents.map((each) => addressOf(USERS, each).name);
  return names.length > 0 ? `; did you mean ${names.join(' or ')}?` : '';
}

async function findCluster({ clusters }: Stores, address: Address): Promise<Document | undefined> {
  const { partition, id } = placeOf(address);
  const document = isStorable(id, partition) ? await clusters.read(partition, id) : undefined;
  const wanted = address.kind === CLUSTERS ? 'cluster' : 'spc';
  return document && typeOf(document) === wanted && !isTombstone(document) ? document : undefined;
}

async function findResource({ services }: Stores, address: Address): Promise<Document | undefined> {
  const { partition, id } = placeOf(address);
  if (!isStorable('-', partition)) return undefined;
  const document = isStorable(id, partition) ? await services.read(partition, id) : undefined;
  if (document) return document;
  // Another writer may have stored it under an id that does not match its name.
  for (const path of ['id', 'metadata.name'] as const) {
    const where: Clause<'services'>[] = [
      ['kind', '=', address.kind.kind],
      [path, '=', address.name],
    ];
    const [misfiled] = (await services.query({ partition, where, limit: 1 })).documents;
    if (misfiled) return misfiled;
  }
  return undefined;
}

/** Cosmos answers a read of any other with an error, not with a 404. */
export function isStorable(id: string, partition: string): boolean {
  return /^[^/\\?#%\p{Cc}]{1,255}$/u.test(id) && id.trim() === id && partition.length <= 255;
}

export interface Selection {
  readonly kind: ApiKind;
  readonly partition?: string;
  readonly name?: string;
  readonly environment?: string;
  readonly keycloak?: string;
  readonly limit: number;
  readonly continuation?: string;
}

/** A page can be short, or empty, while more follow. */
export async function findPage(stores: Stores, selection: Selection): Promise<Page> {
  const { kind, partition, name, environment, keycloak, limit } = selection;
  const paging = { limit, continuation: selection.continuation && unwrap(selection.continuation) };
  if (kind.container === 'services') {
    const optional = [
      ['metadata.name', name],
      ['metadata.labels.environment', environment],
      ['spec.keycloak', keycloak],
    ] as const;
    const where = optional.flatMap(([path, value]): Clause<'services'>[] =>
      value === undefined ? [] : [[path, '=', value]],
    );
    return wrapped(
      await stores.services.query({ partition, where: [['kind', '=', kind.kind], ...where], ...paging }),
    );
  }

  // Clusters have neither.
  if (environment !== undefined || keycloak !== undefined) return { documents: [] };
  const query = (...where: Clause<'clusters'>[]): Promise<Page> =>
    stores.clusters.query({
      partition: partition?.toLowerCase(),
      where: [['resourceType', 'equalsIgnoringCase', kind === CLUSTERS ? CLUSTER_TYPE : SPC_TYPE], ...where],
      ...paging,
    });
  const ending = `/${name}${kind === SPCS ? SPC_SUFFIX : ''}`;
  let page = await (name === undefined ? query() : query(['resourceID', 'endsWithIgnoringCase', ending]));
  // One whose resource id is malformed goes by its document's id.
  if (name !== undefined && paging.continuation === undefined && page.documents.length === 0) {
    page = { documents: (await query(['id', '=', name])).documents };
  }
  return wrapped({ ...page, documents: page.documents.filter((each) => !isTombstone(each)) });
}

// Cosmos's tokens are JSON, which callers would have to escape, and which goes back to it in a header.
const MARK = 'v1:';

function wrapped({ documents, continuation }: Page): Page {
  return { documents, continuation: continuation && Buffer.from(MARK + continuation).toString('base64url') };
}

function unwrap(continuation: string): string {
  const text = Buffer.from(continuation, 'base64url').toString();
  if (text.startsWith(MARK) && /^[ -~]+$/.test(text)) return text.slice(MARK.length);
  throw new Refusal(400, 'continuation: must be the one that the previous page gave');
}
