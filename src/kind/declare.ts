// What applying a document to the `services` container makes of it. Pure.
import * as z from 'zod';
import type { Address } from '../contract/address.ts';
import { at, isObject, objectAt, sameJson, textAt, type JsonObject } from '../reconcile/json.ts';
import { NO_ENVIRONMENT } from '../reconcile/lifecycle.ts';
import { documentId } from '../reconcile/names.ts';
import {
  API_VERSION,
  environmentOf,
  FINALIZER,
  finalizersOf,
  generationOf,
  isDeleting,
  ownerOf,
} from '../reconcile/resource.ts';
import { withoutMessages } from '../reconcile/status.ts';
import { quote } from '../reconcile/text.ts';
import { timestamp } from '../reconcile/time.ts';
import { metadataShape, type Shape } from '../runtime/resources.ts';
import type { Document } from '../runtime/store.ts';
import { invalid, validate, type Problem } from '../runtime/validation.ts';
import type { Description } from './description.ts';
import type { Declared } from './kind.ts';
import { accepted, Refusal } from './refusal.ts';

type Declarable = Pick<
  Description,
  'kind' | 'singular' | 'spec' | 'whyForeign' | 'review' | 'deletionOnlyWaits' | 'readersField'
>;

const SYSTEM_FIELDS = ['id', 'partitionKey', '_etag', '_rid', '_self', '_ts', '_attachments', '_lsn'];

export function manifestSchema({ kind, spec }: Shape<unknown>): z.ZodType {
  const labels = z
    .object({ environment: z.string().regex(/\S/, NO_ENVIRONMENT.message) })
    .catchall(z.string());
  return z.strictObject({
    apiVersion: z.literal(API_VERSION),
    kind: z.literal(kind),
    metadata: z.strictObject({
      ...metadataShape,
      labels,
      annotations: z.record(z.string(), z.string()).optional().describe('Left out, the stored ones stay.'),
      requested: z.unknown().optional().describe('Written by idsync, and ignored when applied.'),
    }),
    spec,
    status: z.unknown().optional().describe('Written by idsync, and ignored when applied.'),
  });
}

export function declareResource(
  kind: Declarable,
  address: Address,
  input: JsonObject,
  stored: Document | undefined,
  now: number,
): Declared {
  const { partition: namespace, name } = address;
  const foreign = kind.whyForeign?.(input);
  accepted(validate(schemaFor(kind, foreign !== undefined), asWritten(kind, input, stored)));
  const review = foreign === undefined ? kind.review?.(input, stored) : undefined;
  const problems = [...mismatches(address, input), ...(review?.problems ?? [])];
  if (problems.length > 0) accepted(invalid(problems));

  const [from, to] = [environmentOf(stored), environmentOf(input) ?? ''];
  if (from !== undefined && from !== to) {
    const detail = `cannot change from ${quote(from)} to ${quote(to)}; delete the resource and create it again`;
    throw new Refusal(409, `${NO_ENVIRONMENT.field}: ${detail}`);
  }

  // Whoever has another finalizer may have begun to undo things.
  const isOnlyWaiting = kind.deletionOnlyWaits && finalizersOf(stored).every((each) => each === FINALIZER);
  if (isDeleting(stored) && !isOnlyWaiting) {
    throw new Refusal(
      409,
      `${kind.singular} ${name} is being deleted; wait until it is gone, then apply it again`,
    );
  }
  const { deletionTimestamp: _, ...before } = objectAt(stored, 'metadata');
  const labels = at(input, 'metadata', 'labels');
  const annotations = at(input, 'metadata', 'annotations') ?? before.annotations;
  const given = { name, labels, annotations };
  // A new generation outdates the status, which tells of the deletion.
  const isSameSpec = sameJson(stored?.spec, input.spec) && !isDeleting(stored);
  const isSame = isSameSpec && sameJson(before, { ...before, ...given });
  const metadata = !stored
    ? { ...given, namespace, generation: 1, creationTimestamp: timestamp(now) }
    : isSame && (before.namespace ?? namespace) === namespace
      ? before
      : { ...before, ...given, namespace, generation: generationOf(stored) + (isSameSpec ? 0 : 1) };
  const place = { id: documentId(kind.kind, name), partitionKey: namespace };
  return {
    draft: {
      ...carriedOver(kind, stored, input),
      ...place,
      apiVersion: API_VERSION,
      kind: kind.kind,
      metadata,
      spec: input.spec,
    },
    warning:
      (isDeleting(stored) ? 'it was being deleted, and applying it cancels that' : review?.warning) ??
      (foreign ? `idsync leaves it alone: ${foreign}` : ownersWarning(input, stored)),
  };
}

function carriedOver(
  { readersField }: Declarable,
  stored: Document | undefined,
  input: JsonObject,
): JsonObject | undefined {
  if (readersField === undefined || !isObject(stored?.status)) return stored;
  const hasSameReaders = at(stored, 'spec', readersField) === at(input, 'spec', readersField);
  return hasSameReaders ? stored : { ...stored, status: withoutMessages(stored.status) };
}

function mismatches({ partition, name }: Address, input: JsonObject): Problem[] {
  return Object.entries({ name, namespace: partition })
    .filter(([field, value]) => (at(input, 'metadata', field) ?? value) !== value)
    .map(([field, value]) => ({
      field: `metadata.${field}`,
      message: `must be ${quote(value)}, as in the URL`,
    }));
}

const schemas = new WeakMap<Declarable, { ours: z.ZodType; foreign: z.ZodType }>();

/** zod compiles a schema on its first use, so each is built once. */
function schemaFor(kind: Declarable, isForeign: boolean): z.ZodType {
  const both = schemas.get(kind) ?? {
    ours: manifestSchema(kind),
    foreign: manifestSchema({ ...kind, spec: z.unknown() }),
  };
  schemas.set(kind, both);
  return isForeign ? both.foreign : both.ours;
}

/** The input without what only came along because it was fetched first: system fields, and other writers'. */
function asWritten(kind: Declarable, input: JsonObject, stored: Document | undefined): JsonObject {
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

function ownersWarning(input: JsonObject, stored: Document | undefined): string | undefined {
  const owner = ownerOf(stored);
  return owner && !sameJson(stored?.spec, input.spec)
    ? `${owner.kind} ${quote(owner.name)} owns it, and will undo this change`
    : undefined;
}
