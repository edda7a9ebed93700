// A preview is the steps that then run: for accounts and for clients, whatever was edited or changed by hand.
import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { accounts } from '../../src/keycloak/account/reconciler.ts';
import { clients } from '../../src/keycloak/client/reconciler.ts';
import { setLock } from '../../src/keycloak/commands/lock.ts';
import { preview } from '../../src/keycloak/engine/preview.ts';
import { reconcile } from '../../src/keycloak/engine/run.ts';
import { wakeEntry } from '../../src/keycloak/engine/wake.ts';
import { requestContext } from '../../src/keycloak/server/context.ts';
import { newServers } from '../../src/keycloak/server/servers.ts';
import { runKey } from '../../src/runtime/runner.ts';
import { addClients } from './clients.ts';
import { setUp, SSO } from './workload.ts';
import { newWorld } from './world.ts';
import { identityId } from './writers.ts';

/** The lines of a preview that stand for no write. */
const NOTE = /^(adopt the|bring back|retire:|leave in|renamed)/;
const maybe = (...values) => fc.constantFrom(undefined, ...values);
const roles = fc.option(fc.subarray(['viewer', 'editor', 'veiwer']), { nil: undefined });

/** `edits` are each previewed, and then run. Gives the types of the writes that were compared. */
async function compare(reconciler, kind, deleteAfter, prepare, edits) {
  const world = newWorld(1, { wellFormed: false, hasWorkloads: true });
  const realms = SSO.realms.map((realm) => ({ ...realm, prune: 'owned', deleteAfter }));
  const writers = setUp(world, { ...SSO, realms });
  const byHand = prepare(world, writers);
  await world.clock.advance(15_000);
  world.frozen = true;
  const { keycloak: options, passes } = world.instances[0];
  const [id, sent] = [`${kind}:ann`, [] as any[]];
  const watched = {
    ...reconciler,
    send: (round, record, write) => (sent.push({ record, write }), reconciler.send(round, record, write)),
  };
  const pass = {
    ...passes.at(-1),
    reconcile: (key, run) => reconcile(watched, options, newServers(options), key, run),
  };

  for (const { spec, change, lock } of edits) {
    if (spec)
      writers.apply(kind, 'ann', { keycloak: 'sso', realm: 'shop', ...JSON.parse(JSON.stringify(spec)) });
    else writers.delete(kind, 'ann');
    byHand(change);
    const document = world.stores.services.get('default', id);
    if (document && lock)
      await setLock(world, { namespace: 'default', document } as any, lock, { actor: 'ops' });

    const from = sent.length;
    const { changes } = await world.clock.run(preview(watched, requestContext(options, 'default'), [id]));
    expect(sent).toHaveLength(from);
    await wakeEntry(world, 'default', id);
    await world.clock.run(runKey(options.runtime, pass, { partition: 'default', name: id }, []));
    // A preview puts together the steps of each client.
    const byPlace = Map.groupBy(sent.slice(from), ({ record }) => reconciler.wording.nameOf(record).place);
    expect([...byPlace.values()].flat().flatMap(({ write }) => reconciler.wording.describe(write))).toEqual(
      changes.flatMap(({ details }) => details).filter((line) => !NOTE.test(line)),
    );
  }
  return sent.map(({ write }) => write.type);
}

async function typesCompared(reconciler, kind, spec, changes, prepare) {
  const edit = fc.record({
    spec: fc.option(spec, { freq: 4 }),
    change: maybe(undefined, ...changes),
    lock: maybe(undefined, undefined, 'lock', 'unlock'),
  });
  const types = new Set<string>();
  await fc.assert(
    fc.asyncProperty(
      fc.constantFrom('0s', '7d'),
      fc.array(edit, { minLength: 2, maxLength: 5 }),
      async (deleteAfter, edits) => {
        for (const type of await compare(reconciler, kind, deleteAfter, prepare, edits)) types.add(type);
      },
    ),
    { seed: 1, numRuns: 150 },
  );
  return [...types].sort().join(' ');
}

test('for an account', async () => {
  const spec = fc.record({
    username: fc.constant('ann'),
    firstName: maybe('Ann', 'Bo'),
    enabled: maybe(true, false),
    roles,
    groups: maybe([], ['/staff']),
    password: maybe(undefined, 'none'),
    passwordRevision: maybe(1, 2),
    adopt: maybe(true),
  });
  const types = await typesCompared(
    accounts,
    'KeycloakUser',
    spec,
    ['disable', 'rename', 'delete'],
    ({ keycloak }) =>
      (change) => {
        const ann = keycloak.find('shop', 'username', 'ann');
        if (ann && change === 'delete') keycloak.realms.get('shop').delete(ann.id);
        else if (ann && change)
          Object.assign(ann, change === 'disable' ? { enabled: false } : { firstName: 'Other' });
      },
  );
  expect(types).toBe(
    'create delete deleteSecret disable enable grant removePassword revoke setPassword signOut storeSecret update',
  );
});

test('for a client', async () => {
  const spec = fc.record({
    realm: fc.constantFrom('shop', 'shop', 'lab'),
    clientId: fc.constantFrom('ann', 'ann', 'bo'),
    identity: fc.constantFrom('one', 'one', 'two', 'none'),
    identityProvider: fc.constant('entra'),
    roles,
  });
  const changes = [{ enabled: false }, { principalId: 'intruder' }, { altered: ['publicClient'] }];
  const types = await typesCompared(clients, 'KeycloakWorkload', spec, changes, (world, writers) => {
    const { all } = addClients(world.keycloak, () => {});
    for (const name of ['one', 'two'])
      writers.apply('ManagedIdentity', name, { resourceId: identityId(name) });
    return (change) => all().forEach((client) => Object.assign(client, change));
  });
  expect(types).toBe('create delete disable grant rename reset revoke trust');
});
