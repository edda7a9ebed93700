// Between Keycloak's representations and ours.
// oxlint-disable import/default -- these modules export only types, which the rule cannot see
import type GroupRepresentation from '@keycloak/keycloak-admin-client/lib/defs/groupRepresentation.js';
import type MappingsRepresentation from '@keycloak/keycloak-admin-client/lib/defs/mappingsRepresentation.js';
import type RoleRepresentation from '@keycloak/keycloak-admin-client/lib/defs/roleRepresentation.js';
import type { UserProfileAttribute } from '@keycloak/keycloak-admin-client/lib/defs/userProfileMetadata.js';
import type UserRepresentation from '@keycloak/keycloak-admin-client/lib/defs/userRepresentation.js';
import type { Client, Grant, Link, Profile, Account } from '../keycloak/ports.ts';
import { listAt, type JsonObject } from '../reconcile/json.ts';

/** Whether every sign-in stops to ask for it. One that is tied to scopes depends on the client. */
export function isAskedFor({ required, permissions }: UserProfileAttribute): boolean {
  if (!required || required.scopes?.length || !permissions?.edit?.includes('user')) return false;
  return !required.roles?.length || required.roles.includes('user');
}

/** What an administrator's write of the attribute must pass. None if they may not write it. */
export function validatorsOf({
  name = '',
  permissions,
  required,
  multivalued,
  validations,
}: UserProfileAttribute): [string, JsonObject][] {
  const isRequired = required && (!required.roles?.length || required.roles.includes('admin'));
  const implied = { ...(!multivalued && { multivalued: { max: 1 } }), ...(isRequired && { required: {} }) };
  return permissions?.edit?.includes('admin') ? [[name, { ...implied, ...validations }]] : [];
}

export function toAccount(user: UserRepresentation): Account {
  const { id = '', username = '', email, firstName, lastName, emailVerified } = user;
  return {
    id,
    username,
    email,
    firstName,
    lastName,
    emailVerified,
    attributes: user.attributes ?? {},
    enabled: user.enabled === true,
    requiredActions: user.requiredActions ?? [],
    createdAt: user.createdTimestamp ?? 0,
    link: toLink(user),
    // Nothing else in a user's representation marks one.
    serviceAccount: username.startsWith('service-account-'),
    lockedOut:
      user.enabled !== true && listAt(user.attributes, 'disabledReason').includes('permanentLockout'),
  };
}

function toLink({ id = '', federationLink, attributes }: UserRepresentation): Link | undefined {
  const directory = federationLink || /^f:([^:]+):/.exec(id)?.[1];
  if (!directory) return undefined;
  const first = (name: string): string | undefined => listAt(attributes, name).map(String)[0];
  const stamp = first('createTimestamp')?.replace(/^(\d{4})(\d\d)(\d\d)(\d\d)(\d\d)/, '$1-$2-$3T$4:$5:');
  return { directory, entryId: first('LDAP_ID'), createdAt: Date.parse(stamp ?? '') || undefined };
}

export function fromProfile({ requiredActions, ...profile }: Profile): UserRepresentation {
  return { ...profile, requiredActions: requiredActions && [...requiredActions] };
}

export function toRole(
  { id = '', name = '', composite = false }: RoleRepresentation,
  client: Client | undefined,
): Grant {
  return client ? { type: 'clientRole', id, name, composite, client } : { type: 'role', id, name, composite };
}

export function toRoles({ realmMappings = [], clientMappings = {} }: MappingsRepresentation): Grant[] {
  const byClient: { id: string; client: string; mappings: RoleRepresentation[] }[] =
    Object.values(clientMappings);
  return [
    ...realmMappings.map((role) => toRole(role, undefined)),
    ...byClient.flatMap(({ id, client, mappings }) =>
      mappings.map((role) => toRole(role, { id, name: client })),
    ),
  ];
}

export function toGroup({ id = '', path = '', parentId, subGroupCount }: GroupRepresentation): Grant {
  return { type: 'group', id, name: path, parentId, hasChildren: subGroupCount !== 0 };
}
