import { KEYCLOAKS, type KindNames } from '../../contract/kinds.ts';
import { defineKind } from '../../kind/define.ts';
import { isStorable } from '../../kind/find.ts';
import type { Kind } from '../../kind/kind.ts';
import { textAt } from '../../reconcile/json.ts';
import { documentId, nameInId } from '../../reconcile/names.ts';
import { quote } from '../../reconcile/text.ts';
import { timestamp } from '../../reconcile/time.ts';
import type { Dependants } from '../../runtime/handler.ts';
import type { Document } from '../../runtime/store.ts';
import { auditFor, declaredFacts, linkTo, lockFacts } from '../account/kind.ts';
import { readLock } from '../engine/document-lock.ts';
import { KEYCLOAK, WORKLOAD } from '../kinds.ts';
import { causeOn, fixFor } from '../reasons.ts';
import { IDENTITY_GONE, IDENTITY_UNKNOWN } from './plan.ts';
import { clientsOf } from './record.ts';

export function workloadsUsing(identity: Document): Dependants[] {
  return [{ kind: WORKLOAD.kind, where: ['spec.identity', '=', nameInId(identity.id)] }];
}

/** `identities` is the kind that `spec.identity` names. */
export function workloadKind(identities: KindNames): Kind {
  const field = (workload: Document, name: string): string | undefined => textAt(workload, 'spec', name);
  const identityOf = (workload: Document): string =>
    documentId(identities.kind, field(workload, 'identity') ?? '');

  return defineKind({
    ...WORKLOAD,
    singular: 'workload',
    plural: 'workloads',
    pass: KEYCLOAK.kind,
    carriesOrigin: true,
    inDiff: true,
    async facts({ runtime }, workload) {
      const records = await clientsOf(runtime.stores.state, workload.partitionKey, workload.id);
      const texts = { Realm: 'realm', 'Client id': 'clientId', 'Identity provider': 'identityProvider' };
      return [
        ...Object.entries(texts).map(([label, name]) => ({ label, value: field(workload, name) ?? '-' })),
        ...declaredFacts({ roles: [], ...(workload.spec as object) }),
        ...lockFacts(await readLock(runtime.stores.state, workload.partitionKey, workload.id)),
        ...linkTo('Identity', identities, workload, field(workload, 'identity')),
        ...linkTo('Keycloak', KEYCLOAKS, workload, field(workload, 'keycloak')),
        ...records.flatMap(({ record: { clientId, realm, keptUntil } }) =>
          keptUntil === undefined
            ? []
            : { label: 'Retired client', value: `${realm}/${clientId}, until ${timestamp(keptUntil)}` },
        ),
      ];
    },
    async sources({ services }, workload) {
      const id = identityOf(workload);
      const identity =
        isStorable(id, workload.partitionKey) && (await services.read(workload.partitionKey, id));
      return identity ? [identity] : [];
    },
    diagnose(verdict, workload) {
      if ([IDENTITY_GONE, IDENTITY_UNKNOWN].includes(verdict.reason))
        return { fix: `see idsync describe ${identities.singular} ${field(workload, 'identity')}` };
      const keycloak = documentId(KEYCLOAK.kind, field(workload, 'keycloak') ?? '');
      return { ...fixFor(verdict.reason), ...causeOn(workload.partitionKey, keycloak, verdict) };
    },
    isSynced: async ({ runtime }, stale, record) => {
      const latest = await runtime.stores.services.readMany(stale.partitionKey, [
        stale.id,
        identityOf(stale),
      ]);
      return latest.every((each) => !each || (record?.seen[each.id] ?? each._etag) === each._etag);
    },
    leftBehind: async ({ state }, workload) =>
      (await clientsOf(state, workload.partitionKey, workload.id)).map(
        ({ record }) =>
          `client ${quote(record.clientId)} in realm ${quote(record.realm)}, until an audit prunes it`,
      ),
    afterRemoval: ({ runtime }, workload) => auditFor(runtime, workload),
  });
}
