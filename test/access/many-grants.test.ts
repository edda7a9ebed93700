import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { reachOf } from '../../src/access/policy.ts';
import { matches } from '../../src/runtime/matches.ts';
import { action, stored } from '../api/documents.ts';
import { grant, OID, world } from './world.ts';

const conditionsIn = (where) =>
  where.reduce(
    (sum, [, operator, value]) => sum + (operator === 'anyOf' ? conditionsIn(value.flat()) : 1),
    0,
  );

/** Cosmos tests each document against the conditions of the query, so they are what a list costs. */
async function conditionsOfList(path, count, grantAt) {
  const app = await world();
  for (let index = 0; index < count; index++) {
    const { namespace: partitionKey, ...spec } = grantAt(index);
    app.services.put(stored(grant(`many-${index}`, { principals: [OID.nobody], ...spec }), { partitionKey }));
  }
  app.services.put(stored(action('seen', {}, { slice: 'slice-0' }), { partitionKey: 'team-0' }));
  const query = app.services.query.bind(app.services);
  let conditions = 0;
  app.services.query = (asked) => ((conditions += conditionsIn(asked.where)), query(asked));
  const { body } = await app.as('nobody')('GET', path);
  expect(body.items.map(({ metadata }) => metadata.name)).toEqual(['seen']);
  return conditions;
}

const broker = (namespace, slice) => ({
  namespace: `team-${namespace}`,
  role: 'broker',
  slices: [`slice-${slice}`],
});

test.each([
  ['for slices of one namespace', 'actions', (index) => broker(0, index)],
  ['for one slice of many namespaces', 'actions', (index) => broker(index, 0)],
  ['for whole namespaces', 'actions', (index) => ({ namespace: `team-${index}`, role: 'reader' })],
  ['that have nothing in common', 'actions', (index) => broker(index, index)],
  ['that have nothing in common', 'actions/team-0', (index) => broker(index, index)],
])('500 grants %s give GET /%s no more conditions than two do', async (_, path, grantAt) => {
  expect(await conditionsOfList(path, 500, grantAt)).toBe(await conditionsOfList(path, 2, grantAt));
});

test('grants together reach just what one of them does', async () => {
  const word = fc.constantFrom('a', 'b', 'c');
  const place = { namespace: word, environment: word };
  const anyGrant = fc.oneof(
    fc.record({ ...place, role: fc.constantFrom('reader', 'admin') }),
    {
      weight: 4,
      arbitrary: fc.record({ ...place, role: fc.constant('broker'), slices: fc.subarray(['a', 'b', 'c']) }),
    },
    {
      weight: 4,
      arbitrary: fc.record({ ...place, role: fc.constantFrom('requester', 'approver'), name: word }),
    },
  );
  const anyDocument = fc
    .record({
      ...place,
      slice: word,
      kind: fc.constantFrom('SharedServiceAction', 'KeycloakUser', 'Keycloak', 'Assignment', 'AccessProfile'),
      profile: word,
      requester: word,
      type: fc.constantFrom('history', 'user', 'client'),
    })
    .map(({ namespace, environment, slice, profile, requester, ...rest }) => ({
      ...rest,
      profile,
      requester,
      id: 'id',
      partitionKey: namespace,
      environment,
      slice,
      metadata: {
        name: profile,
        requested: { principal: requester },
        labels: { environment, slice },
        owner: { kind: 'SharedServiceAction' },
      },
      spec: { slice, profile },
    }));
  const property = fc.property(
    fc.array(anyGrant, { maxLength: 12 }),
    anyDocument,
    fc.constantFrom('services', 'state'),
    fc.constantFrom('see', 'change'),
    (grants, document, container, access) => {
      const reaches = (some) =>
        matches(document, {
          where: [
            reachOf({ type: 'within', grants: some, mayChange: true, principal: 'a' }, container, access),
          ],
        });
      expect(reaches(grants)).toBe(grants.some((each) => reaches([each])));
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 5000 });
});
