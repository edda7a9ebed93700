// The most access that the documents leave a user. It can be read from a document that is wrong in other ways.
import { at, isObject, listAt, type JsonObject } from '../../reconcile/json.ts';
import { documentId } from '../../reconcile/names.ts';
import { parseTime } from '../../reconcile/time.ts';
import { ACTION, ANY, USER, type SliceLimits } from '../kinds.ts';
import type { UserRef } from '../names.ts';
import type { Grant } from '../ports.ts';

/** What a document says of access. Whatever it leaves out, or says unreadably, is undefined. */
export interface Ceiling {
  readonly keycloak?: string;
  readonly realm?: string;
  readonly username?: string;
  readonly renamedFrom?: string;
  /** The id of the document. */
  readonly movedFrom?: string;
  readonly lockOut: boolean;
  readonly expiresAt?: number;
  readonly roles?: string[];
  readonly clientRoles?: Record<string, string[]>;
  readonly groups?: string[];
  /** Their aliases. */
  readonly identityProviders?: string[];
}

/** A role or a group as documents name it, which outlives its id. */
export interface GrantName {
  readonly type: Grant['type'];
  readonly name: string;
  readonly client?: string;
}

export function nameOf(grant: Grant): GrantName {
  const { type, name } = grant;
  return grant.type === 'clientRole' ? { type, name, client: grant.client.name } : { type, name };
}

// Brokers send every value as text.
export const word = (text: string): string => text.trim().toLowerCase();
export const list = (text: string): string[] => text.split(',').flatMap((item) => item.trim() || []);
export const flag = (text: string): unknown => at({ true: true, false: false }, word(text)) ?? text;
export function json(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

function isNames(value: unknown): value is string[] {
  return Array.isArray(value) && value.every((each) => typeof each === 'string');
}

function isNamesByClient(value: unknown): value is Record<string, string[]> {
  return isObject(value) && Object.values(value).every(isNames);
}

/** What an entry or an action says of its user. */
export function ceilingOf(document: JsonObject | undefined): Ceiling {
  return readCeiling(at(document, 'spec', ...(document?.kind === ACTION.kind ? ['params'] : [])));
}

/** `fields` is an entry's spec or an action's params. */
export function readCeiling(fields: unknown): Ceiling {
  const given = (name: string, fromText: (text: string) => unknown): unknown[] =>
    Object.entries(isObject(fields) ? fields : {})
      .filter(([key]) => word(key) === word(name))
      .map(([, value]) => (typeof value === 'string' ? fromText(value) : value));
  function only<T>(values: unknown[], isValid: (value: unknown) => value is T): T | undefined {
    return values.length === 1 ? values.find(isValid) : undefined;
  }
  const text = (name: string): string | undefined =>
    only(given(name, String), (value) => typeof value === 'string');
  const times = given('expiresAt', String).flatMap((each) =>
    typeof each === 'string' ? (parseTime(each) ?? []) : [],
  );
  const providers = only(given('identityProviders', json), isObject);
  return {
    keycloak: text('keycloak'),
    realm: text('realm'),
    username: text('username')?.toLowerCase(),
    renamedFrom: text('renamedFrom')?.toLowerCase(),
    movedFrom: sourceId(text('movedFrom')),
    lockOut: given('enabled', flag).includes(false),
    expiresAt: times.length > 0 ? Math.min(...times) : undefined,
    roles: only(given('roles', list), isNames),
    clientRoles: only(given('clientRoles', json), isNamesByClient),
    groups: only(given('groups', list), isNames),
    identityProviders: providers && Object.keys(providers),
  };
}

function sourceId(movedFrom = ''): string | undefined {
  const [, kind, name = ''] = /^(user|action)\/([a-z0-9._-]{1,200})$/.exec(movedFrom) ?? [];
  return kind && documentId((kind === 'user' ? USER : ACTION).kind, name);
}

/** All the roles and groups that the lists name. */
export function namesIn({ roles = [], clientRoles = {}, groups = [] }: Partial<Ceiling>): GrantName[] {
  return [
    ...roles.map((name) => ({ type: 'role', name }) as const),
    ...Object.entries(clientRoles).flatMap(([client, names]) =>
      names.map((name) => ({ type: 'clientRole', name, client }) as const),
    ),
    ...groups.map((name) => ({ type: 'group', name }) as const),
  ];
}

export function sameRealm(a: Omit<UserRef, 'username'>, b: Omit<UserRef, 'username'>): boolean {
  return a.keycloak === b.keycloak && a.realm === b.realm;
}

export function sameUser(a: UserRef, b: UserRef): boolean {
  return sameRealm(a, b) && a.username === b.username;
}

export function manages({ roles, clientRoles, groups }: Ceiling, type: Grant['type']): boolean {
  return { role: roles, clientRole: clientRoles, group: groups }[type] !== undefined;
}

/** Whether the document lists this kind of grant, and leaves this one out. */
export function leavesOut(ceiling: Ceiling, { type, name, client = '' }: GrantName): boolean {
  const listed = {
    role: ceiling.roles,
    clientRole: listAt(ceiling.clientRoles, client),
    group: ceiling.groups,
  };
  return manages(ceiling, type) && !listed[type]?.includes(name);
}

/** The slice's list for this kind of grant. Undefined if it has none. */
function listFor(limits: SliceLimits, { type, client = '' }: GrantName): readonly unknown[] | undefined {
  const { allowedRoles, allowedClientRoles: byClient, allowedGroups } = limits;
  if (type !== 'clientRole') return type === 'role' ? allowedRoles : allowedGroups;
  return isObject(byClient) ? [...listAt(byClient, client), ...listAt(byClient, ANY)] : byClient;
}

/** A list that is left out lets nothing be asked for. */
export function sliceAllows(limits: SliceLimits, grant: GrantName): boolean {
  return listFor(limits, grant)?.some((each) => each === grant.name || each === ANY) === true;
}

/** Nor does it take anything away. */
export function sliceWithdraws(limits: SliceLimits | undefined, grant: GrantName): boolean {
  return limits !== undefined && listFor(limits, grant) !== undefined && !sliceAllows(limits, grant);
}
