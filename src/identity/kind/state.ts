// How a cluster is doing, from its documents and schedule records. Pure.
import { pathOf } from '../../contract/address.ts';
import { CLUSTERS, SPCS, type KindNames } from '../../contract/kinds.ts';
import type { Detail, IdentityHealth } from '../../contract/replies.ts';
import { diagnoseCall } from '../../kind/failed-call.ts';
import type { Observation, Trouble } from '../../kind/kind.ts';
import { passHealth } from '../../kind/pass-health.ts';
import type { Standing } from '../../kind/state.ts';
import { at, objectAt, textAt } from '../../reconcile/json.ts';
import { counted, firstFew } from '../../reconcile/text.ts';
import { timestamp } from '../../reconcile/time.ts';
import type { Document } from '../../runtime/store.ts';
import { DECLARED_PATH, IDENTITY_MAP_PATH, IDENTITY_URL_PATH, isBeingDeleted } from '../cluster.ts';
import { isTombstone } from '../documents.ts';
import { FETCH_DATA_PLANE } from '../fetch-data-plane.ts';
import { FETCH_MSI } from '../fetch-msi.ts';
import { distinctIds, idKey, plainId } from '../resource-id.ts';
import { DATA_PLANE_PATH, entriesOf, MSI_PATH, operatorEntry, serviceEntry } from '../sections.ts';
import { addressOf } from './address.ts';
import type { ClusterFacts, PassFacts } from './facts.ts';
import { redact } from './redact.ts';

/** `idsync describe` lists the rest. */
const NAMED = 5;
const NO_IDS = 'Azure has no ids for it; check that it exists';

export function clusterObservation(facts: ClusterFacts): Observation {
  const detail = {
    ...detailOf(CLUSTERS, facts.cluster, standingOf(facts)),
    passes: facts.passes.map(({ pass, record }) => passHealth(pass, record)),
    identities: identitiesOf(facts),
  };
  return { document: facts.cluster, detail, trouble: troubleOf(facts, detail) };
}

export function spcObservation(spc: Document): Observation {
  const entries = [MSI_PATH, DATA_PLANE_PATH].flatMap((path) => entriesOf(at(spc, ...path)));
  const count = (some: typeof entries): number => distinctIds(some.flatMap(([id]) => id ?? [])).length;
  const missing = count(entries.filter(([, ids]) => !textAt(ids, 'clientId')));
  const message = `holds ${counted(count(entries), 'identity', 'identities')}${missing > 0 ? `, ${missing} without ids` : ''}`;
  return { document: spc, detail: detailOf(SPCS, spc, { state: 'complete', message, observed: true }) };
}

function detailOf(kind: KindNames, document: Document, standing: Standing): Detail {
  const address = addressOf(kind, document);
  return {
    kind: kind.kind,
    name: address.name,
    path: pathOf(address),
    resourceId: textAt(document, 'resourceID'),
    ...standing,
    createdAt: textAt(document, 'properties', 'systemData', 'createdAt'),
    changedAt: timestamp(document._ts * 1000),
    conditions: [],
    events: [],
    passes: [],
    identities: [],
    realms: [],
  };
}

function standingOf(facts: ClusterFacts): Standing {
  const observed = facts.passes.every(({ current }) => current);
  if (isBeingDeleted(facts.cluster)) {
    return { state: 'deleting', message: 'it is being deleted, so the passes skip it', observed };
  }
  for (const [cause, state] of [
    ['blocked', 'blocked'],
    ['failing', 'failed'],
  ] as const) {
    const stuck = facts.passes.find(({ record, current }) => current && record?.state === cause);
    if (stuck) return { state, message: `${stuck.pass}: ${stuck.record?.message}`, observed };
  }
  const busy = facts.passes.find(({ record, current }) => !current || record?.state !== 'succeeded');
  if (busy) {
    const message = (busy.current && busy.record?.message) || `waiting for ${busy.pass}`;
    return { state: 'in-progress', message, observed };
  }
  const identities = identitiesOf(facts);
  // Another service's controller can leave an error of its own, which idsync's passes have not met.
  const unread = identities.find(
    ({ problem }) => problem && problem !== NO_IDS && !problem.includes('NotFound'),
  );
  if (unread)
    return {
      state: 'failed',
      message: `identity ${unread.resourceId} has no ids: ${unread.problem}`,
      observed,
    };
  const missing = missingAmong(identities);
  if (missing.length > 0) {
    const message = `${counted(missing.length, 'identity is', 'identities are')} missing: ${firstFew(missing, NAMED)}`;
    return { state: 'failed', message, observed };
  }
  const all = distinctIds(identities.map(({ resourceId }) => resourceId));
  return {
    state: 'complete',
    message: `${counted(all.length, 'identity', 'identities')} resolved`,
    observed,
  };
}

function missingAmong(identities: readonly IdentityHealth[]): string[] {
  return distinctIds(identities.flatMap(({ resourceId, problem }) => (problem ? resourceId : [])));
}

function troubleOf(
  { cluster, spc, passes }: ClusterFacts,
  { state, message, identities }: Detail,
): Trouble | undefined {
  const inState = (...states: string[]): PassFacts[] =>
    passes.filter(({ record }) => states.includes(record?.state ?? 'new'));
  const firstDue = (some: PassFacts[]): number | undefined =>
    some.flatMap(({ record }) => record?.dueAt ?? []).sort((a, b) => a - b)[0];

  switch (state) {
    case 'blocked':
      return { message, fix: 'correct the field that the message names, and store the cluster again' };
    case 'failed': {
      if (inState('failing').length === 0) {
        // The passes have succeeded, in finding out that there is no such identity.
        const roles = identities.flatMap(({ role, problem }) => (problem ? role : []));
        return {
          message,
          cause: missingAmong(identities).map(idKey).join(),
          fix: 'check that the identity exists and can be read, or correct its id; idsync sync then asks for it at once',
          dueAt: firstDue(passes.filter(({ pass }) => roles.some((role) => fetcherOf(role) === pass))),
        };
      }
      const fix = 'mend what the message names; for a 403, grant Reader on the identity';
      const call = inState('failing').find(({ current }) => current)?.record?.failedCall;
      return { message, fix, ...diagnoseCall(call, message), dueAt: firstDue(inState('failing')) };
    }
    case 'in-progress': {
      const waiting = inState('waiting', 'throttled');
      const starts = waiting.flatMap(({ record }) => record?.since ?? []);
      return {
        message,
        fix: fixForWait(cluster, waiting),
        // With no record of a wait, a pass has yet to see the latest write.
        waitingSince: starts.length > 0 ? Math.min(...starts) : Math.max(cluster._ts, spc?._ts ?? 0) * 1000,
        dueAt: firstDue(waiting),
      };
    }
    // A deletion is its owner's work, and can rightly take long.
    default:
      return undefined;
  }
}

function fixForWait(cluster: Document, waiting: readonly PassFacts[]): string {
  if (waiting.length === 0) return 'idsync sync the cluster; if that does not end, check the timers';
  if (waiting.some(({ record }) => record?.state === 'throttled'))
    return 'wait, or raise ARM_RATE_SHARE if Azure allows you more';
  return textAt(cluster, ...IDENTITY_URL_PATH)
    ? 'the service that owns the cluster must see to what it waits for'
    : 'set identityUrl, or use IDENTITY_SOURCE=arm, which needs none';
}

function fetcherOf(role: IdentityHealth['role']): string {
  return role === 'data-plane' ? FETCH_DATA_PLANE : FETCH_MSI;
}

/** Each operator's identity, with its ids or why it has none. */
function identitiesOf({ cluster, spc: stored, passes }: ClusterFacts): IdentityHealth[] {
  const spc = stored && !isTombstone(stored) ? stored : undefined;
  const declared = at(cluster, ...DECLARED_PATH);
  const copies = new Map(
    Object.entries(objectAt(cluster, ...IDENTITY_MAP_PATH)).map(([id, ids]) => [idKey(id), ids]),
  );

  function health(role: IdentityHealth['role'], operator: string | undefined, id: unknown): IdentityHealth {
    const resourceId = typeof id === 'string' ? plainId(id) : '';
    const entry = {
      service: serviceEntry(at(spc, ...MSI_PATH), resourceId),
      'control-plane': operatorEntry(at(spc, ...MSI_PATH), 'controlPlaneOperatorsIdentities', resourceId),
      'data-plane': operatorEntry(at(spc, ...DATA_PLANE_PATH), 'identities', resourceId),
    }[role];
    const [clientId, principalId] = [textAt(entry, 'clientId'), textAt(entry, 'principalId')];
    if (clientId && principalId) {
      const copy = role === 'data-plane' ? undefined : copies.get(idKey(resourceId));
      const same = at(copy, 'clientId') === clientId && at(copy, 'principalId') === principalId;
      return {
        role,
        operator,
        resourceId,
        clientId,
        principalId,
        inCluster: copy === undefined ? undefined : same,
      };
    }
    const pass = passes.find((each) => each.pass === fetcherOf(role));
    const problem = entry
      ? redact(textAt(entry, 'retrievalError') ?? NO_IDS)
      : (pass?.record?.message ?? 'not fetched yet');
    return { role, operator, resourceId, problem };
  }

  const service = at(declared, 'serviceManagedIdentity');
  const operators = (group: string): [string, unknown][] => Object.entries(objectAt(declared, group));
  return [
    ...(service ? [health('service', undefined, service)] : []),
    ...operators('controlPlaneOperators').map(([name, id]) => health('control-plane', name, id)),
    ...operators('dataPlaneOperators').map(([name, id]) => health('data-plane', name, id)),
  ];
}
