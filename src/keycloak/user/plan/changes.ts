// How an account differs from what it should be.
import { sameJson } from '../../../reconcile/json.ts';
import type { SliceLimits } from '../../kinds.ts';
import type { Account, Profile } from '../../ports.ts';
import { directoryOf } from './home.ts';
import type { UserRecord } from '../record.ts';
import type { ProfileChange } from './steps.ts';
import type { Target } from '../target.ts';

/** Keycloak's clock, or a directory's, stamps an account, and ours the intent. */
const CLOCK_SKEW = 30_000;

/** Whether an account found by name is the one that an interrupted attempt made. */
export function isOurAttempt(record: UserRecord, account: Account): boolean {
  const { enabled, createdAt, link } = account;
  const { creationAt: intendedAt } = record.underWay;
  if (intendedAt === undefined) return false;
  if (link === undefined) return !enabled && createdAt >= intendedAt - CLOCK_SKEW;
  // Keycloak's own stamp says only when it first saw the entry.
  const home = directoryOf(record);
  if (link.directory !== home?.id || link.createdAt === undefined) return false;
  if (link.createdAt < intendedAt - CLOCK_SKEW) return false;
  if (!enabled) return true;
  // An attempt is enabled where the directory does not keep that, or if Keycloak got no further than the name.
  const sent = home.attempt ?? [];
  const isAlike = traitsOf(account).every((trait, index) => trait === '' || trait === (sent[index] || trait));
  return isAlike && !(home.imported && account.email) && link.createdAt <= intendedAt + CLOCK_SKEW;
}

/** What tells one new directory entry from another of the same name. */
export function traitsOf({
  email = '',
  firstName = '',
  lastName = '',
}: Omit<Profile, 'attributes'>): string[] {
  return [email.toLowerCase(), `${firstName} ${lastName}`.trim()];
}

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
export function changed(account: Account, { fields, attributes, ask }: ProfileChange): Profile {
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

export function union<T>(...lists: (readonly T[] | undefined)[]): T[] {
  const all = lists.flatMap((each) => each ?? []);
  return all.filter((item, index) => all.findIndex((other) => sameJson(item, other)) === index);
}
