import type { Selection } from '../../kind/kind.ts';
import { Refusal } from '../../kind/refusal.ts';
import type { Page } from '../../runtime/store.ts';
import type { ApiKind, Backend } from '../backend.ts';

// Cosmos's tokens are JSON, which callers would have to escape, and which goes back to it in a header.
const MARK = 'v1:';

/** One page, with a continuation that is safe in a URL. It can be short, or empty, while more follow. */
export async function list({ runtime }: Backend, kind: ApiKind, selection: Selection): Promise<Page> {
  const from = selection.continuation && unwrap(selection.continuation);
  const { documents, continuation } = await kind.list(runtime.stores, { ...selection, continuation: from });
  return { documents, continuation: continuation && Buffer.from(MARK + continuation).toString('base64url') };
}

/** One page that is full, unless it is the last. */
export async function listFully(backend: Backend, kind: ApiKind, selection: Selection): Promise<Page> {
  let page = await list(backend, kind, selection);
  while (page.continuation !== undefined && page.documents.length < selection.limit) {
    const limit = selection.limit - page.documents.length;
    const next = await list(backend, kind, { ...selection, limit, continuation: page.continuation });
    page = { ...next, documents: [...page.documents, ...next.documents] };
  }
  return page;
}

function unwrap(continuation: string): string {
  const text = Buffer.from(continuation, 'base64url').toString();
  if (text.startsWith(MARK) && /^[ -~]+$/.test(text)) return text.slice(MARK.length);
  throw new Refusal(400, 'continuation: must be the one that the previous page gave');
}
