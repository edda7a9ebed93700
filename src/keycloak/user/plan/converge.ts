// The steps that make an entry's own account what the entry says. What gives access comes last.
import { canonical } from '../../../reconcile/json.ts';
import { quote } from '../../../reconcile/text.ts';
import type { SliceLimits } from '../../kinds.ts';
import type { Account, Grant } from '../../ports.ts';
import { manages, nameOf, sliceAllows } from './ceiling.ts';
import { profileChange, union } from './changes.ts';
import { UNSET, type Established } from './claim.ts';
import type { Declared } from '../entry.ts';
import type { Facts, Known } from '../facts.ts';
import { note, removal } from './leaving.ts';
import { passwordSteps, passwordWork, storing } from './credentials.ts';
import type { UserRecord } from '../record.ts';
import { changedFields, isNotKept, type Step } from './steps.ts';
import type { Target } from '../target.ts';
import { NOT_KEPT, type Fault } from './verdicts.ts';

interface Convergence {
  readonly steps: readonly Step[];
  readonly faults: readonly Fault[];
  /** As it will be. */
  readonly record: UserRecord;
}

/** `deleted` has the ids of the accounts that earlier steps delete. */
export function converge(
  facts: Facts,
  entry: Declared,
  course: Established,
  deleted: readonly string[],
): Convergence {
  const { wanted, current, aliases } = course;
  const { seen } = current;
  const email = emailPlan(course, deleted);
  if (seen.type !== 'found' && email.fault)
    return { steps: [], faults: [email.fault], record: current.record };

  const target = { ...wanted.target, email: email.value };
  const faults = [...wanted.faults, ...(email.fault ? [email.fault] : [])];
  const held = seen.type === 'found' ? seen.held : [];
  const memory = remembered(current, target, entry.limits);
  const start =
    seen.type === 'found'
      ? {
          steps: note(current.record, memory),
          record: { ...current.record, ...memory },
          account: seen.account,
        }
      : creation(
          facts,
          course,
          { ...target, email: email.freeing.length > 0 ? undefined : email.value },
          memory,
        );
  const { account } = start;
  const user = start.record;

  const isBanned = wanted.ban !== undefined && passwordWork(target, user) === 'set';
  if (isBanned && wanted.ban) faults.push(wanted.ban);
  const password = isBanned ? [] : passwordSteps({ ...current, record: user }, course, target);
  const profile = profileSteps(facts, user, profileChange(target, user, account, entry.limits), target);
  const enabling = enablingSteps(user, account, target);
  faults.push(...profile.faults, ...enabling.faults);

  const settled = { ...settledMemory(user, target, entry, facts.now), unkept: profile.unkept };
  const released = aliases.map((alias) =>
    removal(facts, { ...alias, record: { ...alias.record, retain: true } }, true),
  );
  return {
    steps: [
      ...course.clearing,
      ...email.freeingFirst,
      ...start.steps,
      ...password,
      ...grantSteps(
        user,
        target.grants.filter(({ id }) => !held.some((each) => each.id === id)),
      ),
      ...email.freeing,
      ...profile.steps,
      ...enabling.steps,
      ...note(user, settled, { waits: true }),
      ...released.flatMap(({ afterwards }) => afterwards),
    ],
    faults,
    record: { ...user, ...settled },
  };
}

/** Which email the account gets, and how the entry's earlier account gives it up. */
function emailPlan(
  { wanted, current, others }: Established,
  deleted: readonly string[],
): {
  value: string | undefined;
  freeing: Step[];
  freeingFirst: Step[];
  fault?: Fault;
} {
  const { target, emailHolder, faults } = wanted;
  const giveUp = (email: string | undefined): Step[] =>
    others.flatMap(({ record, seen }): Step[] => {
      const isHere =
        seen.type === 'found' && seen.realmKey === wanted.realmKey && record.stage !== 'deleting';
      if (!isHere || !email || seen.account.email !== email || faults.length > 0) return [];
      const intent = {
        userId: seen.account.id,
        gaveUp: { email, verified: seen.account.emailVerified === true },
      };
      return [
        {
          user: record,
          intent,
          write: { type: 'update', change: { fields: { email: '' }, attributes: [], ask: [] } },
        },
      ];
    });
  // Where people may sign in by email, one account's name cannot be another's email.
  const freeingFirst = current.seen.type === 'found' ? [] : giveUp(target.username);
  const value = emailFor(target, current);
  const isFree = emailHolder === undefined || deleted.includes(emailHolder.id);
  if (isFree || (value === target.username && freeingFirst.length > 0))
    return { value, freeing: [], freeingFirst };
  const freeing = giveUp(value);
  if (freeing.length > 0) return { value, freeing, freeingFirst };
  const message = `email ${quote(value ?? '')} already belongs to user ${quote(emailHolder.username)}`;
  const fault = target.email === undefined ? undefined : { reason: 'EmailTaken', message };
  return { value: undefined, freeing, freeingFirst, fault };
}

/** An account that is brought back gets the email that it gave up, unless the entry declares one. */
export function emailFor(
  target: Target,
  current: Pick<Known, 'record' | 'seen'> | undefined,
): string | undefined {
  const hasNone = current?.seen.type === 'found' && !current.seen.account.email;
  return target.email ?? (hasNone ? current.record.gaveUp?.email : undefined);
}

/** The account is made disabled, and its secret is stored only once the server has taken the password. */
function creation(
  { now }: Facts,
  { current, wanted }: Established,
  target: Target,
  memory: Partial<UserRecord>,
): { steps: Step[]; record: UserRecord; account: Account } {
  const previous = current.record;
  const { username, email, firstName, lastName, emailVerified, requiredActions } = target;
  const attributes = Object.fromEntries(target.attributes ?? []);
  const profile = {
    username,
    email,
    firstName,
    lastName,
    emailVerified,
    attributes,
    requiredActions,
    enabled: false,
  };
  // Somebody who was deleted by hand gets their password back, since whoever holds it still depends on it.
  const { passwordRevision = previous.passwordRevision } = target;
  const keepsPassword = passwordRevision === previous.passwordRevision && target.password !== 'temporary';
  const password =
    target.password === 'none' ? undefined : (keepsPassword && current.secret?.source) || 'new';

  const user: UserRecord = {
    ...previous,
    ...UNSET,
    ...memory,
    stage: 'intended',
    intendedAt: previous.intendedAt ?? now,
    adopted: false,
    lockOut: target.enabled === false ? 'done' : 'none',
    password: password || previous.password === 'pending' ? 'pending' : 'none',
    secret: password ? wanted.secretName : previous.secret,
    secretVersion: typeof password === 'object' ? password.version : undefined,
    requiredActions: [...requiredActions],
  };
  // An earlier attempt that may still land must stay on record, and so must a secret.
  const leavesNothing = previous.doubtUntil === undefined && previous.secret === undefined;
  const doubtUntil = (previous.doubtUntil ?? 0) > now ? previous.doubtUntil : undefined;
  const made = { stage: 'created', intendedAt: undefined, passwordRevision } as const;
  const create: Step = {
    user,
    intent: user,
    write: { type: 'create', profile, password, temporary: target.password === 'temporary' },
    done: { ...made, secretVersion: undefined, password: password ? 'pending' : 'none' },
    ifRefused: [
      {
        user,
        done: leavesNothing ? 'drop' : { secretVersion: undefined, secret: previous.secret, doubtUntil },
      },
    ],
  };
  return {
    steps: password ? [create, storing(user, password, { password: 'confirmed' })] : [create],
    record: { ...user, ...made, password: password ? 'confirmed' : 'none', secretVersion: password && 'new' },
    account: {
      ...profile,
      id: '',
      createdAt: now,
      federated: false,
      serviceAccount: false,
      lockedOut: false,
    },
  };
}

/** One call gives all of the realm's roles, or of one client's. */
function grantSteps(user: UserRecord, missing: readonly Grant[]): Step[] {
  const callOf = (grant: Grant): string =>
    grant.type === 'role' ? '' : grant.type === 'clientRole' ? grant.client.id : grant.id;
  return [...new Set(missing.map(callOf))].map((call) => ({
    user,
    write: { type: 'grant', grants: missing.filter((grant) => callOf(grant) === call) },
  }));
}

function profileSteps(
  { sent, forced }: Facts,
  user: UserRecord,
  change: ReturnType<typeof profileChange>,
  target: Target,
): { steps: Step[]; faults: Fault[]; unkept?: string } {
  if (change === undefined) return { steps: [], faults: [] };
  const update: Step = {
    user,
    write: { type: 'update', change },
    done: { requiredActions: [...target.requiredActions] },
  };
  // This one is remembered, since a realm's user profile drops the same fields at every try.
  const unkept = canonical(change);
  if (!isNotKept(sent, update) && (forced || user.unkept !== unkept)) return { steps: [update], faults: [] };
  const message = `realm ${quote(user.realm)} accepts but does not keep ${changedFields(change).join(', ')}; check its user profile and login settings, afterwards run idsync sync on the Keycloak`;
  return { steps: [], faults: [{ reason: NOT_KEPT, message }], unkept };
}

/** With `enabled` left out, an account is enabled once only, so that an administrator can still lock it. */
function enablingSteps(
  user: UserRecord,
  account: Account,
  target: Target,
): { steps: Step[]; faults: Fault[] } {
  const isNew = user.stage !== 'active';
  if (account.enabled || !(target.enabled ?? (isNew || user.enableOnce))) return { steps: [], faults: [] };
  if (account.lockedOut) {
    const message = `Keycloak has locked user ${quote(account.username)} for good after failed sign-ins, and idsync leaves that lock; an administrator can enable them in Keycloak`;
    return { steps: [], faults: [{ reason: 'LockedOut', message }] };
  }
  const done = { stage: 'active', enableOnce: undefined } as const;
  const enable: Step = { user, intent: { lockOut: 'none' }, write: { type: 'enable' }, done };
  // After a lock-out that was cut short, the old tokens would work again.
  const isSafe = user.lockOut === 'none' || user.lockOut === 'done' || (isNew && user.lockOut === undefined);
  return { steps: isSafe ? [enable] : [{ user, write: { type: 'signOut' } }, enable], faults: [] };
}

/** What is about to be given is recorded first, so that it can be taken back after a crash. */
function remembered(
  { record, seen }: Known,
  target: Target,
  limits: SliceLimits | undefined,
): Partial<UserRecord> {
  // Format 1 did not record grants, so whatever the slice allows may have come from it.
  const earlier =
    record.granted ??
    (seen.type === 'found' && !record.adopted
      ? seen.held.filter(({ id }) => !seen.defaults.includes(id)).map(nameOf)
      : []
    ).filter((name) => limits && sliceAllows(limits, name));
  return {
    attributes: union(record.attributes, [...(target.attributes?.keys() ?? [])]),
    granted: limits && union(earlier, target.grants.map(nameOf)),
  };
}

/** What has been taken back is forgotten, but not while a write that would put it back may still land. */
function settledMemory(
  record: UserRecord,
  target: Target,
  { ceiling, limits }: Declared,
  now: number,
): Partial<UserRecord> {
  const always: Partial<UserRecord> = {
    stage: 'active',
    requiredActions: [...target.requiredActions],
    enableOnce: undefined,
    gaveUp: undefined,
  };
  if ((record.doubtUntil ?? 0) > now) return always;
  const stays = (name: string): boolean =>
    target.attributes ? target.attributes.has(name) : Boolean(limits?.allowedAttributes?.includes(name));
  const given = target.grants.map((grant) => canonical(nameOf(grant)));
  return {
    ...always,
    doubtUntil: undefined,
    attributes: record.attributes.filter(stays),
    granted: record.granted?.filter((name) =>
      manages(ceiling, name.type) ? given.includes(canonical(name)) : limits && sliceAllows(limits, name),
    ),
  };
}
