// The steps that the planner gives for workloads, as `idsync plan`, `idsync diff` and the audit see them. It writes nothing.
import pMap from 'p-map';
import type { Effect } from '../../contract/batches.ts';
import { documentId, nameInId } from '../../reconcile/names.ts';
import { isDeleting } from '../../reconcile/resource.ts';
import type { Document } from '../../runtime/store.ts';
import { WORKLOAD } from '../kinds.ts';
import type { Change, Forecast } from '../user/forecast.ts';
import type { Reach } from '../user/reach.ts';
import { readFacts, type Facts, type Site } from './facts.ts';
import { clientIdOf, describeWrite, planRetirements, planWorkload, type Step, type Write } from './plan.ts';
import type { ClientRecord } from './record.ts';

const readerOf =
  ({ options, namespace }: Reach) =>
  (id: string): Promise<Document | undefined> =>
    options.runtime.stores.services.read(namespace, id);

async function factsOf(reach: Reach, id: string): Promise<Facts> {
  const read = readerOf(reach);
  return readFacts(reach, read, id, await read(id));
}

/** For a workload that says it is complete. */
export async function hasDrifted(reach: Reach, id: string): Promise<boolean> {
  const { steps, verdict } = planWorkload(await factsOf(reach, id));
  return steps.length > 0 || verdict?.phase !== 'complete';
}

/** `left` has the ids that were not begun by the deadline. */
export async function forecastWorkloads(
  reach: Reach,
  ids: readonly string[],
  deadline = Infinity,
): Promise<Forecast & { left: string[] }> {
  const { clock, settings } = reach.options.runtime;
  const result: Forecast & { left: string[] } = { changes: [], problems: [], left: [] };
  async function read(id: string, index: number): Promise<Facts[]> {
    if (index > 0 && clock.now() > deadline) return (result.left.push(id), []);
    return [await onceLeaversAreGone(reach, await factsOf(reach, id))];
  }
  const claimed = new Map<string, string>();
  for (const facts of (await pMap(ids, read, { concurrency: settings.maxConcurrentReconciles })).flat()) {
    const { steps, verdict } = planWorkload(facts);
    const { id, ceiling } = facts.workload;
    const username = facts.workload.type === 'declared' ? facts.workload.spec.clientId : nameInId(id);
    const about = { realm: ceiling.realm ?? '', username, isClient: true, document: id };
    const wants = claimsIn(steps);
    const rival = wants.map((each) => claimed.get(each)).find(Boolean);
    if (rival) {
      const message = `workload ${nameInId(rival)} already asks for this clientId or identity; of it and ${nameInId(id)}, the later to run will fail`;
      result.problems.push({ ...about, message });
      continue;
    }
    for (const each of wants) claimed.set(each, id);
    const later = verdict?.phase === 'complete' && steps.length > 0 ? planRetirements(facts) : [];
    result.changes.push(...changesIn(facts, [...steps, ...later]));
    if (verdict && verdict.phase !== 'complete')
      result.problems.push({ ...about, message: verdict.message, reason: verdict.reason });
  }
  return result;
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
    id !== undefined && isDeleting(await readerOf(reach)(id));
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
    const effect: Effect = has('delete')
      ? 'delete'
      : has('create')
        ? 'create'
        : has('disable') && !has('trust')
          ? facts.workload.type === 'deleting'
            ? 'retire'
            : 'lock out'
          : 'update';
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
