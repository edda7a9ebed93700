// A kind of resource in `services`, from its description.
import type { KindNames } from '../contract/kinds.ts';
import type { Summary } from '../contract/replies.ts';
import type { JsonObject } from '../reconcile/json.ts';
import { documentId, nameInId } from '../reconcile/names.ts';
import { FINALIZER, finalizersOf } from '../reconcile/resource.ts';
import { isBusy, type Schedule } from '../reconcile/schedule.ts';
import type { Verdict } from '../reconcile/status.ts';
import { quote } from '../reconcile/text.ts';
import { timestamp } from '../reconcile/time.ts';
import { keyText } from '../reconcile/wakes.ts';
import { childrenOf } from '../runtime/janitor-client.ts';
import { readSchedules } from '../runtime/records.ts';
import type { Shape } from '../runtime/resources.ts';
import { requestDeletion } from '../runtime/scoped-client.ts';
import { scan, type Clause, type Document, type Path, type Stores } from '../runtime/store.ts';
import type { Problem } from '../runtime/validation.ts';
import { ownKey } from '../runtime/watch.ts';
import { declareResource, manifestSchema } from './declare.ts';
import { findResource, listResources, placeOf } from './find.ts';
import { jsonSchemaOf } from './json-schema.ts';
import type { Kind, KindContext, Trouble } from './kind.ts';
import { lacks, type Need } from './needs.ts';
import { observation, summaryOf } from './state.ts';

type Hook =
  | 'admit'
  | 'facts'
  | 'sources'
  | 'remainsOf'
  | 'checkUp'
  | 'lastReached'
  | 'needsVaults'
  | 'carriesOrigin'
  | 'history'
  | 'dependants'
  | 'afterRemoval'
  | 'isRehearsed'
  | 'inDiff'
  | 'inSyncAll';

/** Only the names and the spec are required. */
export interface Description<Spec = unknown, With = KindContext>
  extends Shape<Spec>, Pick<KindNames, 'singular' | 'plural'>, Partial<Pick<Kind<With>, Hook>> {
  /** The pass that looks after it. Without one, it is complete as soon as it is valid. */
  readonly pass?: string;
  /** The one line that tells of a valid resource with no pass. */
  summary?(spec: Spec): string;
  /** For a kind with no pass: the resources that its spec names. It is blocked while one of them does not exist. */
  needs?(spec: Spec): readonly Need[];
  /** Further fields of its row. */
  columns?(document: Document): Partial<Summary>;
  /** What a search looks at, besides the name. */
  readonly searchedBy?: readonly Path<'services'>[];
  /** Whether its pass applies children. */
  readonly hasChildren?: boolean;
  /** Its deletion undoes nothing, and only waits for other documents to go. So applying it again cancels that. */
  readonly deletionOnlyWaits?: boolean;
  /** The field of the spec that says who may read it. When that changes, what its status told the earlier readers goes. */
  readonly readersField?: string;

  /** Says why, if the document is another service's. Its spec is then not ours to judge. */
  whyForeign?(document: JsonObject): string | undefined;
  /** Faults that the spec's schema lets through: those to refuse, and one to warn of. */
  review?(input: JsonObject): { problems: readonly Problem[]; warning?: string };
  /** Adds to the JSON Schema that the spec gives. */
  refineSchema?(schema: JsonObject): JsonObject;

  /** What is particular to a verdict that is not complete. `awaitsChange`: running again is no use. */
  diagnose?(verdict: Verdict, document: Document): Partial<Trouble> & { awaitsChange?: boolean };
  /** Asked once its key is idle, for a kind whose work goes on after that. */
  isSynced?(context: With, document: Document, record: Schedule | undefined, since: number): Promise<boolean>;
  /** What stays in place if our finalizer is dropped. */
  leftBehind?(stores: Stores, document: Document): Promise<string[]>;
}

export function defineKind<Spec, With extends KindContext = KindContext>(
  description: Description<Spec, With>,
): Kind<With> {
  const { kind, singular, plural, pass, inSyncAll = pass !== undefined } = description;
  const names: KindNames = { kind, singular, plural, container: 'services', inSyncAll };
  const described = { ...description, ...names };
  const ofKind: Clause<'services'> = ['kind', '=', kind];
  const isIgnored = (document: Document): boolean =>
    description.whyForeign?.(document) !== undefined && !finalizersOf(document).includes(FINALIZER);

  async function recordsOf(
    { runtime }: With,
    documents: readonly Document[],
  ): Promise<(of: Document) => Schedule | undefined> {
    const records = pass ? await readSchedules(runtime.stores.state, pass, documents.map(ownKey)) : undefined;
    return (document) => records?.get(keyText(ownKey(document)));
  }

  const children: Kind['children'] = async ({ services }, { partitionKey, id }) =>
    description.hasChildren ? childrenOf(services, partitionKey, { kind, name: nameInId(id) }) : [];

  async function leftBehind(stores: Stores, document: Document): Promise<string[]> {
    const left: string[] = [];
    for (const finalizer of finalizersOf(document)) {
      const known = finalizer === FINALIZER ? await description.leftBehind?.(stores, document) : undefined;
      left.push(...(known ?? [`whatever the finalizer ${quote(String(finalizer))} guarded`]));
    }
    return left;
  }

  return {
    facts: async () => [],
    sources: children,
    ...described,

    schema() {
      const schema = jsonSchemaOf(manifestSchema(description));
      return description.refineSchema?.(schema) ?? schema;
    },
    placeOf,
    declare: (address, input, stored, now) => declareResource(description, address, input, stored, now),
    find: (stores, address) => findResource(described, stores, address),
    list: (stores, selection) => listResources(described, stores, selection),
    count: ({ services }) => services.count({ where: [ofKind] }),
    holds: (document) => document.kind === kind,
    shown: (document) => document,

    async summaries({ runtime }, documents) {
      const lackOf = await lacks(description, runtime.stores, documents);
      return documents.map((each) => ({
        ...summaryOf(described, each, isIgnored(each)),
        ...lackOf(each)?.standing,
      }));
    },
    async observe(context, documents) {
      const recordOf = await recordsOf(context, documents);
      const lackOf = await lacks(description, context.runtime.stores, documents);
      return documents.map((each) => {
        const [seen, lack] = [observation(described, each, isIgnored(each), recordOf(each)), lackOf(each)];
        return lack ? { ...seen, detail: { ...seen.detail, ...lack.standing }, trouble: lack.trouble } : seen;
      });
    },
    async *suspects({ services }, cutoff) {
      const signs: Clause<'services'>[][] = [
        [['status.phase', 'in', ['failed', 'blocked']]],
        [
          ['status.phase', 'in', ['in-progress', 'modified']],
          ['_ts', '<=', Math.floor(cutoff / 1000)],
        ],
        [['metadata.deletionTimestamp', '<=', timestamp(cutoff)]],
      ];
      // With no pass there is no status, and only a look at each tells whether it is valid.
      for (const where of pass ? signs : [[]]) yield* scan(services, { where: [...where, ofKind] });
    },

    keysOf: (document) => (pass && !isIgnored(document) ? [{ pass, key: ownKey(document) }] : []),
    documentOf: (of) =>
      of.pass === pass && of.key.name.startsWith(documentId(kind, '')) ? of.key.name : undefined,
    dependants: (document) => (isIgnored(document) ? [] : (description.dependants?.(document) ?? [])),
    children,
    async areSynced(context, documents, since) {
      // The records before the documents: once they say that a run is over, those show what it did.
      const recordOf = await recordsOf(context, documents);
      if (documents.some((each) => isBusy(recordOf(each), context.runtime.clock.now()))) return false;
      for (const each of documents)
        if ((await description.isSynced?.(context, each, recordOf(each), since)) === false) return false;
      return true;
    },
    async remove({ runtime: { stores, clock } }, document, { force, origin }) {
      if (!force) {
        const kept = await requestDeletion(stores.services, document, clock.now(), origin);
        return { gone: kept === undefined, leftBehind: [] };
      }
      const left = await leftBehind(stores, document);
      await stores.services.remove(document);
      return { gone: true, leftBehind: left };
    },
  };
}
