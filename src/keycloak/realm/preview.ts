// What `idsync plan` prints: the steps that the passes' own planners give. It writes nothing.
import { inOrder } from '../../contract/batches.ts';
import type { PlanReply } from '../../contract/replies.ts';
import type { Resource } from '../../reconcile/resource.ts';
import { RETRYING } from '../../reconcile/status.ts';
import { quote } from '../../reconcile/text.ts';
import type { Draft } from '../../runtime/store.ts';
import type { KeycloakSpec } from '../kinds.ts';
import { ConnectionError } from '../ports.ts';
import { forecast } from '../user/forecast.ts';
import { isFor } from '../user/plan/verdicts.ts';
import { requestReach } from '../user/reach.ts';
import { forecastWorkloads } from '../workload/forecast.ts';
import { isWorkloadId } from '../workload/record.ts';
import { outlookOf } from './outlook.ts';
import type { KeycloakOptions } from './server.ts';

/** `document` is the resource's, which need not be stored. */
export async function preview(
  options: KeycloakOptions,
  resource: Resource<KeycloakSpec>,
  document: Draft,
): Promise<PlanReply> {
  const { namespace, name, spec } = resource;
  const reach = requestReach(options, namespace, document);
  const realms = await outlookOf(reach, { ...resource, mode: 'live' }, { seeksDrift: true });
  const refusal = realms.obstacles.find((each) => isFor(each, 'ConnectionFailed'));
  if (refusal) throw new ConnectionError(refusal.message);
  const [outage] = realms.obstacles;
  if (outage && realms.obstacles.every((each) => each?.reason === RETRYING)) throw new Error(outage.message);

  const entries = await forecast(
    reach,
    realms.toPlan.filter((id) => !isWorkloadId(id)),
  );
  const workloads = await forecastWorkloads(reach, realms.toPlan.filter(isWorkloadId));
  const changes = inOrder([
    ...realms.changes,
    ...[...entries.changes, ...workloads.changes].filter(({ keycloak }) => keycloak === name),
  ]);
  const told = new Set(
    realms.problems.flatMap(({ username, message }) => (username === undefined ? message : [])),
  );
  const problems = inOrder([
    ...realms.problems,
    ...[...entries.problems, ...workloads.problems].filter(({ message }) => !told.has(message)),
  ]);
  return {
    changes: changes
      .filter(({ touches }) => touches)
      .map(({ effect, realm, username, isClient, details }) => ({
        action: effect === 'create' || effect === 'delete' ? effect : 'update',
        realm,
        username,
        isClient,
        details,
      })),
    problems: problems.map(({ realm, username, isClient, message }) => ({
      realm,
      username,
      isClient,
      message,
    })),
    notes: [
      ...(spec.suspend
        ? ['the resource is suspended, so only lock-outs go on until spec.suspend is removed']
        : []),
      ...changes
        .filter(({ touches }) => !touches)
        .map(
          ({ realm, username, details }) =>
            `user ${quote(username)} in realm ${quote(realm)}: ${details.join('; ')}`,
        ),
    ],
  };
}
