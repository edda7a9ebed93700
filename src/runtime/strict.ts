import * as z from 'zod';

/** Where zod's definitions keep the schemas inside them, apart from an object's shape. */
const INNER = [
  'catchall',
  'element',
  'in',
  'innerType',
  'items',
  'left',
  'options',
  'out',
  'rest',
  'right',
  'valueType',
];

/**
 * A copy of the schema in which every plain `z.object`, at any depth, refuses unknown fields rather than
 * dropping them. A loose object stays loose.
 */
export function strict<T>(root: z.ZodType<T>): z.ZodType<T> {
  const copies = new Map<unknown, unknown>();

  function copy(schema: unknown): unknown {
    if (Array.isArray(schema)) return schema.map(copy);
    if (!(schema instanceof z.ZodType)) return schema;
    if (!copies.has(schema)) copies.set(schema, schema.clone(definitionFor(schema)));
    return copies.get(schema);
  }

  function definitionFor(schema: z.ZodType): z.ZodType['def'] {
    const { def } = schema;
    // A lazy schema's definition remembers what its getter gave, so it cannot be reused.
    if (schema instanceof z.ZodLazy) {
      return z.util.mergeDefs({ type: def.type, checks: def.checks, getter: () => copy(schema.unwrap()) });
    }
    const inner = copyValues(Object.entries(def).filter(([field]) => INNER.includes(field)));
    if (!(schema instanceof z.ZodObject)) return z.util.mergeDefs(def, inner);
    return z.util.mergeDefs(def, {
      catchall: inner.catchall ?? z.never(),
      // On demand, since a shape can hold its own object.
      get shape() {
        return copyValues(Object.entries(schema.shape));
      },
    });
  }

  function copyValues(entries: [string, unknown][]): Record<string, unknown> {
    return Object.fromEntries(entries.map(([field, value]) => [field, copy(value)]));
  }

  return copy(root) as z.ZodType<T>;
}
