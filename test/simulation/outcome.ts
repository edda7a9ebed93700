// What must hold once all is quiet.
import { cosmosId } from '../../src/identity/documents.ts';
import { keyOf } from '../../src/keycloak/account/records.ts';
import { canonical } from '../../src/reconcile/json.ts';
import { verdictOf } from '../../src/runtime/resources.ts';
import { grantNames, nameOfGrant } from './keycloak.ts';
import { untold } from './history.ts';
import { differences, endsAccess, type Desired, type Wishes } from './oracle.ts';

/** Long enough for a stall to end, and for every key to come round. */
const QUIET = 130_000;
/** Longer than one round of every trigger takes, on a clock that is ahead. */
const ROUND = 10_000;

/** Ends the faults, and waits until `check` finds nothing. What it still finds after a few audits is a violation. */
export async function quiet(world, check: () => Iterable<string>) {
  world.faults = undefined;
  world.frozen = false;
  let found: string[] = [];
  for (let waits = 0; waits < 4 && (waits === 0 || found.length > 0); waits++) {
    await world.clock.advance(QUIET);
    found = [...check()];
  }
  for (const each of found) world.violate(each);
}

/** For a world in which nothing is amiss but what is meant to fail. Returns the state of its clusters. */
export async function settle(world, expected?: string[]): Promise<string[]> {
  await quiet(world, function* () {
    if (world.operator?.()) yield 'the operator is still deleting unknown accounts';
    yield* unmet(world, { mended: true });
    yield* leftovers(world);
    yield* untold(world);
    const clusters = clustersOf(world);
    yield* clusters
      .filter((each) => expected?.includes(each) === false)
      .map((each) => `only with faults: ${each}`);
    yield* (expected ?? [])
      .filter((each) => !clusters.includes(each))
      .map((each) => `only without faults: ${each}`);
  });
  world.frozen = true;
  await world.clock.advance(10_000);
  await passRechecks(world);
  world.writes = [];
  await round(world);
  const writes = world.writes.filter((write) => !write.includes(' state '));
  world.violations.push(...writes.map((write) => `one more round wrote: ${write}`));
  return clustersOf(world);
}

/** Where the realms, or the statuses, are not as the oracle says. Unless `mended`, documents may still be wrong. */
export function* unmet(world, { mended = false } = {}) {
  const { wishes, realms, audits, suspended }: Wishes = world.oracle.now();
  const { claimants, retains, versions, wishesIn } = world.oracle;
  const accounts = world.keycloak
    .all()
    .map(({ realm, user }) => ({ realm, user, name: `${realm}/${user.username}` }));
  const verdictAt = (id) => verdictOf(world.stores.services.get('default', id));
  const phaseOf = (id) => verdictAt(id)?.phase;
  const now = world.clock.now();
  // Without audits, nothing sees what is done by hand.
  const isWatched = ({ user }) => audits || !user.story.editedAt;

  for (const each of accounts.filter(({ user }) => !user.story.unknown && !user.story.forgotten)) {
    const { story, enabled, session } = each.user;
    if (story.lockedAt && isWatched(each) && (enabled || session))
      yield `${each.name} is locked, and still has access`;
    const isFreed =
      story.everLocked && !story.lockedAt && !story.owner && !story.ground && !each.user.byIdsync;
    if (isFreed && !enabled && !each.user.adoptable)
      yield `stranger ${each.name} is unlocked, and still disabled`;
  }

  for (const wish of wishes.filter(({ deleting }) => !deleting)) {
    const { id, name = '', fields } = wish;
    const account = accounts.find((each) => each.name === name);
    if (wish.sound && phaseOf(id) !== 'complete' && !isExcused(world, wish, accounts, mended))
      yield `${id} is not complete: ${verdictAt(id)?.message ?? 'it has not been looked at'}`;

    if (wish.sound && phaseOf(id) === 'complete' && audits) {
      if (
        wishes.some(
          (other) => other.id < id && other.name === name && other.sound && phaseOf(other.id) === 'complete',
        )
      )
        yield `${name} has two owners`;
      const wrong = account ? differences(wish, account.user, grantNames(account.user), now) : ['existence'];
      const lost = account?.user.story.forgotten ? ['team', 'password', 'link'] : [];
      if (account?.user.story.lockedAt || (account && recordOf(world, account.realm, account.user)?.lock))
        lost.push('enabled');
      // idsync enables nobody unless it knows that it disabled them.
      if ((account?.user.story.forgotten || account?.user.story.unknown) && !endsAccess(fields, now))
        lost.push('enabled');
      const { disabledByHand, forgotten, unknown } = account?.user.story ?? {};
      const isPaused =
        disabledByHand && !account.user.enabled && !account.user.lockedOut && account.user.session;
      if (isPaused && !forgotten && !unknown) yield `${name} was disabled by hand, and has a session`;
      if (account?.user.story.hasOldSession && !account.user.story.forgotten)
        yield `the sessions of ${name} outlive their password`;
      for (const field of wrong.filter((each) => !lost.includes(each)))
        yield `${id} is complete, and ${name} differs in ${field}`;
    }

    // Access ends whatever else is wrong, for as long as the account is the document's.
    const isTaken = wishesIn().some(({ movedFrom }) => movedFrom === id);
    for (const each of accounts.filter(
      (one) => one.user.story.owner === id && isOurs(one) && isWatched(one),
    )) {
      const { enabled, session, story } = each.user;
      if (
        retains(id) ||
        isTaken ||
        claimants(each.name).length > 1 ||
        story.ground ||
        world.oracle.hasMoved(id)
      )
        continue;
      if (endsAccess(fields, now) && (enabled || session))
        yield `${each.name} still has access, against ${id}`;
      const sameRealm = name.startsWith(`${each.realm}/`);
      const lost = [
        ...wish.dropped,
        ...(sameRealm && !story.editedAt && each.user.byIdsync ? wish.withdrawn : []),
      ];
      const isHeld = (grant) => lost.includes(grant) && (grant !== 'auditor' || phaseOf(id) === 'complete');
      const kept = suspended ? undefined : grantNames(each.user).find(isHeld);
      if (kept) yield `${each.name} keeps ${kept}, against ${id} or its slice`;
    }
  }

  for (const each of mended ? accounts : []) {
    const { realm, user, name } = each;
    const record = recordOf(world, realm, user);
    const isHeld = [
      user.story.owner,
      record?.entry,
      record?.action && `SharedServiceAction:${record.action}`,
    ].some((id) => id && world.stores.services.get('default', id) && phaseOf(id) !== 'complete');
    const isRefused = ({ id }) => verdictAt(id)?.reason === 'AlreadyDeclared';
    if (isHeld || wishes.some((wish) => wish.name === name && !isRefused(wish))) continue;
    const ids = [user.story.owner, ...claimants(name)];
    if (isOurs(each) && ids.some(retains)) {
      if (!user.enabled && user.wasEnabled && !user.story.everLocked)
        yield `user ${name} was to be retained, and is disabled`;
      continue;
    }
    const isMadeOrTold =
      user.byIdsync || ids.every((id) => versions(id).every(({ fields }) => fields.deletionPolicy));
    const isDue = isMadeOrTold && realms[realm]?.deleteAfter < QUIET && !user.story.forgotten;
    if (isOurs(each) && (user.byIdsync || user.story.owner) && (isDue || user.enabled || user.session))
      yield `user ${name} is left over`;
    const isPruned = realms[realm]?.prune === 'all' && !user.untouchable && !ids.some(retains);
    if (
      !isOurs(each) &&
      isPruned &&
      (user.enabled || realms[realm].deleteAfter < QUIET) &&
      !(record && user.story.forgotten)
    )
      yield `stranger ${name} is not pruned`;
  }
}

const isOurs = ({ user }) =>
  (user.byIdsync || user.adoptable) && !user.story.unknown && !user.story.forgotten;

/** Whether the rules themselves keep a sound document from being complete. */
function isExcused(world, { id, name = '', fields, grants, movedFrom }: Desired, accounts, mended) {
  const { claimants, versions, hasMoved, wishesIn } = world.oracle;
  const { reason = '' } = verdictOf(world.stores.services.get('default', id)) ?? {};
  const realm = name.split('/')[0];
  const others = accounts.filter((each) => each.realm === realm && each.name !== name);
  const account = accounts.find((each) => each.name === name);
  const link = fields.identityProviders?.entra?.userId;
  const wasKnownAs = (each) =>
    [each.user.username, ...(each.user.story.names ?? [])].map((one) => `${each.realm}/${one}`);
  const isContested =
    claimants(name).length > 1 ||
    wishesIn().some((wish) => wish.movedFrom === id) ||
    accounts.some(
      (each) =>
        wasKnownAs(each).includes(name) &&
        wasKnownAs(each)
          .flatMap(claimants)
          .some((other) => other !== id),
    );
  const names = new Set(versions(id).map((wish) => wish.name));
  const isRenamed = accounts.some(
    (each) =>
      each.user.story.owner === id &&
      isOurs(each) &&
      !each.user.story.ground &&
      !each.user.story.names &&
      each.name === `${realm}/${fields.renamedFrom}`,
  );
  const hasUnknown = world.stateRestored || accounts.some((each) => each.user.story.unknown);
  const isRenamedByHand = world.keycloak.offered.some(
    (grant) => grants.includes(nameOfGrant(grant)) && grant.name !== nameOfGrant(grant),
  );
  const excuses = {
    AccountChanged: (names.size > 1 && (!isRenamed || hasUnknown || isContested)) || movedFrom,
    CannotRename:
      fields.renamedFrom && (account || names.size > 2 || isContested || hasUnknown || names.has(name)),
    AlreadyDeclared:
      [...names].some((each) => claimants(each).length > 1) || isContested || hasMoved(id) || hasUnknown,
    NameReserved:
      isContested ||
      hasMoved(id) ||
      hasUnknown ||
      (account && !account.user.byIdsync) ||
      new Set(versions(id).map(({ slice }) => slice)).size > 1,
    NotOurs:
      account && (!isOurs(account) || !account.user.byIdsync || isContested || account.user.story.editedAt),
    AccountGone: fields.adopt || movedFrom,
    AccountUnknown: hasUnknown,
    SecretChanged: world.stateRestored,
    EmailTaken: others.some(({ user }) => user.email === fields.email),
    LinkTaken: others.some(({ user }) => user.links.some(({ userId }) => userId === link)),
    LockedOut: account?.user.lockedOut,
    UnknownRole: isRenamedByHand,
    UnknownGroup: isRenamedByHand,
  };
  // It may wait for a deletion that waits for the operator.
  const isWaiting = ['Deleting', 'WaitingForName', 'WaitingForKeycloak'].includes(reason);
  return excuses[reason] || (isWaiting && hasUnknown && !mended) || (!mended && hasMoved(id));
}

/** By the account's id or, for an attempt that was cut short before that was recorded, by its name. */
function recordOf(world, realm, { id, username, wasEnabled }) {
  const isAttempt = (record) =>
    record.type === 'user' &&
    !record.userId &&
    record.realm === realm &&
    record.username === username &&
    !wasEnabled;
  return world.stores.state.all().find((record) => record.userId === id || isAttempt(record));
}

/** Does what rightly writes: whatever has fallen due, an audit under way, and a recheck that the round would meet. */
async function passRechecks({ clock, instances, stores }) {
  const isNear = ({ type, pass, state, visitAt }) =>
    type === 'schedule' &&
    (/^(Fetch|ManagedIdentity)/.test(pass) || state === 'waiting') &&
    visitAt < clock.now() + ROUND;
  // Bounded, so that a key which is always due is left for the round to report.
  for (let tries = 0; tries < 10; tries++) {
    for (const pass of instances[0].passes) await clock.run(pass.onTick());
    if (!stores.state.all().some(isNear)) return;
    await clock.advance(ROUND);
  }
}

export async function round({ clock, instances, stores }) {
  for (const pass of instances[0].passes) {
    await clock.run(pass.onChanges(stores[pass.container].all()));
    await clock.run(pass.onTick());
  }
}

function* leftovers(world) {
  const { services, clusters, state } = world.stores;
  const users = world.keycloak.all().map(({ realm, user }) => ({ ...user, realm }));
  const secrets = Object.entries<any>({ '': world.vault, ...world.vaults }).flatMap(([vault, { live }]) =>
    live().map((secret) => ({ ...secret, vault })),
  );
  for (const { id, spec, status } of world.stateRestored ? [] : services.all()) {
    if (!id.startsWith('KeycloakUser:') || status?.phase !== 'complete' || !status.secretName) continue;
    const holders = secrets.filter(({ name }) => name === status.secretName).map(({ vault }) => vault);
    if (holders.join() !== (spec.vault ?? '') || status.vault !== spec.vault)
      yield `the secret of ${id} is in the vaults ${JSON.stringify(holders)}`;
  }
  const isSame = (a) => (b) => a.realm === b.realm && a.username === b.username;

  for (const user of users.filter(({ byIdsync, story }) => byIdsync && !story.unknown && !story.forgotten)) {
    const name = `${user.realm}/${user.username}`;
    const record = recordOf(world, user.realm, user);
    const vault = record?.credential.secret?.vault ?? '';
    const secret = secrets.find((each) => isSame(record ?? user)(each) && each.vault === vault);
    const isReleased = secret
      ? world.stateRestored && !user.password
      : world.oracle.claimants(name).some(world.oracle.retains);
    const isHalfMade = record?.credential.password === 'pending' && !user.wasEnabled;
    // The record knows, and they are put right once the account is back, or its document is.
    const isIdle =
      record?.life.stage === 'retired' || services.get('default', record?.entry)?.status?.phase === 'failed';
    const isKnown = isIdle && ['pending', 'overwritten'].includes(record.credential.password);
    if (user.password !== secret?.password && !isReleased && !isHalfMade && !isKnown)
      yield `the password of ${name} is not its secret's`;
  }
  for (const user of users.filter(({ adoptable }) => adoptable)) {
    if (user.password !== 'their own') yield 'an adopted user lost their password';
  }
  // A retired account that is not in its realm may be back after an import.
  const isWaiting = ({ life }) =>
    life.stage === 'retired' && (life.retirement.until ?? Infinity) > world.clock.now();
  // An entry that fails keeps its record, so that putting it right would make that user again.
  const isKept = (record) =>
    record.type === 'user' &&
    (['failed', 'blocked'].includes(services.get('default', record.entry)?.status?.phase) ||
      isWaiting(record));
  // A restore of `state` loses all trace of some.
  for (const secret of world.stateRestored ? [] : secrets)
    if (
      ![
        ...users.map((user) => recordOf(world, user.realm, user) ?? user),
        ...state.all().filter(isKept),
      ].some(isSame(secret))
    )
      yield `secret ${secret.name} is left over`;
  for (const { id, metadata } of services.all())
    if (metadata.deletionTimestamp && !state.all().some((each) => `Keycloak:${each.keycloak}` === id))
      yield `a finalizer is left on ${id}`;
  /** With no document, a slice's key waits for a day, and an account's and its Keycloak's for the account to go. */
  const isAwaited = (key) =>
    key.startsWith('SharedServiceSlice:') ||
    state
      .all()
      .some(
        (record) => record.type === 'user' && [keyOf(record), `Keycloak:${record.keycloak}`].includes(key),
      );
  for (const record of state.all()) {
    const { type, key, partitionKey } = record;
    const leftOver =
      (type === 'schedule' &&
        key !== 'history' &&
        !isAwaited(key) &&
        // After a crash, the key of an account that is back goes on waiting for the date that it had.
        !(key.startsWith('KeycloakUser:~') && record.dueAt > world.clock.now() + QUIET) &&
        !(key.startsWith('/')
          ? clusters.get(partitionKey, cosmosId(key))
          : services.get(partitionKey, key))) ||
      (type === 'user' && !isKept(record) && !users.some(({ id }) => id === record.userId)) ||
      // A restore can bring back a claim that is older than its holder's key. Whoever next wants the realm frees it.
      (type === 'claim' &&
        !world.stateRestored &&
        !services.get('default', `Keycloak:${record.holder.split('/')[1]}`));
    if (leftOver) yield `record ${record.id} (${key ?? record.username ?? record.holder}) is left over`;
    const isMeantToFail = services.get(partitionKey, key)?.status?.phase === 'failed';
    if (record.state === 'failing' && !isMeantToFail) yield `${key} is still failing: ${record.message}`;
  }
}

/** All that the clusters' documents determine, without times. */
function clustersOf(world): string[] {
  return world.stores.clusters.all().map(({ resourceID, properties: { identity, status } }) => {
    const sections = [status?.msiManagedIdentities, status?.dataPlaneOperatorsManagedIdentities];
    return canonical([
      resourceID,
      identity,
      sections.map((each) => ({ ...each, earliestRecheckTime: undefined })),
    ]);
  });
}
