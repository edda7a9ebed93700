import * as z from 'zod';
import type { JsonObject } from '../reconcile/json.ts';

/** What JSON Schema cannot say, such as a check in code, is left open. */
export function jsonSchemaOf(schema: z.ZodType): JsonObject {
  const { $schema: _, ...generated } = z.toJSONSchema(schema, { io: 'input', unrepresentable: 'any' });
  return generated;
}
