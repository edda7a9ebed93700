// All that is read before a workload is planned. What cannot be read is a fact too, so that it holds nothing else up.
import pMap from 'p-map';
import { parse as parseUuid, v5 as uuidV5 } from 'uuid';
import { textAt } from '../../reconcile/json.ts';
import { documentId, nameInId } from '../../reconcile/names.ts';
import { environmentOf, hasFinalizer, isDeleting } from '../../reconcile/resource.ts';
import { blocked, type Verdict } from '../../reconcile/status.ts';
import { nameSchema, parseResource } from '../../runtime/resources.ts';
import type { Draft } from '../../runtime/store.ts';
import { readCeiling, type Ceiling } from '../access/ceiling.ts';
import { effective, type Access } from '../access/effective.ts';
import { WORKLOAD, type WorkloadSpec } from '../kinds.ts';
import type { Grant } from '../ports.ts';
import { isMisplaced, verdictOnError, type Fault } from '../reasons.ts';
import { resolveRoles } from '../server/catalog.ts';
import type { Context } from '../server/context.ts';
import { realmIn, type Opened, type Realm } from '../server/servers.ts';
import { SERVICE_ACCOUNT, type Standing, type WorkloadClient } from './ports.ts';
import { clientsOf, holderOf, viaOf, type StoredClient } from './record.ts';

type Workload<Declared = { readonly home: Home }> = {
  readonly id: string;
  /** What its clients are marked with. */
  readonly mark: string;
  readonly environment: string;
  /** Where it is, and the most that it may have. A malformed document says some of that. */
  readonly ceiling: Ceiling;
} & (
  | ({ readonly type: 'declared'; readonly spec: WorkloadSpec } & Declared)
  | { readonly type: 'malformed'; readonly verdict: Verdict }
  | { readonly type: 'deleting' }
  | { readonly type: 'missing' }
);

/** The declared realm, or why that cannot be managed. */
type Home = { readonly place: Place; readonly desired: Desired } | { readonly obstacle: Verdict };

/** A realm in which the workload has, or is to have, a client. */
export interface Place {
  readonly keycloak: string;
  readonly environment: string;
  readonly realm: Realm;
  /** The realm's. Undefined if no Keycloak resource lists it. */
  readonly deleteAfter: number | undefined;
  readonly records: readonly StoredClient[];
  /** The id of a client that idsync makes here. */
  readonly newId: string;
  readonly client?: WorkloadClient;
  readonly account?: { readonly id: string; readonly enabled: boolean };
  /** Its roles and groups. */
  readonly grants: readonly Grant[];
}

/** What the declared realm makes of the spec. */
export interface Desired {
  readonly roles: readonly Grant[];
  /** What Keycloak gives a new service account. */
  readonly defaults: readonly Grant[];
  readonly unknownRoles: readonly Fault[];
  /** Undefined if idsync may not list the providers. */
  readonly hasProvider: boolean | undefined;
  /** Another client with the declared `clientId`. */
  readonly namesake?: WorkloadClient;
  /** The id of another workload that has the identity. */
  readonly holder?: string;
  /** Another client that trusts the principal. */
  readonly sharer?: WorkloadClient;
}

export interface Unreached {
  readonly records: readonly StoredClient[];
  readonly obstacle: Verdict;
  /** The server says that it has no such realm. */
  readonly isMissing: boolean;
}

export interface Facts {
  readonly now: number;
  readonly workload: Workload;
  readonly access: Access;
  /** Undefined if it has no document. */
  readonly identity: Standing | undefined;
  readonly places: readonly Place[];
  readonly unreached: readonly Unreached[];
}

/** Stored client ids depend on it: never change it. */
const ID_NAMESPACE = parseUuid('6b7c1f0e-52d4-4a8b-9d37-0c5e8a41f2b9');

function workloadOf(namespace: string, id: string, document: Draft | undefined): Workload<unknown> {
  const common = {
    id,
    mark: `${namespace}/${nameInId(id)}`,
    environment: environmentOf(document) ?? '',
    ceiling: readCeiling(document?.spec),
  };
  if (document === undefined) return { ...common, type: 'missing' };
  if (isDeleting(document)) return { ...common, type: 'deleting' };
  const parsed = parseResource(WORKLOAD, document);
  if (!parsed.ok) return { ...common, type: 'malformed', verdict: blocked(parsed.message) };
  const { spec } = parsed.value;
  const { roles = [], clientRoles = {} } = spec;
  return {
    ...common,
    type: 'declared',
    spec,
    ceiling: { ...common.ceiling, roles, clientRoles, groups: [] },
  };
}

export async function readFacts(context: Context, id: string, document: Draft | undefined): Promise<Facts> {
  const { runtime } = context.options;
  const workload = workloadOf(context.namespace, id, document);
  const records = await clientsOf(runtime.stores.state, context.namespace, id);
  const environment = workload.environment || (records[0]?.record.environment ?? '');
  const identity = await standingOf(context, textAt(document, 'spec', 'identity'), environment);

  const { keycloak = '', realm = '' } = workload.ceiling;
  // With its records lost, the spec is the last trace of a client. Only one that has had a record has the finalizer.
  const isTraced = records.length === 0 && hasFinalizer(document) && nameSchema.safeParse(keycloak).success;
  const ways = [
    ...(workload.type === 'declared' || (isTraced && realm) ? [{ keycloak, realm, environment }] : []),
    ...records.map(({ record }) => record),
  ];
  const opened: Way[] = [];
  for (const way of ways)
    opened.push({
      ...way,
      ...(await context.open(way, 'realmKey' in way ? viaOf(way) : way)),
      records: records.filter(({ record }) => record === way),
    });

  const seen = await pMap(merged(opened), (way) => readPlace(way, workload.mark), { concurrency: 1 });

  async function homeOf(spec: WorkloadSpec): Promise<Home> {
    // The declared way is the first.
    const place = seen[0] as Place | Unreached;
    if ('obstacle' in place) return place;
    if (opened[0]?.opened.type === 'unmanaged') return opened[0].opened;
    return readDesired(context, place, id, spec, identity).then(
      (desired) => ({ place, desired }),
      (error: unknown) => ({ obstacle: verdictOnError(error) }),
    );
  }
  const now = runtime.clock.now();
  const owner = { lockOut: false, isValid: workload.type === 'declared' };
  return {
    now,
    access: effective([{ document: id, grants: workload.ceiling, owner }], {}, now),
    workload: workload.type === 'declared' ? { ...workload, home: await homeOf(workload.spec) } : workload,
    identity,
    places: seen.filter((each) => 'realm' in each),
    // A spec that leads nowhere is no trace of a client.
    unreached: seen
      .filter((each) => 'obstacle' in each)
      .filter((each) => each.records.length > 0 || !isMisplaced(each.obstacle)),
  };
}

async function standingOf(
  { options: { identities }, read }: Context,
  name: string | undefined,
  environment: string,
): Promise<Standing | undefined> {
  if (name === undefined || !nameSchema.safeParse(name).success) return { type: 'unknown' };
  const document = await read(documentId(identities.kind, name));
  // One with no environment is malformed, which is not to be gone.
  const isVisible =
    document && !isDeleting(document) && (environmentOf(document) ?? environment) === environment;
  return isVisible ? identities.standingOf(document) : undefined;
}

type Way = Pick<Place, 'keycloak' | 'environment' | 'records'> & { opened: Opened; deleteAfter?: number };

/** Several names can lead to one realm, and its client must not be taken for one that the workload has left. */
function merged(ways: readonly Way[]): Way[] {
  const byRealm = new Map<unknown, Way>();
  for (const way of ways) {
    const key = realmIn(way.opened)?.key ?? way;
    const first = byRealm.get(key);
    byRealm.set(key, first ? { ...first, records: [...first.records, ...way.records] } : way);
  }
  return [...byRealm.values()];
}

async function readPlace(
  { opened, keycloak, environment, deleteAfter, records }: Way,
  mark: string,
): Promise<Place | Unreached> {
  if (opened.type === 'closed' || opened.type === 'missing')
    return { records, obstacle: opened.obstacle, isMissing: opened.type === 'missing' };
  const { realm } = opened;
  const { api, catalog } = realm;
  // The id alone shows that idsync made the client, whatever is lost and whatever has been done to it.
  const newId = uuidV5(Buffer.from(`${catalog.info.id}/${mark}`), ID_NAMESPACE);
  try {
    let client = await api.client(newId);
    // An import of the realm can give it another. A copy has the mark too, but not the recorded name.
    for (const { record } of records)
      client ??= [await api.findClient(record.clientId)].find((found) => found?.mark === mark);
    const account =
      client && !client.altered.includes(SERVICE_ACCOUNT) ? await api.serviceAccount(client.id) : undefined;
    const grants = account ? [...(await api.rolesOf(account.id)), ...(await api.groupsOf(account.id))] : [];
    return { keycloak, environment, realm, deleteAfter, records, newId, client, account, grants };
  } catch (error) {
    return { records, obstacle: verdictOnError(error), isMissing: false };
  }
}

async function readDesired(
  { stores, namespace }: Context,
  { realm: { api, catalog, key }, client, account, records }: Place,
  id: string,
  spec: WorkloadSpec,
  identity: Standing | undefined,
): Promise<Desired> {
  const { roles, faults } = await resolveRoles(spec, catalog);
  const isDefault = (role: Grant): boolean => role.id === catalog.info.defaultRoleId;
  const resource = identity?.resource;
  const isHeld = records.some(({ record }) => record.resource === resource && record.realmKey === key);
  const holder = resource && !isHeld ? await holderOf(stores.state, namespace, key, resource) : undefined;
  const trusting = identity?.type === 'exists' ? await api.clientsTrusting(identity.principalId) : [];
  return {
    roles,
    defaults: account
      ? []
      : [...(await catalog.roles()).filter(isDefault), ...(await catalog.defaultGroups())],
    unknownRoles: faults,
    hasProvider: (await catalog.identityProviders())?.includes(spec.identityProvider),
    namesake: client?.clientId === spec.clientId ? undefined : await api.findClient(spec.clientId),
    holder: holder === id ? undefined : holder,
    sharer: trusting.find((other) => other.id !== client?.id && other.provider === spec.identityProvider),
  };
}
