import * as z from 'zod';

type Schema = z.core.$ZodType;

/**
 * The same schema, except that every plain `z.object` in it refuses unknown fields rather than dropping them. A loose
 * object stays loose.
 */
export function strict<T>(root: z.ZodType<T>): z.ZodType<T> {
  const copies = new Map<Schema, Schema>();

  function copy(schema: Schema): Schema {
    const known = copies.get(schema);
    if (known || !(schema instanceof z.ZodType)) return known ?? schema;
    // A schema that holds itself meets this one while it is being copied.
    copies.set(
      schema,
      z.lazy(() => copy(schema)),
    );
    const checks = (schema.def.checks ?? []) as z.core.$ZodCheck<unknown>[];
    const made = rebuilt(schema, copy)?.check(...checks) ?? schema;
    copies.set(schema, made);
    return made;
  }

  return copy(root) as z.ZodType<T>;
}

/** Builds a schema anew around copies of those inside it, without its checks. Undefined if it has none inside. */
function rebuilt(schema: z.ZodType, copy: (inner: Schema) => Schema): z.ZodType | undefined {
  const params = { error: schema.def.error as z.core.$ZodErrorMap | undefined };
  if (schema instanceof z.ZodObject) {
    const fields = Object.entries<Schema>(schema.shape).map(([name, field]) => [name, copy(field)]);
    return z.object(Object.fromEntries(fields), params).catchall(copy(schema.def.catchall ?? z.never()));
  }
  if (schema instanceof z.ZodArray) return z.array(copy(schema.element), params);
  if (schema instanceof z.ZodTuple) {
    const tuple = z.tuple(schema.def.items.map(copy) as [Schema], params);
    return schema.def.rest ? tuple.rest(copy(schema.def.rest)) : tuple;
  }
  if (schema instanceof z.ZodRecord) {
    const record = schema.def.partial
      ? z.partialRecord
      : schema.def.mode === 'loose'
        ? z.looseRecord
        : z.record;
    return (record as typeof z.record)(schema.keyType, copy(schema.valueType), params);
  }

  if (schema instanceof z.ZodDiscriminatedUnion) {
    const { discriminator, options, unionFallback } = schema.def;
    return z.discriminatedUnion(discriminator, options.map(copy) as [z.ZodObject], {
      ...params,
      unionFallback,
    });
  }
  if (schema instanceof z.ZodXor) return z.xor(schema.options.map(copy), params);
  if (schema instanceof z.ZodUnion) return z.union(schema.options.map(copy), params);
  if (schema instanceof z.ZodIntersection)
    return z.intersection(copy(schema.def.left), copy(schema.def.right));

  if (schema instanceof z.ZodCodec) {
    const { transform: decode, reverseTransform: encode } = schema.def;
    return z.codec(copy(schema.in), copy(schema.out), { decode, encode });
  }
  if (schema instanceof z.ZodPipe) return z.pipe(copy(schema.in), copy(schema.out));
  if (schema instanceof z.ZodLazy) return z.lazy(() => copy(schema.unwrap()));

  if (schema instanceof z.ZodExactOptional) return z.exactOptional(copy(schema.unwrap()));
  if (schema instanceof z.ZodOptional) return z.optional(copy(schema.unwrap()));
  if (schema instanceof z.ZodNonOptional) return z.nonoptional(copy(schema.unwrap()), params);
  if (schema instanceof z.ZodNullable) return z.nullable(copy(schema.unwrap()));
  if (schema instanceof z.ZodReadonly) return z.readonly(copy(schema.unwrap()));
  if (schema instanceof z.ZodDefault) return z._default(copy(schema.unwrap()), () => schema.def.defaultValue);
  if (schema instanceof z.ZodPrefault)
    return z.prefault(copy(schema.unwrap()), () => schema.def.defaultValue);
  if (schema instanceof z.ZodCatch) return z.catch(copy(schema.unwrap()), schema.def.catchValue);
  return undefined;
}
