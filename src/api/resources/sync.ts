// A sync only makes keys due. The timers run them, and the schedule records tell when they have.
import pMap from 'p-map';
import { keyText } from '../../reconcile/wakes.ts';
import { requestRun } from '../../runtime/records.ts';
import { ownKey } from '../../runtime/watch.ts';
import type { Backend } from '../backend.ts';
import { childrenOf, dependantsOf, type Found } from './related.ts';

const AT_ONCE = { concurrency: 10 };

/** Without `withChildren`, those are left to the sync of another kind, which may check them all at less cost. */
export async function requestSync(
  backend: Backend,
  resources: readonly Found[],
  withChildren: boolean,
): Promise<void> {
  const generations: (readonly Found[])[] = [];
  for await (const generation of reach(backend, resources, withChildren)) generations.push(generation);
  // Children first, so that an owner which sums them up does not run for nothing.
  for (const generation of generations.reverse()) {
    await pMap(
      generation.flatMap(({ kind, document }) => kind.keysOf(document)),
      ({ pass, key }) => requestRun(backend.runtime, pass, key, { force: true }),
      AT_ONCE,
    );
  }
}

/** Whether the runs that were asked for at `since`, and those that they woke, are over. */
export async function isSynced(
  backend: Backend,
  resources: readonly Found[],
  since: number,
): Promise<boolean> {
  for await (const generation of reach(backend, resources, true)) {
    for (const kind of new Set(generation.map((each) => each.kind))) {
      const documents = generation.flatMap((each) =>
        each.kind === kind && kind.keysOf(each.document).length > 0 ? each.document : [],
      );
      if (!(await kind.areSynced(backend, documents, since))) return false;
    }
  }
  return true;
}

/** The resources, then their dependants and children, then those of these. Each comes once, even in a cycle. */
async function* reach(
  backend: Backend,
  resources: readonly Found[],
  withChildren: boolean,
): AsyncGenerator<readonly Found[]> {
  const seen = new Set<string>();
  function isNew({ document }: Found): boolean {
    const size = seen.size;
    return seen.add(keyText(ownKey(document))).size > size;
  }
  const below = async (each: Found): Promise<Found[]> => [
    ...(await dependantsOf(backend, each)),
    ...(withChildren ? await childrenOf(backend, each) : []),
  ];
  for (let generation = resources.filter(isNew); generation.length > 0;) {
    yield generation;
    generation = (await pMap(generation, below, AT_ONCE)).flat().filter(isNew);
  }
}
