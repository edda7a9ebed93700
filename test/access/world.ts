// One tenant's documents and accounts, and callers who stand in every relation to them.
import { entryName } from '../../src/keycloak/names.ts';
import { newRecord } from '../../src/keycloak/account/plan/patch.ts';
import { recordId, saveRecord } from '../../src/keycloak/account/records.ts';
import { draftOf } from '../../src/runtime/history.ts';
import { withOrigin } from '../../src/runtime/origin.ts';
import {
  action,
  cluster,
  clusterPath,
  identityId,
  keycloak,
  resource,
  slice,
  stored,
} from '../api/documents.ts';
import { memoryApi } from '../api/memory-api.ts';

const NAMES = [
  'apiAdmin',
  'admin',
  'reader',
  'broker',
  'otherSlice',
  'otherEnvironment',
  'otherNamespace',
  'nobody',
  'requester',
  'approver',
];
export const OID = Object.fromEntries(
  NAMES.map((name, index) => [name, `0000000a-0000-4000-8000-00000000000${index}`]),
);

/** It is in all that is the tenant's, and in no request. */
export const CANARY = 'canary';
const place = { keycloak: 'one', realm: 'shop' };
export const RETIRED_ID = recordId({ ...place, username: `${CANARY}-gone` }).slice('user:'.length);

export const grant = (name, spec, metadata = {}) => resource('AccessGrant', name, spec, metadata);
export const inEnvironment = (environment) => ({ labels: { environment } });

/** What PUT takes, for a document named `one` of each kind. */
export const ONE = {
  Cluster: cluster('one'),
  ServiceProviderCluster: {},
  ManagedIdentity: resource('ManagedIdentity', 'one', { resourceId: identityId('one') }),
  Keycloak: keycloak('one'),
  AccessProfile: resource('AccessProfile', 'one', {
    ...place,
    roles: ['editor'],
    requesters: [OID.requester],
    approvers: [OID.approver],
  }),
  SharedServiceSlice: slice('one', place),
  KeycloakUser: resource('KeycloakUser', 'one', { ...place, username: 'one' }),
  SharedServiceAction: action('one', { username: 'two' }, { slice: 'one' }),
  Assignment: resource('Assignment', 'one', { username: 'one', profile: 'one' }),
  KeycloakWorkload: resource('KeycloakWorkload', 'one', {
    ...place,
    clientId: 'one',
    identity: 'one',
    identityProvider: 'azure',
  }),
  AccessGrant: grant('one', { principals: [], role: 'reader' }),
};

export async function world(env = {}) {
  const app = memoryApi({ API_ADMINS: OID.apiAdmin, ...env });
  await app.manage('PUT', clusterPath('one'), cluster('one'));
  const status = { phase: 'failed', message: CANARY };
  const finalizers = ['idsync/cleanup'];
  for (const { metadata, ...document } of Object.values(ONE).filter(({ apiVersion }) => apiVersion))
    app.services.put(stored({ ...document, metadata: { ...metadata, finalizers } }, { status }));
  const origin = { actor: 'requester', principal: OID.requester };
  app.services.put(withOrigin(await app.services.read('default', 'Assignment:one'), origin));

  const record = (username, life, fields) =>
    saveRecord(app.state, 'default', undefined, {
      ...newRecord(
        { ...place, username, environment: 'dev', server: { secret: 'keycloak-sso' } },
        { ...life, id: username },
      ),
      ...fields,
    });
  const owned = { entry: `KeycloakUser:${entryName('one')}`, action: 'one', slice: 'one' };
  const retirement = { retiredAt: 1, until: 9e12, cause: 'deletion' };
  await record(CANARY, { stage: 'live' }, { owner: { entry: 'KeycloakUser:one' } });
  await record(`${CANARY}-gone`, { stage: 'retired', retirement }, { formerOwner: owned });
  const happening = { time: new Date().toISOString(), type: 'change', actor: CANARY, what: [CANARY] };
  app.state.put(draftOf('default', { nonce: 'n', ...owned, environment: 'dev', happening }));
  const asked = { entry: 'Assignment:one', profile: 'one', requester: OID.requester };
  app.state.put(draftOf('default', { nonce: 'a', ...asked, environment: 'dev', happening }));

  const grants = {
    admin: [{ role: 'admin' }],
    reader: [{ role: 'reader' }],
    broker: [{ role: 'broker', slices: ['one'] }],
    otherSlice: [{ role: 'broker', slices: ['other'] }],
    otherEnvironment: [{ role: 'admin' }, inEnvironment('prod')],
    otherNamespace: [{ role: 'admin' }, {}, { partitionKey: 'other' }],
  };
  for (const [name, [spec, metadata, fields]] of Object.entries(grants))
    app.services.put(
      stored(grant(name.toLowerCase(), { principals: [OID[name]], ...spec }, metadata), fields),
    );

  const as =
    (who) =>
    (method, path, body?, headers = {}) =>
      app.call(method, `v1/${path}`, body, { authorization: `Bearer ${OID[who]}`, ...headers });
  return { ...app, as };
}
