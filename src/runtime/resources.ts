import * as z from 'zod';
import { objectAt, textAt, type JsonObject } from '../reconcile/json.ts';
import { documentId } from '../reconcile/names.ts';
import { API_VERSION, environmentOf, isDeleting, type Resource } from '../reconcile/resource.ts';
import {
  currentVerdict,
  deriveStatus,
  withEvents,
  type ResourceEvent,
  type Verdict,
} from '../reconcile/status.ts';
import { NO_ENVIRONMENT } from '../reconcile/lifecycle.ts';
import { digest } from './digest.ts';
import type { Draft } from './store.ts';
import { invalid, validate, validateLarge, type Validated } from './validation.ts';

export const nameSchema = z
  .string()
  .regex(
    /^[a-z0-9]([a-z0-9._-]{0,198}[a-z0-9])?$/,
    'must be 1 to 200 lowercase letters, digits, ".", "_" or "-", with a letter or digit at each end',
  );

const MAX_PRINCIPALS = 200;

export const principalsSchema = z
  .array(z.guid({ error: 'must be an Entra object id, which idsync whoami shows' }))
  .max(MAX_PRINCIPALS, `must hold at most ${MAX_PRINCIPALS} ids`);

export const metadataShape = {
  name: nameSchema,
  namespace: nameSchema.optional(),
  labels: z.record(z.string(), z.string()).optional(),
  generation: z.int().optional(),
  creationTimestamp: z.string().optional(),
  finalizers: z.array(z.string()).optional(),
  owner: z.object({ kind: z.string(), name: z.string() }).optional(),
  deletionTimestamp: z.string().optional(),
};

const envelopeSchema = z.object({ apiVersion: z.literal(API_VERSION), metadata: z.object(metadataShape) });

/** What it takes to parse a kind's documents. */
export interface Shape<Spec> {
  readonly kind: string;
  readonly spec: z.ZodType<Spec>;
}

/** Validates a stored document. The result is for reading: what is written back is the document itself. */
export function parseResource<Spec>(
  { kind, spec: schema }: Shape<Spec>,
  document: Draft,
): Validated<Resource<Spec>> {
  const envelope = validate(envelopeSchema, document);
  if (!envelope.ok) return envelope;
  const { name, namespace = document.partitionKey } = envelope.value.metadata;
  if (document.kind !== kind) return invalid([{ field: 'kind', message: `must be ${kind}` }]);
  if (document.id !== documentId(kind, name)) {
    return invalid([{ field: 'id', message: `must be ${documentId(kind, name)}, to match metadata.name` }]);
  }
  if (document.partitionKey !== namespace) {
    return invalid([{ field: 'partitionKey', message: `must be ${namespace}, to match metadata.namespace` }]);
  }
  const environment = environmentOf(document);
  if (environment === undefined) return invalid([NO_ENVIRONMENT]);
  // The API limits a document's size, but any program can store a larger one.
  const spec = validateLarge(schema, document.spec, 'spec');
  if (!spec.ok) return spec;
  const status = objectAt(document, 'status');
  return { ok: true, value: { namespace, name, environment, spec: spec.value, status } };
}

/** Changes whenever what a document declares does, whether or not its writer raises the generation. */
export function specHash(document: JsonObject): string {
  return digest(
    document.apiVersion,
    textAt(document, 'metadata', 'name'),
    environmentOf(document),
    document.spec,
  );
}

/** What the status says of the spec as it is now. */
export function verdictOf(document: JsonObject): Verdict | undefined {
  return currentVerdict(document, specHash(document));
}

export function isReady(document: JsonObject): boolean {
  return verdictOf(document)?.phase === 'complete' && !isDeleting(document);
}

export function withVerdict<T extends JsonObject>(
  document: T,
  verdict: Verdict,
  events: readonly ResourceEvent[],
  now: number,
): T {
  const logged = { ...document, status: withEvents(objectAt(document, 'status'), events, now) };
  return { ...document, status: deriveStatus(logged, verdict, specHash(document), now) };
}
