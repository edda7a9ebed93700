// Plain scripts that make only the calls that no implementation could avoid, through the app's own SDK adapters.
import { randomBytes } from 'node:crypto';
import pMap from 'p-map';
import { dataPlane } from '../src/adapters/data-plane.ts';
import { vaultCredentials } from '../src/adapters/vault-credential.ts';
import { newDocument, SPC_SUFFIX } from '../src/identity/documents.ts';
import { SPC_TYPE } from '../src/identity/resource-id.ts';
import { readConnection } from '../src/keycloak/server/connection.ts';
import { scan } from '../src/runtime/store.ts';
import { wire } from '../src/wiring.ts';

const { settings, runtime, keycloak }: any = wire(process.env);
const { clusters, services } = runtime.stores;
const concurrency = settings.maxConcurrentReconciles;

const floors = {
  async clusters() {
    const { source, authorityHost, armEndpoint: endpoint, callTimeout: timeout } = settings;
    const firstParty = vaultCredentials(keycloak.configVault, { ...source, authorityHost }, timeout);
    const azure = dataPlane({ ...source, firstParty, arm: { endpoint, timeout }, timeout });

    async function resolve(cluster) {
      const { customerProperties, serviceProviderProperties, identity } = cluster.properties;
      const declared = customerProperties.platform.operatorsAuthentication.userAssignedIdentities;
      const url = serviceProviderProperties.managedIdentitiesDataPlaneIdentityURL;
      const [answers, operators] = await Promise.all([
        azure.describe(url, Object.keys(identity.userAssignedIdentities)),
        azure
          .actAs(url, declared.serviceManagedIdentity)
          .then((arm) =>
            Promise.all(Object.values<string>(declared.dataPlaneOperators).map((id) => arm.get(id))),
          ),
      ]);
      if (operators.some(({ type }) => type !== 'found')) throw new Error('ARM did not find an identity');
      await clusters.create({
        ...newDocument(cluster.resourceID + SPC_SUFFIX, SPC_TYPE),
        properties: { answers, operators },
      });
      identity.userAssignedIdentities = Object.fromEntries(
        answers.map(({ resourceId, ...ids }) => [resourceId, ids]),
      );
      await clusters.replace(cluster);
    }
    const where = [['resourceType', '=', 'Microsoft.RedHatOpenShift/hcpOpenShiftClusters']] as any;
    await pMap(scan(clusters, { where }), resolve, { concurrency });
  },

  async actions(realm) {
    const namespace = 'default';
    const connection = await readConnection(keycloak.configVault, 'keycloak-sso', {
      namespace,
      environment: 'dev',
    });
    const api = keycloak.connect(connection).realm(realm);
    const known = await api.roles();

    async function create(action) {
      const { ActionType: _type, roles, ...names } = action.spec.params;
      const profile = { ...names, attributes: {} };
      const value = randomBytes(24).toString('base64url');
      if (await api.findAccount('username', profile.username)) throw new Error('the user exists');
      await keycloak.userVault.set(profile.username, JSON.stringify({ password: value }));
      const id = await api.create({ ...profile, enabled: false }, { value, temporary: false });
      await api.grant(
        id,
        known.filter(({ name }) => roles.includes(name)),
      );
      await api.update(id, { ...profile, enabled: true });
      await services.replace({ ...action, status: { phase: 'complete' } });
    }
    await pMap(
      scan(services, { partition: namespace, where: [['kind', '=', 'SharedServiceAction']] }),
      create,
      { concurrency },
    );
  },
};

const [name, ...args] = process.argv.slice(2);
const start = performance.now();
await floors[name](...args);
process.send!(performance.now() - start, () => process.exit());
