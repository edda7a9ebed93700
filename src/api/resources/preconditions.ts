import { Refusal } from '../../kind/refusal.ts';
import { isConflict } from '../../reconcile/errors.ts';
import { untilNoConflict, type Document } from '../../runtime/store.ts';
import type { ApiKind, Backend } from '../backend.ts';

/** The request's `If-Match` and `If-None-Match` headers. */
export interface Preconditions {
  readonly ifMatch?: string;
  readonly ifNoneMatch?: string;
}

export function matchesTag(header: string | undefined, document: Document | undefined): boolean {
  const bare = (tag: string): string => tag.trim().replace(/^(W\/)?"|"$/g, '');
  if (header === undefined || document === undefined) return false;
  return header.trim() === '*' || header.split(',').some((tag) => bare(tag) === bare(document._etag));
}

export function checkPreconditions(
  { ifMatch, ifNoneMatch }: Preconditions,
  stored: Document | undefined,
): void {
  if (ifMatch !== undefined && !matchesTag(ifMatch, stored)) {
    throw new Refusal(412, 'If-Match: the document has changed or gone; GET it again');
  }
  if (matchesTag(ifNoneMatch, stored)) throw new Refusal(412, 'If-None-Match: the document exists');
}

export function checkWritable({ ownsClusters }: Backend, { container }: ApiKind): void {
  if (container === 'clusters' && !ownsClusters) {
    throw new Refusal(
      403,
      "the clusters container is another service's (CLUSTERS_* is set); make the change there",
    );
  }
}

/** Passes write the same documents, and losing a race to one is nothing that a caller should hear of. */
export function untilWritten<T>(readAndWrite: () => Promise<T>): Promise<T> {
  return untilNoConflict(readAndWrite).catch((error: unknown) => {
    throw isConflict(error) ? new Refusal(409, 'the document keeps changing; try again') : error;
  });
}
