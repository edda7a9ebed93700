// Roles and groups, as documents name them.
import { listAt } from '../../reconcile/json.ts';
import { quote } from '../../reconcile/text.ts';
import type { Grant } from '../ports.ts';

/** A list that is left out says nothing of that type of grant. */
export interface Lists {
  readonly roles?: string[];
  readonly clientRoles?: Record<string, string[]>;
  readonly groups?: string[];
}

/** It outlives the id of its role or group. */
export interface GrantName {
  readonly type: Grant['type'];
  readonly name: string;
  readonly client?: string;
}

export function nameOf(grant: Grant): GrantName {
  const { type, name } = grant;
  return grant.type === 'clientRole' ? { type, name, client: grant.client.name } : { type, name };
}

export function sameName(a: GrantName, b: GrantName): boolean {
  return a.name === b.name && a.type === b.type && a.client === b.client;
}

export function namesIn({ roles = [], clientRoles = {}, groups = [] }: Lists): GrantName[] {
  return [
    ...roles.map((name) => ({ type: 'role', name }) as const),
    ...Object.entries(clientRoles).flatMap(([client, names]) =>
      names.map((name) => ({ type: 'clientRole', name, client }) as const),
    ),
    ...groups.map((name) => ({ type: 'group', name }) as const),
  ];
}

/** The reverse of `namesIn`. */
export function listsOf(grants: readonly GrantName[]): Required<Lists> {
  const names = (type: Grant['type'], client?: string): string[] =>
    grants.filter((each) => each.type === type && each.client === client).map(({ name }) => name);
  const clients = new Set(grants.flatMap(({ client }) => client ?? []));
  return {
    roles: names('role'),
    clientRoles: Object.fromEntries([...clients].map((client) => [client, names('clientRole', client)])),
    groups: names('group'),
  };
}

export function hasList({ roles, clientRoles, groups }: Lists, type: Grant['type']): boolean {
  return { role: roles, clientRole: clientRoles, group: groups }[type] !== undefined;
}

/** Whether there is a list for this type of grant, and it leaves this one out. */
export function leavesOut(lists: Lists, { type, name, client = '' }: GrantName): boolean {
  const listed = { role: lists.roles, clientRole: listAt(lists.clientRoles, client), group: lists.groups };
  return hasList(lists, type) && !listed[type]?.includes(name);
}

export function describeGrant(grant: Grant): string {
  return describeName(nameOf(grant));
}

export function describeName({ type, name, client = '' }: GrantName): string {
  return type === 'clientRole' ? `role ${quote(name)} of client ${quote(client)}` : `${type} ${quote(name)}`;
}
