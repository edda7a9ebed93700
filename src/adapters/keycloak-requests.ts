// Admin requests, each with the answer that Keycloak gives to it. A proxy in front of the server can answer anything,
// so a reply counts only if it has that status and that shape. The admin client shows neither, and so is not used.
import { isObject, listAt, textAt } from '../reconcile/json.ts';

export interface Reply {
  readonly status: number;
  readonly headers: Headers;
  /** Undefined unless it is JSON. */
  readonly body: unknown;
}

export type Query = Readonly<Record<string, string | number | boolean | undefined>>;

export interface Request<T> {
  readonly method: 'GET' | 'POST' | 'PUT' | 'DELETE';
  /** What follows the realm's own. */
  readonly path: string;
  readonly query?: Query;
  readonly body?: unknown;
  /** Undefined if the reply is not how Keycloak says that it has done this. */
  answerIn(this: void, reply: Reply): { readonly value: T } | undefined;
}

export type Shape<T> = (body: unknown) => body is T;

/** An object that has text in this field. */
export function having<T>(field: keyof T & string): Shape<T> {
  return (body): body is T => textAt(body, field) !== undefined;
}

export function listOf<T>(isItem: Shape<T>): Shape<T[]> {
  return (body): body is T[] => Array.isArray(body) && body.every(isItem);
}

/** Whether it is an object with no other fields than these. */
export function hasOnly(body: unknown, fields: readonly string[]): boolean {
  return isObject(body) && Object.keys(body).every((field) => fields.includes(field));
}

/** Escapes each value, so that it stays one segment. */
export function path(texts: TemplateStringsArray, ...values: string[]): string {
  return String.raw(texts, ...values.map(encodeURIComponent));
}

export function get<T>(at: string, isAnswer: Shape<T>, query?: Query): Request<T> {
  return {
    method: 'GET',
    path: at,
    query,
    answerIn: ({ status, body }) => (status === 200 && isAnswer(body) ? { value: body } : undefined),
  };
}

export function write(method: 'POST' | 'PUT' | 'DELETE', at: string, body?: unknown): Request<void> {
  return {
    method,
    path: at,
    body,
    answerIn: ({ status }) => (status === 204 ? { value: undefined } : undefined),
  };
}

/** Gives the new id. */
export function create(collection: string, body: unknown): Request<string> {
  function answerIn({ status, headers }: Reply): { value: string } | undefined {
    const id = headers.get('location')?.split('/').at(-1);
    return status === 201 && id ? { value: decodeURIComponent(id) } : undefined;
  }
  return { method: 'POST', path: collection, body, answerIn };
}

/** Gives true where the request succeeds, and what `meaningOf` makes of an error of Keycloak's, if anything. */
export function attempt(
  request: Request<unknown>,
  meaningOf: (error: Reply) => boolean | undefined,
): Request<boolean> {
  function answerIn(reply: Reply): { value: boolean } | undefined {
    const value = isKeycloaksError(reply) ? meaningOf(reply) : request.answerIn(reply) && true;
    return value === undefined ? undefined : { value };
  }
  return { ...request, answerIn };
}

const ERROR_FIELDS = ['error', 'error_description', 'error_uri', 'errorMessage', 'errors', 'field', 'params'];

/** Gateways also put `error` in their JSON, but beside fields that Keycloak never sends. */
export function isKeycloaksError({ status, body }: Reply): boolean {
  const said =
    textAt(body, 'error') ??
    textAt(body, 'errorMessage') ??
    textAt(listAt(body, 'errors')[0], 'errorMessage');
  return status >= 400 && said !== undefined && hasOnly(body, ERROR_FIELDS);
}
