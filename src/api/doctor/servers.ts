// The outside services that resources stand for, such as each Keycloak.
import pMap from 'p-map';
import type { Check } from '../../contract/replies.ts';
import { failed } from '../../kind/checks.ts';
import type { Checkup } from '../../kind/kind.ts';
import { messageOf } from '../../reconcile/errors.ts';
import { specHash } from '../../runtime/resources.ts';
import type { Backend } from '../backend.ts';
import { observe, type Observed } from '../resources/describe.ts';
import { listFully } from '../resources/list.ts';
import { labelOf, type Troubled } from './troubles.ts';

export interface Server extends Observed {
  readonly checks: readonly Check[];
  /** When a probe or a pass last had an answer from it. */
  readonly reachedAt: number | undefined;
}

const MAX_SERVERS = 1000;

/** Every resource whose kind has something to try. */
export async function findServers(backend: Backend): Promise<Observed[]> {
  const lists = backend.kinds
    .filter((kind) => kind.checkUp !== undefined)
    .map(async (kind) =>
      observe(backend, kind, (await listFully(backend, kind, { limit: MAX_SERVERS })).documents),
    );
  return (await Promise.all(lists)).flat();
}

export function checkServers(
  backend: Backend,
  resources: readonly Observed[],
  thorough: boolean,
): Promise<Server[]> {
  return pMap(resources, (each) => checkServer(backend, each, thorough), { concurrency: 50 });
}

async function checkServer(backend: Backend, resource: Observed, thorough: boolean): Promise<Server> {
  const { probes, runtime } = backend;
  const { kind, document, detail } = resource;
  async function checkUp(): Promise<Checkup> {
    const checkup = (await kind.checkUp?.(backend, document, thorough)) ?? { checks: [] };
    if (checkup.isReached) probes.reachedAt.set(detail.path, runtime.clock.now());
    return checkup;
  }
  const checks = await (
    thorough ? checkUp() : probes.ask(`${detail.path} ${specHash(document)}`, checkUp)
  ).then(
    (checkup) => checkup.checks,
    (error: unknown) => [
      failed(labelOf(resource), messageOf(error), 'check that it is up; idsync doctor waits longer'),
    ],
  );
  const times = [probes.reachedAt.get(detail.path) ?? 0, (await kind.lastReached?.(backend, document)) ?? 0];
  return { ...resource, checks, reachedAt: Math.max(...times) || undefined };
}

/** A server that fails a check is in trouble for that, whatever its status says. */
export function failureOf(server: Server): (Troubled & { readonly check: Check }) | undefined {
  const check = server.checks.find(({ ok }) => !ok);
  const dueAt = server.detail.passes.map(({ nextRunAt }) => Date.parse(nextRunAt ?? '')).find(Boolean);
  return check && { ...server, check, trouble: { message: check.message, fix: check.fix ?? '', dueAt } };
}
