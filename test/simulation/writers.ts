// People and other programs, who write documents straight into Cosmos with no regard for what idsync is doing.
import { newDocument } from '../../src/identity/documents.ts';
import { CLUSTER_TYPE } from '../../src/identity/resource-id.ts';
import { retiredAmong } from '../../src/keycloak/commands/retired.ts';
import { setLock } from '../../src/keycloak/commands/lock.ts';
import { keyToRun, lockablesNamed } from '../../src/keycloak/commands/lockables.ts';
import { parseRecords } from '../../src/keycloak/account/records.ts';
import { wakeEntry } from '../../src/keycloak/engine/wake.ts';
import { Refusal } from '../../src/kind/refusal.ts';
import { connectionIn, SETTINGS } from './instance.ts';
import { SIGNATURE } from './invariants.ts';

const OPS = { actor: 'ops', key: 'manage' };
export const ACTION = 'SharedServiceAction';

export const identityId = (name, subscription = 'Sub-A') =>
  `/subscriptions/${subscription}/resourceGroups/Ids/providers/Microsoft.ManagedIdentity/userAssignedIdentities/${name}`;
export const clusterId = (name) =>
  `/subscriptions/Sub-A/resourceGroups/Shop/providers/${CLUSTER_TYPE}/${name}`;

export function writersOf(world) {
  const { services, clusters } = world.stores;
  const specs = new Map<string, any>();
  let writes = 0;

  /** An edit keeps the status and finalizers. An overwrite, as any write to a document being deleted is, does not. */
  function write(
    kind,
    name,
    spec,
    { environment = 'dev', overwrite = false, finalizers = undefined as any } = {},
  ) {
    const id = `${kind}:${name}`;
    const stored = services.get('default', id);
    const kept = overwrite || stored?.metadata.deletionTimestamp ? undefined : stored;
    const note = ++writes;
    const metadata = { finalizers, ...kept?.metadata, name, labels: { environment }, annotations: { note } };
    services.put({
      id,
      partitionKey: 'default',
      apiVersion: 'idsync/v1',
      kind,
      metadata,
      spec,
      status: { ...kept?.status, note },
      note,
    });
  }

  /** As the API does, but it leaves the run to the timer. Its calls answer at once, so nothing gets in between. */
  async function mark(verb, account) {
    await setLock(world, account, verb, OPS);
    await wakeEntry(world, 'default', keyToRun(account).name);
    const user = world.keycloak.realms.get(account.record.realm).get(account.record.life.id);
    const now = world.clock.now();
    const news =
      verb === 'lock' ? { lockedAt: now, everLocked: true } : { lockedAt: undefined, unlockedAt: now };
    if (user) Object.assign(user.story, news);
  }
  const api = {
    ...world.instances[0].keycloak,
    runtime: { ...world, settings: SETTINGS },
    configVault: { get: async (name) => ({ value: connectionIn(world, name), version: '1' }) },
    connect: ({ serverId = 'keycloak' }) => ({
      realm: (name) =>
        Object.fromEntries(
          Object.entries<any>(world[serverId].api(name).reads).map(([method, read]) => [
            method,
            async (...args) => read(...args),
          ]),
        ),
    }),
  };

  return {
    specs,
    api,
    async lock(verb, name, choice: object = { all: true }) {
      const address = { partition: 'default', name };
      const found = await lockablesNamed(api, world.stores, address, choice).catch((error) => {
        if (!(error instanceof Refusal)) throw error;
      });
      // The oracle follows accounts, so a lock that comes before one has tests of its own.
      for (const account of found?.accounts ?? []) if ('record' in account) await mark(verb, account);
    },
    async unlockAll() {
      const locked = world.stores.state.all().filter(({ lock }) => lock);
      for (const record of await parseRecords(world.stores, locked))
        await mark('unlock', { namespace: 'default', record });
      for (const { user } of world.keycloak.all()) user.story.lockedAt = undefined;
    },
    async purgeAll() {
      const retired = world.stores.state.all().filter(({ state }) => state === 'retired');
      for (const { subject, purge } of await retiredAmong(world, retired)) {
        const { realm, id } = subject.about.account!;
        const user = world.keycloak.realms.get(realm).get(id);
        if (user) user.story.purged = true;
        await purge(OPS);
      }
    },
    apply(kind, name, spec, options?) {
      write(kind, name, spec, options);
      specs.set(`${kind}:${name}`, spec);
    },
    /** `specs` keeps what was meant. */
    miswrite: write,
    /** A malformed document takes nothing back. */
    garble(kind, name) {
      if (specs.has(`${kind}:${name}`)) write(kind, name, { keycloak: 7, nonsense: true });
    },
    delete(kind, name) {
      const stored = services.get('default', `${kind}:${name}`);
      specs.delete(`${kind}:${name}`);
      if (!stored?.metadata.finalizers?.length) return services.drop('default', `${kind}:${name}`);
      services.put({
        ...stored,
        metadata: { deletionTimestamp: new Date(world.clock.now()).toISOString(), ...stored.metadata },
      });
    },
    remove(kind, name) {
      specs.delete(`${kind}:${name}`);
      services.drop('default', `${kind}:${name}`);
    },
    entryOf: (action) => services.all().find((document) => document.metadata.owner?.name === action),

    applyCluster(name, { controlPlane, dataPlane }: any) {
      const fresh: any = newDocument(clusterId(name), CLUSTER_TYPE);
      const stored = clusters.get(fresh.partitionKey, fresh.id);
      const operators = (names, subscription?) =>
        Object.fromEntries(names.map((each) => [each, identityId(each, subscription)]));
      const userAssignedIdentities = {
        serviceManagedIdentity: identityId('service'),
        controlPlaneOperators: operators(controlPlane),
        dataPlaneOperators: operators(dataPlane, 'Sub-B'),
      };
      const resolved = stored?.properties.identity.userAssignedIdentities ?? {};
      const keys = [...controlPlane, 'service'].map((each) => identityId(each).toUpperCase());
      clusters.put({
        ...fresh,
        note: ++writes,
        properties: {
          cosmosMetadata: { instanceVersion: (stored?.properties.cosmosMetadata.instanceVersion ?? 0) + 1 },
          customerProperties: { platform: { operatorsAuthentication: { userAssignedIdentities } } },
          serviceProviderProperties: {
            managedIdentitiesDataPlaneIdentityURL: `https://a.identity.azure.net/${name}?${SIGNATURE}`,
          },
          identity: {
            userAssignedIdentities: Object.fromEntries(
              keys.map((key) => [key, resolved[key] ?? { clientId: 'stale' }]),
            ),
          },
        },
      });
    },
    /** `change` returns the next version of the document, or nothing to remove it. */
    editClusterDocument(resourceId, change) {
      const { partitionKey, id } = newDocument(resourceId, '');
      const stored = clusters.get(partitionKey, id);
      const next = stored && change(stored, ++writes);
      if (next) clusters.put(next);
      else clusters.drop(partitionKey, id);
    },
  };
}
