// idsync's own kinds. The routes, the schemas, the command line and the status page all follow from this list.
import { grantKind } from './access/grant.ts';
import { clusterKind, spcKind } from './identity/kind/kinds.ts';
import { identityKind } from './identity/managed/kind.ts';
import { actionKind, sliceKind } from './keycloak/action/kind.ts';
import { assignmentKind } from './keycloak/assignment/kind.ts';
import { profileKind } from './keycloak/profile/kind.ts';
import { keycloakKind } from './keycloak/realm/kind.ts';
import { userKind } from './keycloak/account/kind.ts';
import { workloadKind, workloadsUsing } from './keycloak/client/kind.ts';

/** In the order in which they are applied: each comes after those that it refers to. */
export const KINDS = [
  clusterKind,
  spcKind,
  // Neither half knows of the other, so they are joined here.
  { ...identityKind, dependants: workloadsUsing },
  keycloakKind,
  profileKind,
  sliceKind,
  userKind,
  actionKind,
  assignmentKind,
  workloadKind(identityKind),
  grantKind,
];
