// People and other programs, who write documents straight into Cosmos with no regard for what idsync is doing.
import { newDocument } from '../../src/identity/documents.ts';
import { CLUSTER_TYPE } from '../../src/identity/resource-id.ts';
import { setLock } from '../../src/keycloak/user/lock.ts';
import { personNamed } from '../../src/keycloak/user/people.ts';
import { condemn, parseRecord, wakeEntry } from '../../src/keycloak/user/record.ts';
import { Refusal } from '../../src/kind/refusal.ts';
import { SIGNATURE } from './invariants.ts';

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

  /** As the API does, but it leaves the run to the timer. Its stores answer at once, so nothing gets in between. */
  async function mark(verb, person) {
    await setLock(world, person, verb, { actor: 'ops', key: 'manage' });
    await wakeEntry(world, 'default', person.entry);
    for (const { realm, userId } of person.records) {
      const user = world.keycloak.realms.get(realm).get(userId);
      const now = world.clock.now();
      const news =
        verb === 'lock' ? { lockedAt: now, everLocked: true } : { lockedAt: undefined, unlockedAt: now };
      if (user) Object.assign(user.story, news);
    }
  }

  return {
    specs,
    async lock(verb, name) {
      const person = await personNamed(world.stores, { partition: 'default', name } as any, verb).catch(
        (error) => {
          if (!(error instanceof Refusal)) throw error;
        },
      );
      if (person) await mark(verb, person);
    },
    async unlockAll() {
      for (const record of world.stores.state
        .all()
        .filter(({ lock }) => lock)
        .map(parseRecord))
        await mark('unlock', { namespace: 'default', entry: record.entry, records: [record] });
      for (const { user } of world.keycloak.all()) user.story.lockedAt = undefined;
    },
    async purgeAll() {
      for (const record of world.stores.state.all().filter(({ state }) => state === 'retired')) {
        const user = world.keycloak.realms.get(record.realm).get(record.userId);
        if (user) user.story.purged = true;
        await condemn(world, parseRecord(record), { stage: 'deleting', retain: false });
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
