// The steps that the planner gives for workloads, as `idsync plan`, `idsync diff` and the audit see them. It writes nothing.
import type { Effect } from '../../contract/batches.ts';
import { documentId, nameInId } from '../../reconcile/names.ts';
import { isDeleting } from '../../reconcile/resource.ts';
import { WORKLOAD } from '../kinds.ts';
import { forecastOf, readUntil, type Change, type Forecast, type Foreseen } from '../user/forecast.ts';
import type { Reach } from '../user/reach.ts';
import { readFacts, type Facts, type Site } from './facts.ts';
import { clientIdOf, describeWrite, planRetirements, planWorkload, type Step, type Write } from './plan.ts';
import type { ClientRecord } from './record.ts';

async function factsOf(reach: Reach, id: string): Promise<Facts> {
  return readFacts(reach, id, await reach.read(id));
}

/** For a workload that says it is complete. */
export async function hasDrifted(reach: Reach, id: string): Promise<boolean> {
  const { steps, verdict } = planWorkload(await factsOf(reach, id));
  return steps.length > 0 || verdict?.phase !== 'complete';
}

export async function forecastWorkloads(
  reach: Reach,
  ids: readonly string[],
  deadline = Infinity,
): Promise<Forecast & { left: string[] }> {
  const { all, left } = await readUntil(reach, ids, deadline, async (id): Promise<Foreseen> => {
    const facts = await onceLeaversAreGone(reach, await factsOf(reach, id));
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
async function onceLeaversAreGone(reach: Reach, facts: Facts): Promise<Facts> {
  const { workload } = facts;
  if (workload.type !== 'declared' || 'obstacle' in workload.home) return facts;
  const { home } = workload;
  const prefix = `${reach.namespace}/`;
  const isLeaving = async (id: string | undefined): Promise<boolean> =>
    id !== undefined && isDeleting(await reach.read(id));
  async function letsGo(id: string | undefined): Promise<boolean> {
    if (id === undefined || (await isLeaving(id))) return id !== undefined;
    const { resource } = (await factsOf(reach, id)).identity ?? {};
    return resource !== undefined && resource !== facts.identity?.resource;
  }
  const idIn = ({ mark }: { mark?: string } = {}): string | undefined =>
    mark?.startsWith(prefix) && /^[\w.-]+$/.test(mark.slice(prefix.length))
      ? documentId(WORKLOAD.kind, mark.slice(prefix.length))
      : undefined;
  const { namesake, holder, sharer } = home.wish;
  const wish = {
    ...home.wish,
    namesake: home.site.deleteAfter === 0 && (await isLeaving(idIn(namesake))) ? undefined : namesake,
    holder: (await letsGo(holder)) ? undefined : holder,
    sharer: (await letsGo(idIn(sharer))) ? undefined : sharer,
  };
  return { ...facts, workload: { ...workload, home: { ...home, wish } } };
}

/** What two workloads of a realm cannot both have. */
function claimsIn(steps: readonly Step[]): string[] {
  return steps.flatMap((step) => {
    if (step.type === 'create' || step.type === 'rename')
      return `${step.site.realm.key} name ${step.clientId}`;
    return step.type === 'trust' ? `${step.site.realm.key} principal ${step.trust.principalId}` : [];
  });
}

const CLIENT_CHANGE = { isClient: true, touches: true };

/** One change for each client. */
function changesIn(facts: Facts, steps: readonly Step[]): Change[] {
  return facts.sites.flatMap((site) => {
    const writes = steps.filter(
      (step): step is Write & { site: Site } => 'site' in step && step.site === site,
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
      keycloak: site.keycloak,
      realm: site.realm.name,
      username: clientIdOf(site, facts),
      details: [...new Set(writes.flatMap(describeWrite))],
    };
  });
}
