import type { KindNames } from './kinds.ts';

/** Where one document is in the API. */
export interface Address<Kind extends KindNames = KindNames> {
  readonly kind: Kind;
  /** A namespace, or a subscription id. */
  readonly partition: string;
  /** Of a document in `clusters`. Without it, `name` is such a document's id. */
  readonly resourceGroup?: string;
  readonly name: string;
}

export function pathOf({ kind, partition, resourceGroup, name }: Address): string {
  const segments = resourceGroup === undefined ? [partition, name] : [partition, resourceGroup, name];
  // By way of UTF-8, since half a surrogate pair cannot be encoded.
  return [kind.plural, ...segments.map((each) => encodeURIComponent(Buffer.from(each).toString()))].join('/');
}

/** Below `/api`, where the `actions` function has assignments. No namespace can be named "-". */
export const BESIDE_ACTIONS = 'actions/-';
