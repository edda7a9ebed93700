import { OutageError } from '../reconcile/errors.ts';

/** Well within the time that the host gives a function. */
const LONGEST = 10 * 60_000;

/**
 * Each page in turn, until `next` gives no place to go on from. It gives up on pages that never end. Only the wait for
 * them counts, and not what the reader does in between.
 */
export async function* pages<Page, Place>(
  read: (place: Place | undefined) => Promise<Page>,
  next: (page: Page, place: Place | undefined) => Place | undefined,
): AsyncGenerator<Page> {
  let place: Place | undefined;
  for (let waited = 0; waited < LONGEST;) {
    const start = Date.now();
    const page = await read(place);
    waited += Date.now() - start;
    yield page;
    place = next(page, place);
    if (place === undefined) return;
  }
  throw new OutageError(`a listing had not ended after ${LONGEST / 60_000} minutes`);
}

/** The pages of a listing that gives continuations. */
export function continued<Page extends { readonly continuation?: string }>(
  read: (continuation: string | undefined) => Promise<Page>,
): AsyncGenerator<Page> {
  return pages(read, (page) => page.continuation);
}
