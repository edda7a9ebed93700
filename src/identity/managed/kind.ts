import { IDENTITIES } from '../../contract/kinds.ts';
import { defineKind } from '../../kind/define.ts';
import { textAt } from '../../reconcile/json.ts';
import { idsIn, MANAGED_IDENTITY, NOT_FOUND } from './status.ts';

export const identityKind = defineKind({
  ...IDENTITIES,
  ...MANAGED_IDENTITY,
  pass: MANAGED_IDENTITY.kind,
  isRehearsed: true,
  columns(document) {
    const ids = idsIn(document);
    return { env: ids && { AZURE_CLIENT_ID: ids.clientId, AZURE_TENANT_ID: ids.tenantId } };
  },
  async facts(_, document) {
    const ids = idsIn(document);
    return Object.entries({
      'Resource id': textAt(document, 'spec', 'resourceId'),
      'Client id': ids?.clientId,
      'Principal id': ids?.principalId,
      'Tenant id': ids?.tenantId,
    }).flatMap(([label, value]) => (value ? { label, value } : []));
  },
  diagnose: ({ reason }) =>
    reason === NOT_FOUND ? { fix: 'create the identity in Azure, or correct spec.resourceId' } : {},
});
