// The most access that a document leaves its user. It can be read from a document that is wrong in other ways.
import { at, isObject, type JsonObject } from '../../reconcile/json.ts';
import { documentId } from '../../reconcile/names.ts';
import { parseTime } from '../../reconcile/time.ts';
import { ACTION, USER } from '../kinds.ts';
import type { Lists } from './grants.ts';

/** What a document says of access. Whatever it leaves out, or says unreadably, is undefined. */
export interface Ceiling extends Lists {
  readonly keycloak?: string;
  readonly realm?: string;
  readonly username?: string;
  readonly renamedFrom?: string;
  /** The id of the document. */
  readonly movedFrom?: string;
  readonly adopts?: boolean;
  readonly lockOut: boolean;
  readonly startsAt?: number;
  readonly expiresAt?: number;
  readonly profiles?: string[];
  readonly attributes?: JsonObject;

  /** Their aliases. */
  readonly identityProviders?: string[];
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
  const times = (name: string): number[] =>
    given(name, String).flatMap((each) => (typeof each === 'string' ? (parseTime(each) ?? []) : []));
  const [starts, ends] = [times('startsAt'), times('expiresAt')];
  const providers = only(given('identityProviders', json), isObject);
  return {
    keycloak: text('keycloak'),
    realm: text('realm'),
    username: text('username')?.toLowerCase(),
    renamedFrom: text('renamedFrom')?.toLowerCase(),
    movedFrom: sourceId(text('movedFrom')),
    adopts: given('adopt', flag).includes(true) || undefined,
    lockOut: given('enabled', flag).includes(false),
    startsAt: starts.length > 0 ? Math.max(...starts) : undefined,
    expiresAt: ends.length > 0 ? Math.min(...ends) : undefined,
    profiles: only(given('profiles', list), isNames),
    attributes: only(given('attributes', json), isObject),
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
