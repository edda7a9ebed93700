import pMap from 'p-map';
import type { Address } from '../../contract/address.ts';
import type { Deletion } from '../../contract/replies.ts';
import { requestRun, wakeReaders } from '../../runtime/records.ts';
import { ownKey } from '../../runtime/watch.ts';
import type { ApiKind, Backend } from '../backend.ts';
import { checkPreconditions, checkWritable, untilWritten, type Preconditions } from './preconditions.ts';
import { dependantsOf, ownersOf, type Found } from './related.ts';

export async function remove(
  backend: Backend,
  address: Address<ApiKind>,
  options: Preconditions & { readonly force: boolean },
): Promise<Deletion> {
  const { kind } = address;
  checkWritable(backend, kind);
  const { document, ...deletion } = await untilWritten(async () => {
    const stored = await kind.find(backend.runtime.stores, address);
    checkPreconditions(options, stored);
    return { document: stored, ...(await kind.remove(backend, stored, options)) };
  });
  if (deletion.gone) await announce(backend, { kind, document });
  return deletion;
}

/** The change feed shows no deletes, so the keys that must hear of one are made due. */
async function announce(backend: Backend, removed: Found): Promise<void> {
  const { runtime } = backend;
  await removed.kind.afterRemoval?.(backend, removed.document);
  const concerned = [
    removed,
    ...(await ownersOf(backend, removed)),
    ...(await dependantsOf(backend, removed)),
  ];
  await pMap(
    concerned.flatMap(({ kind, document }) => kind.keysOf(document)),
    ({ pass, key }) => requestRun(runtime, pass, key, {}),
    { concurrency: 10 },
  );
  await wakeReaders(runtime, ownKey(removed.document));
}
