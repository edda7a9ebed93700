// Every choice about a workload's clients: the steps to take, and the verdict once none is left.
import { sameJson } from '../../reconcile/json.ts';
import { nameInId } from '../../reconcile/names.ts';
import { blocked, type Verdict } from '../../reconcile/status.ts';
import { quote } from '../../reconcile/text.ts';
import { mustLose, renamedAmong, takesBack, withGiven, type Allowance } from '../access/given.ts';
import { describeGrant } from '../access/grants.ts';
import { DELETE_AFTER, REALM_GONE_AFTER } from '../account/plan/leaving.ts';
import type { WorkloadSpec } from '../kinds.ts';
import type { Grant } from '../ports.ts';
import { besides, failed, inProgress, isFor, type Fault } from '../reasons.ts';
import type { Desired, Facts, Place, Unreached } from './facts.ts';
import type { Trust } from './ports.ts';
import type { ClientRecord, StoredClient } from './record.ts';

/** One call that changes Keycloak. */
export type Write =
  | { readonly type: 'create' | 'rename'; readonly clientId: string }
  | { readonly type: 'reset'; readonly settings: readonly string[] }
  | { readonly type: 'trust'; readonly trust: Trust }
  | { readonly type: 'grant' | 'revoke'; readonly grants: readonly Grant[] }
  | { readonly type: 'disable' | 'delete' | 'enableAccount' };

export type Step =
  | (Write & { readonly place: Place })
  /** Puts `next` in the place of the records. */
  | { readonly type: 'record'; readonly records: readonly StoredClient[]; readonly next?: ClientRecord };

interface Plan {
  readonly steps: readonly Step[];
  /** Undefined once nothing is left to do for a workload that is being deleted, or is gone. */
  readonly verdict: Verdict | undefined;
}

export const IDENTITY_GONE = 'IdentityGone';
export const IDENTITY_UNKNOWN = 'IdentityUnknown';
/** Its identity's status wakes it, so this is only a fallback. */
const WAIT = 60_000;

export function planWorkload(facts: Facts): Plan {
  const { workload, places, unreached } = facts;
  if (workload.type === 'missing' || workload.type === 'deleting') {
    // A missing document asks for nothing. Pruning decides about its clients, within maxPrune.
    const leaves = ({ records }: Pick<Place, 'records'>): boolean =>
      workload.type === 'deleting' ||
      records.some(({ record }) => record.condemned ?? record.keptUntil !== undefined);
    const isAtRest = ({ records }: Unreached): boolean =>
      records.length > 0 && records.every(({ record }) => (record.keptUntil ?? 0) > facts.now);
    const lost = unreached
      .filter((each) => leaves(each) && !isAtRest(each))
      .map((each) => giveUp(each, facts.now));
    const steps = [
      ...places.filter(leaves).flatMap((place) => retirement(facts, place)),
      ...lost.flatMap((each) => each.steps),
    ];
    return { steps, verdict: lost.find((each) => each.verdict)?.verdict };
  }

  // Access ends whatever else is wrong.
  const withdrawn = formerPlaces(facts).flatMap((place) =>
    place.records.some(({ record }) => record.purgedBy) ? deletion(place) : withdrawals(facts, place),
  );
  const unseen = unreached.find(({ records }) => records.some(({ record }) => record.resource));
  const unfinished = (steps: readonly Step[], verdict: Verdict): Plan => ({
    steps: [...withdrawn, ...steps],
    verdict: unseen && verdict.phase !== 'complete' ? besides(verdict, unseen.obstacle) : verdict,
  });
  if (workload.type === 'malformed') return unfinished([], workload.verdict);
  const { home } = workload;
  if ('obstacle' in home) return unfinished([], home.obstacle);
  if (unseen && isFor(unseen.obstacle, 'ServerChanged')) return unfinished([], unseen.obstacle);

  const { steps, verdict } = converge(facts, workload.spec, home.place, home.desired);
  if (steps.length > 0 || verdict.phase !== 'complete') return unfinished(steps, verdict);
  // The new client comes first. Only once it is seen to be ready do those in other realms go.
  const lost = unreached
    .filter(({ records }) => records.some(({ record }) => (record.keptUntil ?? 0) <= facts.now))
    .map((each) => giveUp(each, facts.now));
  return {
    steps: [...planRetirements(facts), ...lost.flatMap((each) => each.steps)],
    verdict: lost.find((each) => each.verdict)?.verdict ?? verdict,
  };
}

/** What follows once the declared client is ready. */
export function planRetirements(facts: Facts): Step[] {
  return formerPlaces(facts).flatMap((place) => retirement(facts, place));
}

export function recordsIn({ places, unreached }: Facts): StoredClient[] {
  return [...places, ...unreached].flatMap(({ records }) => records);
}

function formerPlaces({ workload, places }: Facts): Place[] {
  const own = workload.type === 'declared' && 'place' in workload.home && workload.home.place;
  return places.filter((place) => place !== own);
}

const holds = ({ records }: Place, resource: string | undefined): boolean =>
  resource !== undefined && records.some(({ record }) => record.resource === resource);

/** An identity of which Azure has said nothing changes nothing, unless it is another than the client had. */
function mayKeepTrust({ identity }: Facts, place: Place): boolean {
  if (identity?.type === 'exists') return place.client?.principalId === identity.principalId;
  return identity?.type === 'unknown' && (identity.resource === undefined || holds(place, identity.resource));
}

function disabling(place: Place): Step[] {
  return place.client?.enabled || place.client?.principalId ? [{ type: 'disable', place }] : [];
}

function allowanceOf({ access }: Facts, { records }: Place, desired?: Desired): Allowance {
  const given = records.flatMap(({ record }) => record.given ?? []);
  return { access, given, target: desired && { grants: desired.roles } };
}

function withdrawals(
  facts: Facts,
  place: Place,
  mayTrust = mayKeepTrust(facts, place),
  desired?: Desired,
): Step[] {
  const grants = place.grants.filter((grant) => mustLose(allowanceOf(facts, place, desired), grant));
  return [...(mayTrust ? [] : disabling(place)), ...mapping('revoke', place, grants)];
}

function mapping(type: 'grant' | 'revoke', place: Place, grants: readonly Grant[]): Step[] {
  return grants.length > 0 ? [{ type, place, grants }] : [];
}

function recording({ records }: Pick<Place, 'records'>, next?: ClientRecord): Step[] {
  const stored = records.map(({ record }) => record);
  return sameJson(stored, next ? [next] : []) ? [] : [{ type: 'record', records, next }];
}

function recordAt({ keycloak, environment, realm }: Place, entry: string, clientId: string): ClientRecord {
  const { name, key, connectionSecret, connection } = realm;
  return {
    entry,
    keycloak,
    realm: name,
    realmKey: key,
    environment,
    connectionSecret,
    url: connection.url,
    clientId,
  };
}

function converge(
  facts: Facts,
  spec: WorkloadSpec,
  place: Place,
  desired: Desired,
): Plan & { verdict: Verdict } {
  const { identity, workload } = facts;
  const { client, account } = place;
  const allowance = allowanceOf(facts, place, desired);
  const faults = [...faultsOf(spec, place, desired), ...renamedAmong(place.grants, allowance)];
  const verdict = verdictOf(facts, spec, place, desired, faults);
  // A client that trusts the principal already is not locked out by another that has come to trust it too.
  const isAnothers =
    desired.holder !== undefined || (desired.sharer !== undefined && !mayKeepTrust(facts, place));
  const provider = desired.hasProvider === false ? client?.provider : spec.identityProvider;
  const trust =
    identity?.type === 'exists' && provider && !isAnothers
      ? { provider, principalId: identity.principalId }
      : undefined;
  if (client === undefined && (trust === undefined || faults.length > 0))
    return { steps: recording(place), verdict };

  // It keeps its claim on an identity that is gone, so that no other takes it when that is made again.
  const held = place.records.find(({ record }) => record.resource)?.record.resource;
  const claimed = identity?.resource ?? (identity && held);
  const resource = !isAnothers && (trust || holds(place, claimed)) ? claimed : undefined;
  const given = withGiven(allowance, place.grants).filter((each) => !takesBack(facts.access, each, each));
  const record = { ...recordAt(place, workload.id, client?.clientId ?? spec.clientId), resource, given };

  // A service account is made with the realm's defaults, which nobody may sign in with meanwhile.
  const mayTrust = mayKeepTrust(facts, place) && !isAnothers && account !== undefined;
  const steps = [...withdrawals(facts, place, mayTrust, desired), ...recording(place, record)];
  const altered = [...(client?.altered ?? []), ...(client && client.mark !== workload.mark ? ['mark'] : [])];
  if (client === undefined) steps.push({ type: 'create', place, clientId: spec.clientId });
  if (altered.length > 0) steps.push({ type: 'reset', place, settings: altered });
  if (account?.enabled === false) steps.push({ type: 'enableAccount', place });

  const lacking = (some: readonly Grant[], others: readonly Grant[]): Grant[] =>
    some.filter(({ id }) => !others.some((other) => other.id === id));
  steps.push(
    ...mapping('revoke', place, lacking(desired.defaults, desired.roles)),
    ...mapping('grant', place, lacking(desired.roles, [...place.grants, ...desired.defaults])),
  );
  if (trust && !(mayTrust && client?.enabled && client.provider === trust.provider))
    steps.push({ type: 'trust', place, trust });
  if (client && client.clientId !== spec.clientId && desired.namesake === undefined)
    steps.push({ type: 'rename', place, clientId: spec.clientId });
  return { steps, verdict };
}

function faultsOf(spec: WorkloadSpec, { realm }: Place, desired: Desired): Fault[] {
  const { namesake, holder, sharer, hasProvider } = desired;
  const where = `in realm ${quote(realm.name)}`;
  const taken = (by: string): Fault => ({
    reason: 'IdentityTaken',
    message: `${by} already has this identity ${where}, and Keycloak can give it only one client`,
  });
  const maker = namesake?.mark
    ? `it was made for workload ${quote(namesake.mark)}`
    : 'idsync did not make it';
  const faults: (Fault | false | undefined)[] = [
    namesake && {
      reason: 'ClientTaken',
      message: `client ${quote(spec.clientId)} already exists ${where}, and ${maker}`,
    },
    holder ? taken(`workload ${nameInId(holder)}`) : sharer && taken(`client ${quote(sharer.clientId)}`),
    hasProvider === false && {
      reason: 'UnknownIdentityProvider',
      message: `identity provider ${quote(spec.identityProvider)} does not exist ${where}`,
    },
  ];
  return [...faults.filter((fault) => !!fault), ...desired.unknownRoles];
}

function verdictOf(
  { identity, workload }: Facts,
  spec: WorkloadSpec,
  place: Place,
  { hasProvider }: Desired,
  faults: readonly Fault[],
): Verdict {
  const client = `client ${quote(spec.clientId)} in realm ${quote(spec.realm)}`;
  const closed = place.client?.enabled === false ? `, so ${client} is disabled` : '';
  if (identity === undefined) {
    const missing = `there is no identity ${spec.identity} in environment ${quote(workload.environment)}`;
    return blocked(`spec.identity: ${missing}${closed}`);
  }
  if (identity.type === 'gone') {
    const message = `identity ${spec.identity} does not exist in Azure${closed}`;
    return { phase: 'failed', reason: IDENTITY_GONE, message };
  }
  if (faults.length > 0) return failed(...faults);
  const unchecked = hasProvider
    ? ''
    : `; without view-identity-providers, idsync cannot tell whether provider ${quote(spec.identityProvider)} exists`;
  if (identity.type === 'exists')
    return {
      phase: 'complete',
      reason: 'InSync',
      message: `${client} trusts principal ${identity.principalId}${unchecked}`,
    };
  const [phase, message] = identity.problem
    ? (['failed', `identity ${spec.identity} has no principal id: ${identity.problem}`] as const)
    : (['in-progress', `waiting for the principal id of identity ${spec.identity}`] as const);
  return { phase, reason: IDENTITY_UNKNOWN, message, after: WAIT };
}

/** The record goes only once a read has shown the client to be gone. */
function deletion(place: Place): Step[] {
  return place.client ? [{ type: 'delete', place }] : recording(place);
}

/** A client that the workload has left is kept, disabled, so that putting the document back brings it back. */
function retirement({ workload, now }: Facts, place: Place): Step[] {
  const { client, records, deleteAfter = DELETE_AFTER } = place;
  const { keptUntil = now + deleteAfter, retiredAt = now, given } = records[0]?.record ?? {};
  if (client === undefined || keptUntil <= now) return deletion(place);
  const record = { ...recordAt(place, workload.id, client.clientId), retiredAt, keptUntil, given };
  return [...disabling(place), ...recording(place, record)];
}

/** One 404 does not show that a realm is gone. */
function giveUp({ records, obstacle, isMissing }: Unreached, now: number): Plan {
  const record = records[0]?.record;
  if (!isMissing || record === undefined) return { steps: [], verdict: obstacle };
  const { realmMissingSince = now } = record;
  const after = realmMissingSince + REALM_GONE_AFTER - now;
  if (after <= 0) return { steps: recording({ records }), verdict: undefined };
  const message = `${obstacle.message}; waiting to see that it stays so`;
  return {
    steps: recording({ records }, { ...record, realmMissingSince }),
    verdict: inProgress('Deleting', message, after),
  };
}

/** The lines that a plan and the history have for a write. */
export function describeWrite(write: Write): string[] {
  switch (write.type) {
    case 'create':
      return ['create the client, disabled'];
    case 'rename':
      return [`rename the client to ${quote(write.clientId)}`];
    case 'reset':
      return [`put back ${write.settings.join(', ')}`];
    case 'trust':
      return [
        `trust principal ${write.trust.principalId} of provider ${quote(write.trust.provider)}, and enable`,
      ];
    case 'grant':
    case 'revoke':
      return write.grants.map(
        (each) => `${write.type === 'grant' ? 'add' : 'remove'} ${describeGrant(each)}`,
      );
    case 'disable':
      return ['disable, and trust nobody'];
    case 'delete':
      return ['delete the client'];
    case 'enableAccount':
      return ['enable the service account'];
  }
}

/** The client that a step is about, as it is named before the step. */
export function clientIdOf(place: Place, { workload }: Facts): string {
  return place.client?.clientId ?? (workload.type === 'declared' ? workload.spec.clientId : '');
}
