import pMap from 'p-map';
import type { Address } from '../../contract/address.ts';
import type { Origin } from '../../contract/history.ts';
import type { Deletion } from '../../contract/replies.ts';
import { isDeleting } from '../../reconcile/resource.ts';
import { requestRun } from '../../runtime/records.ts';
import { ownKey } from '../../runtime/watch.ts';
import type { ApiKind, Backend } from '../backend.ts';
import { askedOf, onRecord } from './history.ts';
import { checkPreconditions, checkWritable, type Preconditions } from './preconditions.ts';
import { dependantsOf, ownersOf, type Found } from './related.ts';
import { checkMember } from './sets.ts';

export async function remove(
  backend: Backend,
  address: Address<ApiKind>,
  options: Preconditions & { readonly force: boolean; readonly origin: Origin; readonly set?: string },
): Promise<Deletion> {
  const { kind } = address;
  const { force, origin } = options;
  checkWritable(backend, kind);
  const { document, ...deletion } = await onRecord(backend, origin, async (record) => {
    const stored = await kind.find(backend.runtime.stores, address);
    checkPreconditions(options, stored);
    if (options.set !== undefined) checkMember(stored, options.set);
    if (!force && !isDeleting(stored)) await kind.admitRemoval?.(backend, stored);
    if (force || !isDeleting(stored))
      await record(askedOf(kind, stored, force ? 'delete by force' : 'delete'));
    const removal = { force, origin: kind.carriesOrigin ? origin : undefined };
    return { document: stored, ...(await kind.remove(backend, stored, removal)) };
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
  await backend.engine.wakeReaders(ownKey(removed.document));
}
