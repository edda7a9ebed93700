// The steps that the planner gives for workloads, as `idsync plan`, `idsync diff` and the audit see them. It writes nothing.
import type { Effect } from '../../contract/batches.ts';
import { documentId, nameInId } from '../../reconcile/names.ts';
import { isDeleting } from '../../reconcile/resource.ts';
import { forecastOf, readUntil, type Change, type Forecast, type Foreseen } from '../account/forecast.ts';
import { WORKLOAD } from '../kinds.ts';
import type { Context } from '../server/context.ts';
import { readFacts, type Facts, type Place } from './facts.ts';
import { clientIdOf, describeWrite, planRetirements, planWorkload, type Step, type Write } from './plan.ts';
import type { ClientRecord } from './record.ts';

async function factsOf(context: Context, id: string): Promise<Facts> {
  return readFacts(context, id, await context.read(id));
}

/** For a workload that says it is complete. */
export async function hasDrifted(context: Context, id: string): Promise<boolean> {
  const { steps, verdict } = planWorkload(await factsOf(context, id));
  return steps.length > 0 || verdict?.phase !== 'complete';
}

export async function forecastWorkloads(
  context: Context,
  ids: readonly string[],
  deadline = Infinity,
): Promise<Forecast & { left: string[] }> {
  const { all, left } = await readUntil(context, ids, deadline, async (id): Promise<Foreseen> => {
    const facts = await onceLeaversAreGone(context, await factsOf(context, id));
    const { workload } = facts;
    const { steps, verdict } = planWorkload(facts);
    const username = workload.type === 'declared' ? workload.spec.clientId : nameInId(id);
    const about = { realm: workload.ceiling.realm ?? '', username, isClient: true, document: id };
    const later = verdict?.phase === 'complete' && steps.length > 0 ? planRetirements(facts) : [];
    return { id, about, claims: claimsIn(steps), changes: changesIn(facts, [...steps, ...later]), verdict };
  });
  return { ...forecastOf(all, 'workload', 'clientId or identity'), left };
}

export function forecastStray(
  { keycloak, realm, clientId }: ClientRecord,
  deleteAfter: number | undefined,
): Change {
  const irreversible = deleteAfter === 0;
  const details = ['undeclared', ...describeWrite({ type: irreversible ? 'delete' : 'disable' })];
  const effect = irreversible ? 'delete' : 'retire';
  return { ...CLIENT_CHANGE, effect, irreversible, keycloak, realm, username: clientId, details };
}

/** A workload that is being deleted, or now names another identity, is in another's way only until its own run. */
async function onceLeaversAreGone(context: Context, facts: Facts): Promise<Facts> {
  const { workload } = facts;
  if (workload.type !== 'declared' || 'obstacle' in workload.home) return facts;
  const { home } = workload;
  const prefix = `${context.namespace}/`;
  const isLeaving = async (id: string | undefined): Promise<boolean> =>
    id !== undefined && isDeleting(await context.read(id));
  async function letsGo(id: string | undefined): Promise<boolean> {
    if (id === undefined || (await isLeaving(id))) return id !== undefined;
    const { resource } = (await factsOf(context, id)).identity ?? {};
    return resource !== undefined && resource !== facts.identity?.resource;
  }
  const idIn = ({ mark }: { mark?: string } = {}): string | undefined =>
    mark?.startsWith(prefix) && /^[\w.-]+$/.test(mark.slice(prefix.length))
      ? documentId(WORKLOAD.kind, mark.slice(prefix.length))
      : undefined;
  const { namesake, holder, sharer } = home.desired;
  const desired = {
    ...home.desired,
    namesake: home.place.deleteAfter === 0 && (await isLeaving(idIn(namesake))) ? undefined : namesake,
    holder: (await letsGo(holder)) ? undefined : holder,
    sharer: (await letsGo(idIn(sharer))) ? undefined : sharer,
  };
  return { ...facts, workload: { ...workload, home: { ...home, desired } } };
}

/** What two workloads of a realm cannot both have. */
function claimsIn(steps: readonly Step[]): string[] {
  return steps.flatMap((step) => {
    if (step.type === 'create' || step.type === 'rename')
      return `${step.place.realm.key} name ${step.clientId}`;
    return step.type === 'trust' ? `${step.place.realm.key} principal ${step.trust.principalId}` : [];
  });
}

const CLIENT_CHANGE = { isClient: true, touches: true };

/** One change for each client. */
function changesIn(facts: Facts, steps: readonly Step[]): Change[] {
  return facts.places.flatMap((place) => {
    const writes = steps.filter(
      (step): step is Write & { place: Place } => 'place' in step && step.place === place,
    );
    if (writes.length === 0) return [];
    const has = (type: Write['type']): boolean => writes.some((write) => write.type === type);
    const closing = facts.workload.type === 'deleting' ? 'retire' : 'lock out';
    const lesser: Effect = has('disable') && !has('trust') ? closing : 'update';
    const effect = (['delete', 'create'] as const).find(has) ?? lesser;
    return {
      ...CLIENT_CHANGE,
      effect,
      irreversible: effect === 'delete',
      keycloak: place.keycloak,
      realm: place.realm.name,
      username: clientIdOf(place, facts),
      details: [...new Set(writes.flatMap(describeWrite))],
    };
  });
}
