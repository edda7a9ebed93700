import { z } from 'zod';
import { paramsSchema } from '../keycloak/action/params.ts';
import { objectAt, withValue, type JsonObject } from '../reconcile/json.ts';
import { armClusterSchema, storedClusterSchema } from './declare-cluster.ts';
import { manifestSchema } from './declare-resource.ts';
import { ACTIONS, CLUSTERS, type ApiKind } from './kinds.ts';

export function jsonSchemaOf(schema: z.ZodType): JsonObject {
  const { $schema: _, ...generated } = z.toJSONSchema(schema, { io: 'input' });
  return generated;
}

/** Of what PUT and `idsync apply` take for a kind. */
export function documentSchemaOf(kind: ApiKind): JsonObject {
  if (kind.container === 'clusters') {
    return jsonSchemaOf(
      kind === CLUSTERS ? z.union([armClusterSchema, storedClusterSchema]) : storedClusterSchema,
    );
  }
  const schema = jsonSchemaOf(manifestSchema(kind));
  if (kind !== ACTIONS) return schema;
  // Params may come in any letter case and as strings, so these offer names and rule nothing out.
  const params = Object.entries(objectAt(jsonSchemaOf(paramsSchema), 'properties'));
  const offered = params.map(([name, param]) => [name, { anyOf: [param, { type: 'string' }] }]);
  return withValue(
    schema,
    ['properties', 'spec', 'properties', 'params', 'properties'],
    Object.fromEntries(offered),
  );
}
