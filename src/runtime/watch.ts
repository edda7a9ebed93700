// Which changes in `services` wake which of a controller's keys.
import { documentId } from '../reconcile/names.ts';
import { hasFinalizer, ownerOf } from '../reconcile/resource.ts';
import { keyText, type Key, type Wake } from '../reconcile/wakes.ts';
import type { Handler } from './handler.ts';
import { versionOf } from './inputs.ts';
import { memoOf } from './memo.ts';
import type { Pass } from './pass.ts';
import { readSchedules } from './records.ts';
import { findAll, type Clause, type Document, type Stores } from './store.ts';

type Watcher = Pick<Handler<unknown>, 'kind' | 'owns' | 'reads' | 'accepts' | 'fingerprint'>;
type Watch = Pick<Pass<'services'>, 'container' | 'filter' | 'fingerprint' | 'wakes' | 'readers'>;

/** A resource's key, in the pass that looks after it. */
export function ownKey({ partitionKey, id }: Document): Key {
  return { partition: partitionKey, name: id };
}

export function watchOf(handler: Watcher, stores: Stores): Watch {
  const { kind, owns = [], reads } = handler;
  const fingerprint = (document: Document): string => handler.fingerprint?.(document) ?? document._etag;
  const changed = (key: Key, document: Document): Wake => ({
    key,
    type: 'changed',
    version: versionOf(document, { fingerprint }),
  });
  /** One that is another controller's by now may still have effects of ours. */
  const isOurs = (resource: Document): boolean =>
    handler.accepts?.(resource) !== false || hasFinalizer(resource);

  async function keysWhere(partition: string, where: Clause<'services'>): Promise<Key[]> {
    const resources = await findAll(stores.services, { partition, where: [where, ['kind', '=', kind]] });
    return resources.filter(isOurs).map(ownKey);
  }

  /** The document's own key, its owner's, and those of its dependants. */
  async function wakes(document: Document): Promise<Wake[]> {
    const partition = document.partitionKey;
    const owner = ownerOf(document);
    const keys: Key[] = [];
    if (document.kind === kind && isOurs(document)) keys.push(ownKey(document));
    if (owner?.kind === kind) keys.push({ partition, name: documentId(kind, owner.name) });
    for (const dependants of reads?.find((each) => each.kind === document.kind)?.dependants?.(document) ?? [])
      if (dependants.kind === kind) keys.push(...(await keysWhere(partition, dependants.where)));
    return keys.map((key) => changed(key, document));
  }

  /** Most often one query for each namespace finds that nothing is stuck. */
  async function readers(documents: readonly Document[]): Promise<Wake[]> {
    const readable = documents.filter(
      (document) => reads?.some((each) => each.kind === document.kind) ?? true,
    );
    const stuck: Key[] = [];
    for (const partition of new Set(readable.map((document) => document.partitionKey)))
      stuck.push(...(await keysWhere(partition, ['status.phase', 'in', ['blocked', 'failed']])));
    const records = await readSchedules(stores.state, kind, stuck);
    return stuck.flatMap((key) => {
      const record = records.get(keyText(key));
      const { listed = [] } = memoOf(record?.memo);
      const wasRead = (document: Document): boolean =>
        record === undefined ||
        Object.hasOwn(record.seen, document.id) ||
        listed.includes(String(document.kind));
      return readable
        .filter((document) => document.partitionKey === key.partition && wasRead(document))
        .map((document) => changed(key, document));
    });
  }

  const filter: Watch['filter'] = reads
    ? [['kind', 'in', [kind, ...owns, ...reads.map((each) => each.kind)]]]
    : [];
  return { container: 'services', filter, fingerprint, wakes, readers };
}
