import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { isObject, withValue } from '../../src/reconcile/json.ts';
import { action, setUp, slice } from './workload.ts';
import { newWorld } from './world.ts';
import { ACTION } from './writers.ts';

const CASES = 30;
const NAMES = fc.constantFrom(
  '',
  '.',
  '..',
  'a/b',
  '__proto__',
  'constructor',
  'sso',
  'Keycloak',
  '\ud800',
  'x'.repeat(300),
);
const VALUES = fc.oneof(
  fc.jsonValue({ maxDepth: 3, stringUnit: 'binary' }),
  NAMES,
  NAMES.map((name) => JSON.parse(`{${JSON.stringify(name)}: [${JSON.stringify(name)}]}`)),
);

/** Every path in a document but Cosmos's own. */
function pathsIn(value, path: string[] = []): string[][] {
  if (!isObject(value)) return [];
  return Object.keys(value)
    .filter((key) => path.length > 0 || !/^(_|id$|partitionKey$)/.test(key))
    .flatMap((key) => [[...path, key], ...pathsIn(value[key], [...path, key])]);
}

const named = (id) => (document) => document.id.startsWith(id);
const typed = (type) => (document) =>
  document.resourceType.endsWith(type) && document.resourceID.includes('victim');

test.each([
  ['a cluster', 'clusters', typed('hcpOpenShiftClusters')],
  ['a ServiceProviderCluster', 'clusters', typed('serviceProviderClusters')],
  ['a Keycloak', 'services', named('Keycloak:victim')],
  ['a slice', 'services', named('SharedServiceSlice:victim')],
  ['an action', 'services', named(`${ACTION}:victim`)],
  ["an action's entry", 'services', named('KeycloakUser:victim-')],
  ['an entry', 'services', ({ id }) => id === 'KeycloakUser:victim'],
])(
  'arbitrary JSON anywhere in %s breaks no pass, starts no loop and holds up nothing else',
  async (_, container, isVictim) => {
    const cases = await fc.sample(fc.tuple(fc.nat(), VALUES), { seed: 1, numRuns: CASES });
    for (const [seed, [where, value]] of cases.entries()) {
      const world = newWorld(seed, { wellFormed: false });
      const { stores, clock, keycloak } = world;
      const writers = setUp(world);
      const environment = 'prod';
      writers.apply(
        'Keycloak',
        'victim',
        { connectionSecret: 'prod', realms: [{ name: 'vault', prune: 'all' }] },
        { environment },
      );
      writers.apply('SharedServiceSlice', 'victim', slice('vault', 'victim'), { environment });
      writers.apply(ACTION, 'victim', action({ username: 'prod-victim', roles: ['viewer'] }, 'victim'), {
        environment,
      });
      writers.apply('KeycloakUser', 'victim', {
        keycloak: 'sso',
        realm: 'shop',
        username: 'victim',
        attributes: {},
      });
      writers.applyCluster('victim', { controlPlane: ['kms'], dataPlane: ['disk'] });
      await clock.advance(20_000);

      const victim = stores[container].all().find(isVictim);
      const path = pathsIn(victim)[where % pathsIn(victim).length];
      const about = `${path.join('.')} = ${JSON.stringify(value)}`;
      stores[container].put(withValue(victim, path, value));
      writers.apply(ACTION, 'bystander', action({ username: 'bystander' }));
      writers.applyCluster('bystander', { controlPlane: ['kms'], dataPlane: [] });
      await clock.advance(40_000);

      world.writes = [];
      await clock.advance(20_000);
      const records = stores.state.all().filter(({ type }) => type === 'schedule');
      // A well-formed name of something that does not exist fails, and says so.
      const failing = records.filter(
        ({ state, key }) =>
          state === 'failing' && stores.services.get('default', key)?.status?.phase !== 'failed',
      );
      // What has failed is looked at again now and then. A loop would write at every poll.
      expect(world.writes.length, about).toBeLessThan(30);
      expect([...world.violations, ...world.thrown, ...failing], about).toEqual([]);
      for (const { message } of records.filter(({ state }) => state === 'blocked')) {
        expect(message, about).toMatch(
          /^\S.*: (must|is |unknown field)|waiting for|does not exist|is being deleted|suspended/,
        );
      }
      expect(keycloak.find('shop', 'username', 'bystander')?.enabled, about).toBe(true);
      expect(
        records.filter(({ key }) => key.endsWith('/bystander')).map(({ state }) => state),
        about,
      ).toEqual(Array(3).fill('succeeded'));
    }
  },
);
