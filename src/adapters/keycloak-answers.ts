// How each thing that Keycloak sends is told from other JSON: by a field that it always has.
// oxlint-disable import/default -- these modules export only types, which the rule cannot see
import type ClientRepresentation from '@keycloak/keycloak-admin-client/lib/defs/clientRepresentation.js';
import type ComponentRepresentation from '@keycloak/keycloak-admin-client/lib/defs/componentRepresentation.js';
import type CredentialRepresentation from '@keycloak/keycloak-admin-client/lib/defs/credentialRepresentation.js';
import type FederatedIdentityRepresentation from '@keycloak/keycloak-admin-client/lib/defs/federatedIdentityRepresentation.js';
import type GroupRepresentation from '@keycloak/keycloak-admin-client/lib/defs/groupRepresentation.js';
import type IdentityProviderRepresentation from '@keycloak/keycloak-admin-client/lib/defs/identityProviderRepresentation.js';
import type MappingsRepresentation from '@keycloak/keycloak-admin-client/lib/defs/mappingsRepresentation.js';
import type RealmRepresentation from '@keycloak/keycloak-admin-client/lib/defs/realmRepresentation.js';
import type RequiredActionProviderRepresentation from '@keycloak/keycloak-admin-client/lib/defs/requiredActionProviderRepresentation.js';
import type RoleRepresentation from '@keycloak/keycloak-admin-client/lib/defs/roleRepresentation.js';
import type UserConsentRepresentation from '@keycloak/keycloak-admin-client/lib/defs/userConsentRepresentation.js';
import type { UserProfileConfig } from '@keycloak/keycloak-admin-client/lib/defs/userProfileMetadata.js';
import type UserRepresentation from '@keycloak/keycloak-admin-client/lib/defs/userRepresentation.js';
import { at } from '../reconcile/json.ts';
import { hasOnly, having, listOf } from './keycloak-requests.ts';

export const REALM = having<RealmRepresentation>('realm');
export const USER = having<UserRepresentation>('username');
export const USERS = listOf(having<UserRepresentation>('id'));
export const CLIENT = having<ClientRepresentation>('clientId');
export const CLIENTS = listOf(having<ClientRepresentation>('id'));
export const GROUP = having<GroupRepresentation>('path');
export const GROUPS = listOf(having<GroupRepresentation>('id'));
export const ROLES = listOf(having<RoleRepresentation>('id'));
export const PROVIDER = having<IdentityProviderRepresentation>('alias');
export const PROVIDERS = listOf(PROVIDER);
export const COMPONENTS = listOf(having<ComponentRepresentation>('id'));
export const CONSENTS = listOf(having<UserConsentRepresentation>('clientId'));
export const CREDENTIALS = listOf(having<CredentialRepresentation>('type'));
export const LINKS = listOf(having<FederatedIdentityRepresentation>('identityProvider'));
export const REQUIRED_ACTIONS = listOf(having<RequiredActionProviderRepresentation>('providerId'));

export const PROFILE = (body: unknown): body is UserProfileConfig => Array.isArray(at(body, 'attributes'));

export const FAILED_SIGN_INS = (body: unknown): body is { disabled: boolean } =>
  typeof at(body, 'disabled') === 'boolean';

/** With no roles it is empty. */
export const MAPPINGS = (body: unknown): body is MappingsRepresentation =>
  hasOnly(body, ['realmMappings', 'clientMappings']);
