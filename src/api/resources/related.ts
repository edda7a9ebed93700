// From one resource to others, whatever their kinds.
import { documentId } from '../../reconcile/names.ts';
import { ownerOf } from '../../reconcile/resource.ts';
import { findAll, type Document } from '../../runtime/store.ts';
import type { ApiKind, Backend } from '../backend.ts';

export interface Found {
  readonly kind: ApiKind;
  readonly document: Document;
}

/** Those of the documents whose kind the app knows. */
export function withKinds({ kinds }: Backend, documents: readonly Document[]): Found[] {
  return documents.flatMap((document) => {
    const kind = kinds.find((each) => each.container === 'services' && each.holds(document));
    return kind ? { kind, document } : [];
  });
}

export async function dependantsOf(backend: Backend, { kind, document }: Found): Promise<Found[]> {
  const lists = kind.dependants(document).map((each) =>
    findAll(backend.runtime.stores.services, {
      partition: document.partitionKey,
      where: [each.where, ['kind', '=', each.kind]],
    }),
  );
  return withKinds(backend, (await Promise.all(lists)).flat());
}

export async function childrenOf(backend: Backend, { kind, document }: Found): Promise<Found[]> {
  return withKinds(backend, await kind.children(backend.runtime.stores, document));
}

/** As a list, of one or none. */
export async function ownersOf(backend: Backend, { document }: Found): Promise<Found[]> {
  const owner = ownerOf(document);
  const stored =
    owner &&
    (await backend.runtime.stores.services.read(document.partitionKey, documentId(owner.kind, owner.name)));
  return withKinds(backend, stored ? [stored] : []);
}
