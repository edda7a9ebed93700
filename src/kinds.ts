// idsync's own kinds. The routes, the schemas, the command line and the status page all follow from this list.
import { clusterKind, spcKind } from './identity/kind/kinds.ts';
import { actionKind, sliceKind } from './keycloak/action/kind.ts';
import { keycloakKind } from './keycloak/realm/kind.ts';
import { userKind } from './keycloak/user/kind.ts';

/** In the order in which they are applied: each comes after those that it refers to. */
export const KINDS = [clusterKind, spcKind, keycloakKind, sliceKind, userKind, actionKind];
