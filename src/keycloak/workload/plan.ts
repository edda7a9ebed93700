// Every choice about a workload's clients: the steps to take, and the verdict once none is left.
import { sameJson } from '../../reconcile/json.ts';
import { nameInId } from '../../reconcile/names.ts';
import { blocked, type Verdict } from '../../reconcile/status.ts';
import { quote } from '../../reconcile/text.ts';
import type { WorkloadSpec } from '../kinds.ts';
import type { Grant } from '../ports.ts';
import { besides, failed, inProgress, isFor, type Fault } from '../reasons.ts';
import { leavesOut } from '../user/plan/ceiling.ts';
import { mustLose, renamedAmong, withGiven, type Allowance } from '../user/plan/grants.ts';
import { DELETE_AFTER, REALM_GONE_AFTER } from '../user/plan/leaving.ts';
import { describeGrant } from '../user/plan/steps.ts';
import type { Facts, Site, Unreached, Wish } from './facts.ts';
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
  | (Write & { readonly site: Site })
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
  const { workload, sites, unreached } = facts;
  if (workload.type === 'missing' || workload.type === 'deleting') {
    // A missing document asks for nothing. Pruning decides about its clients, within maxPrune.
    const leaves = ({ records }: Pick<Site, 'records'>): boolean =>
      workload.type === 'deleting' ||
      records.some(({ record }) => record.condemned ?? record.keptUntil !== undefined);
    const isAtRest = ({ records }: Unreached): boolean =>
      records.length > 0 && records.every(({ record }) => (record.keptUntil ?? 0) > facts.now);
    const lost = unreached
      .filter((each) => leaves(each) && !isAtRest(each))
      .map((each) => giveUp(each, facts.now));
    const steps = [
      ...sites.filter(leaves).flatMap((site) => retirement(facts, site)),
      ...lost.flatMap((each) => each.steps),
    ];
    return { steps, verdict: lost.find((each) => each.verdict)?.verdict };
  }

  // Access ends whatever else is wrong.
  const withdrawn = formerSites(facts).flatMap((site) =>
    site.records.some(({ record }) => record.purgedBy) ? deletion(site) : withdrawals(facts, site),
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

  const { steps, verdict } = converge(facts, workload.spec, home.site, home.wish);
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
  return formerSites(facts).flatMap((site) => retirement(facts, site));
}

export function recordsIn({ sites, unreached }: Facts): StoredClient[] {
  return [...sites, ...unreached].flatMap(({ records }) => records);
}

function formerSites({ workload, sites }: Facts): Site[] {
  const own = workload.type === 'declared' && 'site' in workload.home && workload.home.site;
  return sites.filter((site) => site !== own);
}

const holds = ({ records }: Site, resource: string | undefined): boolean =>
  resource !== undefined && records.some(({ record }) => record.resource === resource);

/** An identity of which Azure has said nothing changes nothing, unless it is another than the client had. */
function mayKeepTrust({ identity }: Facts, site: Site): boolean {
  if (identity?.type === 'exists') return site.client?.principalId === identity.principalId;
  return identity?.type === 'unknown' && (identity.resource === undefined || holds(site, identity.resource));
}

function disabling(site: Site): Step[] {
  return site.client?.enabled || site.client?.principalId ? [{ type: 'disable', site }] : [];
}

function allowanceOf({ workload }: Facts, { records }: Site, wish?: Wish): Allowance {
  const given = records.flatMap(({ record }) => record.given ?? []);
  return { ceiling: workload.ceiling, given, target: wish && { grants: wish.roles } };
}

function withdrawals(facts: Facts, site: Site, mayTrust = mayKeepTrust(facts, site), wish?: Wish): Step[] {
  const grants = site.grants.filter((grant) => mustLose(allowanceOf(facts, site, wish), grant));
  return [...(mayTrust ? [] : disabling(site)), ...mapping('revoke', site, grants)];
}

function mapping(type: 'grant' | 'revoke', site: Site, grants: readonly Grant[]): Step[] {
  return grants.length > 0 ? [{ type, site, grants }] : [];
}

function recording({ records }: Pick<Site, 'records'>, next?: ClientRecord): Step[] {
  const stored = records.map(({ record }) => record);
  return sameJson(stored, next ? [next] : []) ? [] : [{ type: 'record', records, next }];
}

function recordAt({ keycloak, environment, realm }: Site, entry: string, clientId: string): ClientRecord {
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

function converge(facts: Facts, spec: WorkloadSpec, site: Site, wish: Wish): Plan & { verdict: Verdict } {
  const { identity, workload } = facts;
  const { client, account } = site;
  const allowance = allowanceOf(facts, site, wish);
  const faults = [...faultsOf(spec, site, wish), ...renamedAmong(site.grants, allowance)];
  const verdict = verdictOf(facts, spec, site, wish, faults);
  // A client that trusts the principal already is not locked out by another that has come to trust it too.
  const isAnothers = wish.holder !== undefined || (wish.sharer !== undefined && !mayKeepTrust(facts, site));
  const provider = wish.hasProvider === false ? client?.provider : spec.identityProvider;
  const trust =
    identity?.type === 'exists' && provider && !isAnothers
      ? { provider, principalId: identity.principalId }
      : undefined;
  if (client === undefined && (trust === undefined || faults.length > 0))
    return { steps: recording(site), verdict };

  // It keeps its claim on an identity that is gone, so that no other takes it when that is made again.
  const held = site.records.find(({ record }) => record.resource)?.record.resource;
  const claimed = identity?.resource ?? (identity && held);
  const resource = !isAnothers && (trust || holds(site, claimed)) ? claimed : undefined;
  const given = withGiven(allowance.given, wish.roles).filter((each) => !leavesOut(workload.ceiling, each));
  const record = { ...recordAt(site, workload.id, client?.clientId ?? spec.clientId), resource, given };

  // A service account is made with the realm's defaults, which nobody may sign in with meanwhile.
  const mayTrust = mayKeepTrust(facts, site) && !isAnothers && account !== undefined;
  const steps = [...withdrawals(facts, site, mayTrust, wish), ...recording(site, record)];
  const altered = [...(client?.altered ?? []), ...(client && client.mark !== workload.mark ? ['mark'] : [])];
  if (client === undefined) steps.push({ type: 'create', site, clientId: spec.clientId });
  if (altered.length > 0) steps.push({ type: 'reset', site, settings: altered });
  if (account?.enabled === false) steps.push({ type: 'enableAccount', site });

  const lacking = (some: readonly Grant[], others: readonly Grant[]): Grant[] =>
    some.filter(({ id }) => !others.some((other) => other.id === id));
  steps.push(
    ...mapping('revoke', site, lacking(wish.defaults, wish.roles)),
    ...mapping('grant', site, lacking(wish.roles, [...site.grants, ...wish.defaults])),
  );
  if (trust && !(mayTrust && client?.enabled && client.provider === trust.provider))
    steps.push({ type: 'trust', site, trust });
  if (client && client.clientId !== spec.clientId && wish.namesake === undefined)
    steps.push({ type: 'rename', site, clientId: spec.clientId });
  return { steps, verdict };
}

function faultsOf(spec: WorkloadSpec, { realm }: Site, wish: Wish): Fault[] {
  const { namesake, holder, sharer, hasProvider } = wish;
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
  return [...faults.filter((fault) => !!fault), ...wish.unknownRoles];
}

function verdictOf(
  { identity, workload }: Facts,
  spec: WorkloadSpec,
  site: Site,
  { hasProvider }: Wish,
  faults: readonly Fault[],
): Verdict {
  const client = `client ${quote(spec.clientId)} in realm ${quote(spec.realm)}`;
  const closed = site.client?.enabled === false ? `, so ${client} is disabled` : '';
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
function deletion(site: Site): Step[] {
  return site.client ? [{ type: 'delete', site }] : recording(site);
}

/** A client that the workload has left is kept, disabled, so that putting the document back brings it back. */
function retirement({ workload, now }: Facts, site: Site): Step[] {
  const { client, records, deleteAfter = DELETE_AFTER } = site;
  const { keptUntil = now + deleteAfter, retiredAt = now, given } = records[0]?.record ?? {};
  if (client === undefined || keptUntil <= now) return deletion(site);
  const record = { ...recordAt(site, workload.id, client.clientId), retiredAt, keptUntil, given };
  return [...disabling(site), ...recording(site, record)];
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
export function clientIdOf(site: Site, { workload }: Facts): string {
  return site.client?.clientId ?? (workload.type === 'declared' ? workload.spec.clientId : '');
}
