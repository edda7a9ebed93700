// What applying a document to the `services` container makes of it. Pure.
import { z } from 'zod';
import { concernsUs, isOurAction } from '../keycloak/action/rules.ts';
import { ACTION, KEYCLOAK, MAX_GRANTS, SERVICE_TYPE, SLICE, USER } from '../keycloak/kinds.ts';
import { parseParams } from '../keycloak/action/params.ts';
import { at, isObject, objectAt, sameJson, textAt, type JsonObject } from '../reconcile/json.ts';
import { NO_ENVIRONMENT } from '../reconcile/lifecycle.ts';
import { documentId } from '../reconcile/names.ts';
import { API_VERSION, environmentOf, generationOf, isDeleting, ownerOf } from '../reconcile/resource.ts';
import { quote } from '../reconcile/text.ts';
import { timestamp } from '../reconcile/time.ts';
import { metadataShape, type Shape } from '../runtime/resources.ts';
import type { Document, Draft } from '../runtime/store.ts';
import { invalid, validate, type Problem } from '../runtime/validation.ts';
import type { Address } from './address.ts';
import { ACTIONS, SLICES, type ApiKind, type ServiceKind } from './kinds.ts';
import { accepted, Refusal } from './problem.ts';

export interface Declared {
  readonly draft: Draft;
  /** What is stored all the same, and will not come to anything. */
  readonly warning?: string;
}

export const SPECS: Record<ServiceKind['kind'], Shape<unknown>> = {
  Keycloak: KEYCLOAK,
  KeycloakUser: USER,
  SharedServiceSlice: SLICE,
  SharedServiceAction: ACTION,
};

const SYSTEM_FIELDS = ['id', 'partitionKey', '_etag', '_rid', '_self', '_ts', '_attachments', '_lsn'];

export function manifestSchema({ kind }: ServiceKind, spec: z.ZodType = SPECS[kind].spec): z.ZodType {
  const labels = z
    .object({ environment: z.string().regex(/\S/, NO_ENVIRONMENT.message) })
    .catchall(z.string());
  return z.strictObject({
    apiVersion: z.literal(API_VERSION),
    kind: z.literal(kind),
    metadata: z.strictObject({ ...metadataShape, labels }),
    spec,
    status: z.unknown().optional().describe('Written by idsync, and ignored when applied.'),
  });
}

/** An action or a slice that some other service looks after. */
function isForeign(kind: ApiKind, document: JsonObject): boolean {
  return (kind === ACTIONS || kind === SLICES) && !isOurAction(document);
}

/** Whether no pass looks at this stored document. */
export function isIgnored(kind: ApiKind, document: JsonObject): boolean {
  return kind === ACTIONS ? !concernsUs(document) : isForeign(kind, document);
}

export function declareResource(
  address: Address & { readonly kind: ServiceKind },
  input: JsonObject,
  stored: Document | undefined,
  now: number,
): Declared {
  const { kind, partition: namespace, name } = address;
  const problems = problemsOf(address, input, stored);
  if (problems.length > 0) accepted(invalid(problems));

  const [from, to] = [environmentOf(stored), environmentOf(input) ?? ''];
  if (from !== undefined && from !== to) {
    const detail = `cannot change from ${quote(from)} to ${quote(to)}; delete the resource and create it again`;
    throw new Refusal(409, `${NO_ENVIRONMENT.field}: ${detail}`);
  }

  const before = objectAt(stored, 'metadata');
  const labels = at(input, 'metadata', 'labels');
  const isSameSpec = sameJson(stored?.spec, input.spec);
  const isSame = isSameSpec && sameJson(before.labels, labels) && before.name === name;
  if (isDeleting(stored) && !isSame) {
    throw new Refusal(
      409,
      `${kind.singular} ${name} is being deleted; wait until it is gone, then apply it again`,
    );
  }
  const metadata = !stored
    ? { name, namespace, labels, generation: 1, creationTimestamp: timestamp(now) }
    : isSame && (before.namespace ?? namespace) === namespace
      ? before
      : { ...before, name, namespace, labels, generation: generationOf(stored) + (isSameSpec ? 0 : 1) };
  const place = { id: documentId(kind.kind, name), partitionKey: namespace };
  return {
    draft: { ...stored, ...place, apiVersion: API_VERSION, kind: kind.kind, metadata, spec: input.spec },
    warning: warningOn(kind, input, stored),
  };
}

function problemsOf(
  { kind, partition, name }: Address & { readonly kind: ServiceKind },
  input: JsonObject,
  stored: Document | undefined,
): readonly Problem[] {
  const schema = schemaFor(kind, isForeign(kind, input));
  const checked = validate(schema, asWritten(kind, input, stored));
  if (!checked.ok) return checked.problems;

  const mismatches = Object.entries({ name, namespace: partition })
    .filter(([field, value]) => (at(input, 'metadata', field) ?? value) !== value)
    .map(([field, value]) => ({
      field: `metadata.${field}`,
      message: `must be ${quote(value)}, as in the URL`,
    }));
  return [...mismatches, ...paramProblems(kind, input).filter(isMisread)];
}

const schemas = new Map<string, z.ZodType>();

/** zod compiles a schema on its first use, so each is built once. */
function schemaFor(kind: ServiceKind, foreign: boolean): z.ZodType {
  const key = `${kind.kind} ${foreign}`;
  const schema = schemas.get(key) ?? manifestSchema(kind, foreign ? z.unknown() : undefined);
  schemas.set(key, schema);
  return schema;
}

/** The input without what only came along because it was fetched first: system fields, and other writers'. */
function asWritten(kind: ServiceKind, input: JsonObject, stored: Document | undefined): JsonObject {
  const own = (fields: JsonObject, before: unknown, known: readonly string[]): JsonObject =>
    Object.fromEntries(
      Object.entries(fields).filter(
        ([key, value]) =>
          known.includes(key) || at(before, key) === undefined || !sameJson(value, at(before, key)),
      ),
    );
  const fields = Object.entries(own(input, stored, ['apiVersion', 'kind', 'metadata', 'spec']));
  const { metadata } = input;
  return {
    ...Object.fromEntries(fields.filter(([key]) => !SYSTEM_FIELDS.includes(key))),
    kind: textAt(input, 'kind')?.toLowerCase() === kind.kind.toLowerCase() ? kind.kind : input.kind,
    // With no labels at all, the message should still name the one that is needed.
    metadata: isObject(metadata)
      ? { ...own(metadata, stored?.metadata, ['name', 'labels']), labels: metadata.labels ?? {} }
      : metadata,
  };
}

function paramProblems(kind: ServiceKind, input: JsonObject): readonly Problem[] {
  if (kind !== ACTIONS || isForeign(kind, input)) return [];
  const parsed = parseParams(objectAt(input, 'spec', 'params'));
  return parsed.ok ? [] : parsed.problems;
}

/** A bad param fails its action, which is stored. But not a value that YAML misread, or one past a limit. */
function isMisread({ message }: Problem): boolean {
  const isWrongType = /^must be [a-z ]+, not (?!text)|in quotes/.test(message);
  return isWrongType || message.includes(`at most ${MAX_GRANTS} `);
}

function warningOn(kind: ServiceKind, input: JsonObject, stored: Document | undefined): string | undefined {
  const problems = paramProblems(kind, input).map(({ field, message }) => `${field}: ${message}`);
  if (problems.length > 0) return `the action will fail: ${problems.join('; ')}`;
  if (isForeign(kind, input)) {
    return `idsync leaves it alone: spec.serviceType is not ${SERVICE_TYPE}`;
  }
  const owner = ownerOf(stored);
  return owner && !sameJson(stored?.spec, input.spec)
    ? `${owner.kind} ${quote(owner.name)} owns it, and will undo this change`
    : undefined;
}
