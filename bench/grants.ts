// What many grants cost their caller. Two brokers list the same actions: one has a single grant, and the other 500.
import pMap from 'p-map';
import { action, range, resource, subscriptionId as objectId } from './documents.ts';
import { MANUAL, median, number, row, withRig } from './rig.ts';

const RUNS = 15;
const [ONE, MANY] = [objectId(1), objectId(2)];

/** The namespace and the slice of each of the 499 further grants. */
const SPREADS = {
  'for slices of one namespace': (index) => ['default', `slice-${index}`],
  'each for its own namespace and slice': (index) => [`team-${index}`, `slice-${index}`],
};

function grant(name, principals, [partitionKey, slice]) {
  return { ...resource('AccessGrant', name, { principals, role: 'broker', slices: [slice] }), partitionKey };
}

function measure(count, label, spread) {
  return withRig({}, async (rig) => {
    const documents = [
      ...range(499).map((index) => grant(`grant-${index}`, [MANY], spread(index))),
      grant('main', [ONE, MANY], ['default', 'main']),
      ...range(count).map(action),
    ];
    await pMap(documents, (each) => rig.runtime.stores.services.create(each), { concurrency: 10 });
    const host = await rig.host(MANUAL);
    await rig.slowDown();

    async function timeFor(oid) {
      const { token } = JSON.parse(await rig.control('POST', '/tokens', { oid }));
      const start = performance.now();
      const response = await fetch(`${host.apiUrl}/api/v1/actions?limit=500`, {
        headers: { authorization: `Bearer ${token}` },
      });
      const { items } = (await response.json()) as any;
      if (items?.length !== Math.min(count, 500)) throw new Error(`the list has ${items?.length} actions`);
      return performance.now() - start;
    }
    const [one, many]: number[][] = [[], []];
    for (let run = 0; run < RUNS; run++) {
      one.push(await timeFor(ONE));
      many.push(await timeFor(MANY));
    }
    const ratio = median(many) / median(one);
    return row(
      `A page of a list of ${number(count)} actions, for a broker with 500 grants ${label}`,
      'at most 3 times as long as with one grant',
      `${number(ratio, 1)} (${number(median(many))} ms against ${number(median(one))} ms)`,
      ratio <= 3,
    );
  });
}

export function grants(scale) {
  return pMap(Object.entries(SPREADS), (spread) => measure(2000 * scale, ...spread), { concurrency: 1 });
}
