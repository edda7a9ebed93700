import * as z from 'zod';
import { objectAt, type JsonObject } from '../../reconcile/json.ts';
import {
  invalid,
  unknownField,
  validateLarge,
  type Problem,
  type Validated,
} from '../../runtime/validation.ts';
import { flag, json, list, word } from '../access/ceiling.ts';
import type { Policy } from '../account/entry.ts';
import { accountShape, checkAccount, type AccountSpec } from '../kinds.ts';

const ROOT = ['spec', 'params'];

export const paramsSchema = z
  .strictObject({
    ActionType: z.literal('user', { error: 'must be user, the only type of action there is' }),
    ...accountShape,
  })
  .superRefine(checkAccount);

type Param = keyof typeof paramsSchema.shape;
const PARAMS = Object.keys(paramsSchema.shape) as Param[];

/** Brokers send every param as a string. */
const FROM_TEXT: Partial<Record<Param, (text: string) => unknown>> = {
  ActionType: word,
  password: word,
  deletionPolicy: word,
  roles: list,
  groups: list,
  profiles: list,
  requiredActions: list,
  enabled: flag,
  emailVerified: flag,
  adopt: flag,
  clientRoles: json,
  attributes: json,
  identityProviders: json,
  invite: json,
};

/** The user that an action's params ask for. */
export function parseParams(params: JsonObject): Validated<AccountSpec> {
  const normal = new Map<Param, unknown>();
  const problems: Problem[] = [];
  for (const [key, value] of Object.entries(params)) {
    const param = PARAMS.find((name) => name.toLowerCase() === key.toLowerCase());
    if (param === undefined) problems.push(unknownField(ROOT, key, PARAMS));
    else if (normal.has(param))
      problems.push({ field: field(param), message: 'is given twice, in different letter cases' });
    else normal.set(param, typeof value === 'string' ? (FROM_TEXT[param]?.(value) ?? value) : value);
  }
  const parsed = validateLarge(paramsSchema, Object.fromEntries(normal), ...ROOT);
  // Params of another type of action are no news once that type is refused.
  const wrongType = parsed.ok
    ? undefined
    : parsed.problems.find((each) => each.field === field('ActionType'));
  if (wrongType && normal.has('ActionType')) return invalid([wrongType]);
  if (!parsed.ok || problems.length > 0) return invalid([...problems, ...(parsed.ok ? [] : parsed.problems)]);
  const { ActionType: _type, ...account } = parsed.value;
  return { ok: true, value: { ...account, username: account.username.toLowerCase() } };
}

/** What an action says of its user's deletion, even if its other params are bad. Undefined if it may say either. */
export function deletionPolicyOf(spec: unknown): Policy | undefined {
  const params = objectAt(spec, 'params');
  const given = Object.entries(params).filter(([key]) => word(key) === 'deletionpolicy');
  if (given.length === 0) return parseParams(params).ok ? 'default' : undefined;
  // What cannot be read is not taken for leave to delete.
  return given.every(([, value]) => typeof value === 'string' && word(value) === 'delete')
    ? 'delete'
    : 'retain';
}

function field(param: Param): string {
  return [...ROOT, param].join('.');
}
