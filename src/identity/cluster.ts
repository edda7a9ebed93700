import * as z from 'zod';
import { at, objectAt, textAt, type JsonObject } from '../reconcile/json.ts';
import type { Draft } from '../runtime/store.ts';
import { invalid, validate, type Validated } from '../runtime/validation.ts';
import { clusterKey, cosmosId, storedUnder } from './documents.ts';
import {
  CLUSTER_TYPE,
  IDENTITY_TYPE,
  distinctIds,
  matchResourceId,
  plainId,
  resourceIdForm,
} from './resource-id.ts';

export const MAX_IDENTITIES = 200;

export const DECLARED_PATH = [
  'properties',
  'customerProperties',
  'platform',
  'operatorsAuthentication',
  'userAssignedIdentities',
];
export const IDENTITY_URL_PATH = [
  'properties',
  'serviceProviderProperties',
  'managedIdentitiesDataPlaneIdentityURL',
];
export const IDENTITY_MAP_PATH = ['properties', 'identity', 'userAssignedIdentities'];

export const identityIdSchema = z
  .string()
  .refine((id) => matchResourceId(plainId(id), IDENTITY_TYPE) !== undefined, resourceIdForm(IDENTITY_TYPE));

export type OperatorGroup = 'controlPlaneOperators' | 'dataPlaneOperators';

/** The identities that one fetch pass must resolve. */
export interface Wanted {
  /** The operators' identities, each once. */
  readonly operators: readonly string[];
  readonly service: string | undefined;
  /** Signed: it must reach no log or status. */
  readonly identityUrl: string | undefined;
}

/** The schema of `leaf` at a path of maps, any of which may be missing. */
function nested(path: readonly string[], leaf: z.ZodType): z.ZodType {
  return path.reduceRight<z.ZodType>((inner, key) => z.object({ [key]: inner.nullish() }), leaf);
}

const declaredSchema = nested(DECLARED_PATH, z.object({}));
const urlSchema = nested(IDENTITY_URL_PATH, z.string());
const identityMapSchema = nested(IDENTITY_MAP_PATH, z.record(z.string(), z.object({}).nullable()));
const operatorsSchema = z.record(z.string(), z.unknown()).nullish();

export function isBeingDeleted(cluster: JsonObject): boolean {
  return Boolean(at(cluster, 'properties', 'serviceProviderProperties', 'deletionTimestamp'));
}

/** The cluster's resource id, if the document is stored where that id says. */
export function addressOf(cluster: Draft): Validated<string> {
  const resourceId = textAt(cluster, 'resourceID') ?? '';
  if (!matchResourceId(resourceId, CLUSTER_TYPE)) {
    return invalid([{ field: 'resourceID', message: resourceIdForm(CLUSTER_TYPE) }]);
  }
  if (storedUnder(cluster) === undefined) {
    return invalid([{ field: 'id', message: `must be ${cosmosId(resourceId)}, the UUID of resourceID` }]);
  }
  if (cluster.partitionKey !== clusterKey(resourceId).partition) {
    return invalid([
      { field: 'partitionKey', message: 'must be the lowercased subscription id of resourceID' },
    ]);
  }
  return { ok: true, value: resourceId };
}

/** Undefined for a cluster that declares no identities at all. A fault in the other group is not this one's. */
export function wantedOf(cluster: JsonObject, group: OperatorGroup): Validated<Wanted | undefined> {
  const declared = at(cluster, ...DECLARED_PATH);
  const shapes = [
    validate(declaredSchema, cluster),
    validate(urlSchema, cluster),
    validate(operatorsSchema, at(declared, group), ...DECLARED_PATH, group),
  ];
  for (const shape of shapes) if (!shape.ok) return shape;
  if (declared === undefined || declared === null) return { ok: true, value: undefined };

  // Entry by entry, so that an operator may have any name, `__proto__` included.
  const named = Object.entries(objectAt(declared, group)).map(([name, id]) => ({ id, path: [group, name] }));
  const service = at(declared, 'serviceManagedIdentity') ?? '';
  const fields = service === '' ? named : [...named, { id: service, path: ['serviceManagedIdentity'] }];
  const checked = fields.map(({ id, path }) => validate(identityIdSchema, id, ...DECLARED_PATH, ...path));
  const problems = checked.flatMap((each) => (each.ok ? [] : each.problems));
  if (problems.length > 0) return invalid(problems);

  if (countIdentities(declared) > MAX_IDENTITIES) {
    return invalid([
      { field: DECLARED_PATH.join('.'), message: `must name at most ${MAX_IDENTITIES} identities` },
    ]);
  }
  return {
    ok: true,
    value: {
      operators: distinctIds(named.map(({ id }) => String(id))),
      service: plainId(textAt(declared, 'serviceManagedIdentity') ?? '') || undefined,
      identityUrl: textAt(cluster, ...IDENTITY_URL_PATH) || undefined,
    },
  };
}

export function checkIdentityMap(cluster: JsonObject): Validated<unknown> {
  return validate(identityMapSchema, cluster);
}

function countIdentities(declared: unknown): number {
  const ids = [
    ...Object.values(objectAt(declared, 'controlPlaneOperators')),
    ...Object.values(objectAt(declared, 'dataPlaneOperators')),
    at(declared, 'serviceManagedIdentity'),
  ];
  return distinctIds(ids.filter((id) => typeof id === 'string')).length;
}
