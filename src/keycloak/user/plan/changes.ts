// How an account differs from what it should be.
import { sameJson } from '../../../reconcile/json.ts';
import type { SliceLimits } from '../../kinds.ts';
import type { Account, Profile } from '../../ports.ts';
import type { UserRecord } from '../record.ts';
import type { Target } from '../target.ts';
import type { ProfileChange } from './steps.ts';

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
