// What an action's entry should say, and what the action says of itself.
import { textAt, type JsonObject } from '../../reconcile/json.ts';
import { RETRYING, type Verdict } from '../../reconcile/status.ts';
import { quote } from '../../reconcile/text.ts';
import { parseTime, timestamp } from '../../reconcile/time.ts';
import type { Ceiling } from '../access/ceiling.ts';
import type { GivenGrant } from '../access/given.ts';
import { leavesOut, sameName, type GrantName } from '../access/grants.ts';
import { onlyListed, sliceAllows, sliceWithdraws } from '../access/limits.ts';
import type { Policy } from '../account/entry.ts';
import type { UserRecord } from '../account/record.ts';
import {
  SERVICE_TYPE,
  SLICE,
  sliceLimitsSchema,
  type AccountSpec,
  type SliceLimits,
  type SliceSpec,
  type UserSpec,
} from '../kinds.ts';
import { HOPELESS, isFor, type Reason } from '../reasons.ts';

/** With these an action may fail by itself, and then does until a document changes. With any other, its entry has. */
export const REFUSALS: Reason[] = ['BadParams', 'NotAllowed', 'AccountChanged', 'AlreadyDeclared'];
/** The reason while its entry is being worked on. */
export const WAITING = 'WaitingForKeycloak';

/** A missing or mistyped service type is not another service's: such an action is ours to block. */
export function isOurAction(document: JsonObject): boolean {
  return (textAt(document, 'spec', 'serviceType') || SERVICE_TYPE).toLowerCase() === SERVICE_TYPE;
}

/** What an action asks for that its slice does not allow. */
export function beyondSlice(account: AccountSpec, slice: SliceSpec): string[] {
  const { roles = [], clientRoles = {}, groups, attributes = {}, identityProviders = {} } = account;
  const beyond = (names: readonly string[], type: GrantName['type'], client?: string): string[] =>
    names.filter((name) => !sliceAllows(slice, { type, name, client })).map(quote);
  return [
    ...beyond(roles, 'role').map((role) => `role ${role} (allowedRoles)`),
    ...Object.entries(clientRoles).flatMap(([client, names]) =>
      beyond(names, 'clientRole', client).map(
        (role) => `role ${role} of client ${quote(client)} (allowedClientRoles)`,
      ),
    ),
    // Even an empty list would take the user out of every group.
    ...(groups?.length === 0 && slice.allowedGroups === undefined ? ['groups (allowedGroups)'] : []),
    ...beyond(groups ?? [], 'group').map((path) => `group ${path} (allowedGroups)`),
    ...(account.profiles ?? [])
      .filter((name) => !slice.allowedProfiles?.includes(name))
      .map((name) => `profile ${name} (allowedProfiles)`),
    ...Object.keys(attributes)
      .filter((name) => !slice.allowedAttributes?.includes(name))
      .map((name) => `attribute ${quote(name)} (allowedAttributes)`),
    ...Object.keys(identityProviders)
      .filter((alias) => !slice.allowedIdentityProviders?.includes(alias))
      .map((alias) => `identity provider ${quote(alias)} (allowedIdentityProviders)`),
    ...(account.emailVerified !== undefined && !slice.allowEmailVerified
      ? ['emailVerified (allowEmailVerified)']
      : []),
    ...(account.adopt && !slice.allowAdopt ? ['adopt (allowAdopt)'] : []),
  ];
}

/** The entry with only those roles and groups that `keeps` wants. */
export function keeping<T extends Pick<Ceiling, 'roles' | 'clientRoles' | 'groups'>>(
  spec: T,
  keeps: (grant: GrantName) => boolean,
): T {
  const { roles, clientRoles, groups } = spec;
  const byClient = Object.entries(clientRoles ?? {}).map(([client, names]): [string, string[]] => [
    client,
    names.filter((name) => keeps({ type: 'clientRole', name, client })),
  ]);
  return {
    ...spec,
    roles: roles?.filter((name) => keeps({ type: 'role', name })),
    clientRoles: clientRoles && Object.fromEntries(byClient),
    groups: groups?.filter((name) => keeps({ type: 'group', name })),
  };
}

/** An entry without what the slice leaves out, so that it does not come back by itself when the slice allows it again. */
export function withinSlice(spec: UserSpec, slice: SliceLimits & Partial<SliceSpec>): UserSpec {
  return {
    ...keeping(spec, (grant) => !sliceWithdraws(slice, grant)),
    profiles: spec.profiles?.filter((name) => slice.allowedProfiles?.includes(name) ?? true),
    attributes: onlyListed(spec.attributes, slice.allowedAttributes),
    identityProviders: onlyListed(spec.identityProviders, slice.allowedIdentityProviders),
    emailVerified: slice.allowEmailVerified ? spec.emailVerified : undefined,
    adopt: slice.allowAdopt ? spec.adopt : undefined,
    vault: slice.vault,
  };
}

/** Likewise for a slice that may be missing or malformed. Only the lists that can be read count then. */
export function withinAnySlice(spec: UserSpec, slice: unknown): UserSpec {
  const readable = sliceLimitsSchema.safeParse(slice).data;
  const partial = { ...readable, allowEmailVerified: true, allowAdopt: true, vault: spec.vault };
  return withinSlice(spec, SLICE.spec.safeParse(slice).data ?? partial);
}

/** An action that cannot go on gives its entry nothing new, and still takes away what it no longer asks for. */
export function withinCeiling(spec: UserSpec, ceiling: Ceiling): UserSpec {
  const { lockOut, startsAt = 0, expiresAt = Infinity, profiles, identityProviders } = ceiling;
  const isLater = startsAt > (parseTime(spec.startsAt ?? '') ?? 0);
  const isSooner = expiresAt < (parseTime(spec.expiresAt ?? '') ?? Infinity);
  return {
    ...keeping(spec, (grant) => !leavesOut(ceiling, grant)),
    identityProviders: onlyListed(spec.identityProviders, identityProviders),
    profiles: spec.profiles?.filter((name) => profiles?.includes(name) ?? true),
    ...(lockOut && { enabled: false }),
    ...(isLater && { startsAt: timestamp(startsAt) }),
    ...(isSooner && { expiresAt: timestamp(expiresAt) }),
  };
}

/** An entry takes nothing away by a list that it lacks. So it gets the action's, if that drops what idsync gave. */
export function withListsOf(spec: UserSpec, ceiling: Ceiling, record: UserRecord | undefined): UserSpec {
  const given = record?.given.grants.filter(({ lentBy }) => !lentBy) ?? [];
  const dropped = given.filter((grant) => leavesOut(ceiling, grant)).map(({ type }) => type);
  const { roles, clientRoles, groups } = keeping(ceiling, (grant) => isAmong(given, grant));
  return {
    ...spec,
    roles: spec.roles ?? (dropped.includes('role') ? roles : undefined),
    clientRoles: spec.clientRoles ?? (dropped.includes('clientRole') ? clientRoles : undefined),
    groups:
      spec.groups ??
      (dropped.includes('group') && record?.accepted.limits?.allowedGroups ? groups : undefined),
  };
}

/** What was only lent is not the action's to keep. */
export function isAmong(given: readonly GivenGrant[], grant: GrantName): boolean {
  return given.some((each) => sameName(each, grant) && !each.lentBy);
}

/** Pruning goes by the entry, so that must have the policy that the action last stated. */
export function withPolicy<T extends JsonObject>(spec: T, policy: Policy | undefined): T {
  return policy === undefined ? spec : { ...spec, deletionPolicy: policy === 'default' ? undefined : policy };
}

export function queued(keycloak: string): Verdict {
  return { phase: 'in-progress', reason: 'Queued', message: `waiting for Keycloak ${keycloak}` };
}

/** `own` is the entry's verdict on its present spec. */
export function actionVerdict(own: Verdict | undefined, keycloak: string): Verdict {
  if (own?.phase === 'complete') return own;
  if (own && isFor(own, 'ConnectionFailed'))
    return { ...own, message: `Keycloak ${keycloak}: ${own.message}` };
  if (own?.phase === 'failed' || own?.phase === 'blocked') return { ...own, phase: 'failed' };
  const message = `waiting for Keycloak ${keycloak}${detailOf(own)}`;
  return { phase: 'in-progress', reason: WAITING, message };
}

/** For an action that is failed or blocked, since its entry may have a lock-out to carry out. */
export function withPending(verdict: Verdict, entries: readonly (Verdict | undefined)[]): Verdict {
  const held = entries.find((own) => isFor(own, RETRYING, 'Suspended', ...HOPELESS));
  return held
    ? { ...verdict, message: `${verdict.message}; its user is not up to date${detailOf(held)}` }
    : verdict;
}

export function detailOf(own: Verdict | undefined): string {
  return own === undefined || isFor(own, 'Queued') || own.phase === 'complete' ? '' : `: ${own.message}`;
}
