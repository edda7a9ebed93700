export type JsonObject = Readonly<Record<string, unknown>>;

export function isObject(value: unknown): value is JsonObject {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** The value at a path of own keys, or undefined where the path leads nowhere. */
export function at(value: unknown, ...path: readonly string[]): unknown {
  return path.reduce(
    (node, key) => (isObject(node) && Object.hasOwn(node, key) ? node[key] : undefined),
    value,
  );
}

export function textAt(value: unknown, ...path: readonly string[]): string | undefined {
  const found = at(value, ...path);
  return typeof found === 'string' ? found : undefined;
}

export function objectAt(value: unknown, ...path: readonly string[]): JsonObject {
  const found = at(value, ...path);
  return isObject(found) ? found : {};
}

export function listAt(value: unknown, ...path: readonly string[]): readonly unknown[] {
  const found = at(value, ...path);
  return Array.isArray(found) ? found : [];
}

/** A copy with one value set. Everything off the path is carried over as it is. */
export function withValue<T extends JsonObject>(object: T, path: readonly string[], value: unknown): T {
  const [key, ...rest] = path;
  if (key === undefined) return object;
  return { ...object, [key]: rest.length === 0 ? value : withValue(objectAt(object, key), rest, value) };
}

/** JSON with sorted keys: equal content gives equal text. */
export function canonical(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(canonical).join()}]`;
  if (!isObject(value)) return JSON.stringify(value ?? null);
  const members = definedKeys(value)
    .sort()
    .map((key) => `${JSON.stringify(key)}:${canonical(value[key])}`);
  return `{${members.join()}}`;
}

/** Whether two values would be stored as the same JSON. */
export function sameJson(a: unknown, b: unknown): boolean {
  if ((a ?? null) === (b ?? null)) return true;
  if (Array.isArray(a) && Array.isArray(b)) {
    return a.length === b.length && a.every((item, index) => sameJson(item, b[index]));
  }
  if (!isObject(a) || !isObject(b)) return false;
  const keys = definedKeys(a);
  return (
    keys.length === definedKeys(b).length &&
    keys.every((key) => at(b, key) !== undefined && sameJson(a[key], b[key]))
  );
}

/** Whether a value has more than `limit` values in it, at any depth. It stops counting there. */
export function holdsMoreThan(value: unknown, limit: number): boolean {
  const found = [value];
  for (const each of found) {
    if (typeof each !== 'object' || each === null) continue;
    for (const child of Array.isArray(each) ? each : Object.values(each))
      if (found.push(child) > limit) return true;
  }
  return false;
}

/** How many maps and lists lie within each other. Level by level, so that no depth overflows the stack. */
export function depthOf(value: unknown): number {
  const nesting = (values: readonly unknown[]): object[] =>
    values.filter((each) => typeof each === 'object' && each !== null);
  let depth = 0;
  for (let level = nesting([value]); level.length > 0; depth++)
    level = nesting(level.flatMap((each) => Object.values(each)));
  return depth;
}

function definedKeys(object: JsonObject): string[] {
  return Object.keys(object).filter((key) => object[key] !== undefined);
}

/** Each value once, in the order of its first appearance. */
export function union<T>(...lists: (readonly T[] | undefined)[]): T[] {
  const all = lists.flatMap((each) => each ?? []);
  return all.filter((item, index) => all.findIndex((other) => sameJson(item, other)) === index);
}
