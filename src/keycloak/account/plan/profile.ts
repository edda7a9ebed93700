// How an account's profile differs from what its entry declares, and from what its realm takes.
import { at, listAt, sameJson, textAt, type JsonObject } from '../../../reconcile/json.ts';
import type { SliceLimits } from '../../kinds.ts';
import type { Account, Profile, ProfileRules } from '../../ports.ts';
import { exampleOf } from './example.ts';
import type { UserRecord } from '../record.ts';
import type { Target } from '../target.ts';
import type { ProfileChange, Repair } from './steps.ts';

export function profileChange(
  target: Target,
  given: Pick<UserRecord['given'], 'attributes' | 'requiredActions'>,
  account: Profile,
  limits: SliceLimits | undefined,
): ProfileChange | undefined {
  const differing = <T>(wanted: T | undefined, actual: T): T | undefined =>
    wanted === actual ? undefined : wanted;
  const personal = (field: 'firstName' | 'lastName'): string | undefined =>
    target[field] === '' && account[field] === target.defaults?.get(field)
      ? undefined
      : differing(target[field], account[field] ?? '');
  const email = differing(target.email, account.email?.toLowerCase() ?? '');
  // Whoever verified the old address did not verify the new one.
  const verified = email === undefined ? undefined : false;
  const fields = {
    username: differing(target.username, account.username),
    email,
    firstName: personal('firstName'),
    lastName: personal('lastName'),
    emailVerified: differing(target.emailVerified ?? verified, account.emailVerified ?? false),
  };

  const dropped = given.attributes
    .filter((name) => !keepsAttribute(name, target, limits))
    .map((name) => [name, []] as const);
  const actual = new Map(Object.entries(account.attributes));
  const shown = (name: string, values: readonly string[] = []): string[] =>
    values.length > 0 ? [...new Set(values)].sort() : [target.defaults?.get(name) ?? []].flat();
  const attributes = [...new Map([...dropped, ...(target.attributes ?? [])])].filter(
    ([name, values]) => !sameJson(shown(name, values), shown(name, actual.get(name))),
  );
  const ask = target.requiredActions.filter(
    (action) => !given.requiredActions.includes(action) && !account.requiredActions?.includes(action),
  );
  const isEmpty = attributes.length + ask.length === 0 && sameJson(fields, {});
  return isEmpty ? undefined : { fields, attributes, ask };
}

/** Whether an attribute that idsync has set stays. */
export function keepsAttribute(
  name: string,
  { attributes }: Target,
  limits: SliceLimits | undefined,
): boolean {
  return attributes?.has(name) ?? limits?.allowedAttributes?.includes(name) ?? true;
}

/** The whole profile with the change made, since an update wipes what it leaves out. */
export function withChange(account: Account, { fields, attributes, ask }: ProfileChange): Profile {
  const merged = new Map([...Object.entries(account.attributes), ...attributes]);
  return {
    username: fields.username ?? account.username,
    email: fields.email ?? account.email,
    firstName: fields.firstName ?? account.firstName,
    lastName: fields.lastName ?? account.lastName,
    emailVerified: fields.emailVerified,
    attributes: Object.fromEntries([...merged].filter(([, values]) => values.length > 0)),
    requiredActions: ask.length > 0 ? [...new Set([...account.requiredActions, ...ask])] : undefined,
  };
}

export const OWN_FIELDS = ['username', 'email', 'firstName', 'lastName'] as const;

const PROHIBITED = {
  'person-name-prohibited-characters': /[<>&"$%!#?§;*~/\\|^=[\]{}()\p{Cc}\p{Zl}\p{Zp}]/gu,
  'username-prohibited-characters': /[<>&"'\s$%!#?§,;:*~/\\|^=[\]{}()`\p{Cc}]/gu,
};

/** The fields that the realm is expected to refuse. A username that cannot be edited is not checked. */
export function brokenFields(account: Account, rules: ProfileRules): string[] {
  return [...rules.validators]
    .filter(([name, validators]) => name !== 'username' && !takes(validators, valuesOf(account, name)))
    .map(([name]) => name);
}

/** `refusals` has the fields that each refusal so far has named. */
export function repairsOf(
  account: Account,
  rules: ProfileRules,
  refusals: readonly (readonly string[])[],
): Repair[] {
  const named = refusals.flat();
  return [...new Set(named)].flatMap((name) => {
    const from = valuesOf(account, name);
    // Where emails are usernames, an email is required, though the profile need not say so.
    const validators = { ...(from.length === 0 && { required: {} }), ...rules.validators.get(name) };
    const choices = choicesFor(name, from, validators, account.id);
    const to = choices[Math.min(named.filter((each) => each === name).length, choices.length) - 1];
    return to === undefined || sameJson(from, to) ? [] : { name, from, to };
  });
}

function valuesOf(account: Account, name: string): readonly string[] {
  const field = OWN_FIELDS.find((each) => each === name);
  return field ? [account[field] || []].flat() : listAt(account.attributes, name).map(String);
}

/** The nearest values that the known rules take, then none, then a stand-in. */
function choicesFor(
  name: string,
  from: readonly string[],
  validators: JsonObject,
  id: string,
): (readonly string[])[] {
  const { min = 0, max = Infinity } = limitsOf(validators, 'length');
  const fitted = (text: string): string => text && text.slice(0, max).trim().padEnd(min, '_');
  const fits = (text: string): boolean => text !== '' && takes(validators, [text]);
  const options = listAt(validators, 'options', 'options').map(String);
  function nearest(value: string): string[] {
    const allowed = Object.entries(PROHIBITED).reduce(
      (text, [rule, characters]) => (at(validators, rule) ? text.replace(characters, '') : text),
      value,
    );
    const plain = [allowed, allowed.replace(/\s/g, ''), allowed.replace(/[^\p{L}\p{N}]/gu, '')];
    const variants = [...plain, allowed.replace(/\D/g, ''), allowed.replace(/\P{L}/gu, '')]
      .flatMap((text) => [text, text.toLowerCase(), text.toUpperCase()])
      .map(fitted);
    return [
      [value, ...variants, ...options.filter((each) => each.toLowerCase() === value.toLowerCase())].find(
        fits,
      ) ?? [],
    ].flat();
  }
  const near = from.flatMap(nearest).slice(0, limitsOf(validators, 'multivalued').max);
  const least = limitsOf(validators, 'integer').min ?? limitsOf(validators, 'double').min ?? 0;
  const standIns = [
    ...options,
    ...(name === 'email' ? [] : nearest(name === 'username' ? id : 'unknown')),
    `${id}@unknown.invalid`,
    String(least),
    '1970-01-01',
    'https://unknown.invalid',
    exampleOf(textAt(validators, 'pattern', 'pattern') ?? ''),
  ];
  const all = [near, [], standIns.filter(fits).slice(0, 1)].filter((values) => takes(validators, values));
  return all.filter((values, index) => all.findIndex((other) => sameJson(other, values)) === index);
}

function limitsOf(validators: JsonObject, rule: string): { min?: number; max?: number } {
  const limit = (name: string): number | undefined =>
    [Number.parseFloat(String(at(validators, rule, name)))].find(Number.isFinite);
  return { min: limit('min'), max: limit('max') };
}

function takes(validators: JsonObject, values: readonly string[]): boolean {
  const isWithin = (rule: string, count: number): boolean => {
    const { min = -Infinity, max = Infinity } = limitsOf(validators, rule);
    return count >= min && count <= max;
  };
  if (values.length === 0) return !at(validators, 'required');
  const checks: Record<string, (value: string) => boolean> = {
    length: (value) => isWithin('length', value.trim().length),
    options: (value) => listAt(validators, 'options', 'options').includes(value),
    pattern: (value) => matches(String(at(validators, 'pattern', 'pattern')), value),
    email: (value) => /^[^\s@]+@[^\s@]+$/.test(value),
    integer: (value) => /^[+-]?\d+$/.test(value) && isWithin('integer', Number(value)),
    double: (value) => isWithin('double', Number(value)),
    uri: (value) => /^\w+:\S+$/.test(value),
    'iso-date': (value) => /^\d{4}-\d\d-\d\d$/.test(value),
    ...Object.fromEntries(
      Object.entries(PROHIBITED).map(([rule, characters]) => [
        rule,
        (value: string) => value.search(characters) < 0,
      ]),
    ),
  };
  const applying = Object.entries(checks).filter(([rule]) => at(validators, rule));
  return (
    isWithin('multivalued', values.length) &&
    values.every((value) => applying.every(([, check]) => check(value)))
  );
}

/** A Java pattern that cannot be read here is left to the server. */
function matches(pattern: string, value: string): boolean {
  try {
    return new RegExp(`^(?:${pattern})$`, pattern.includes('\\p') ? 'u' : '').test(value);
  } catch {
    return true;
  }
}
