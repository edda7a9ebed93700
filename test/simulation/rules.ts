// The rules for people's accounts that can be judged at every write, by what the oracle says of the documents.
import { verdictOf } from '../../src/runtime/resources.ts';
import { MAX_SKEW } from './instance.ts';
import { environmentOfRealm } from './invariants.ts';
import { grantNames, nameOfGrant } from './keycloak.ts';
import { endsAccess, type Wish } from './oracle.ts';
import { LAST_LOOK, ONE_RUN, SKEW, watchPast, type State } from './past.ts';

export function watchRules(world) {
  const { clock, stores, keycloak } = world;
  const past = (world.oracle = watchPast(world));
  const { ago, isLate, since, wishesIn, versions, claimants, retains } = past;
  const violate = (what) => world.wellFormed && world.violate(what);
  const isDisturbed = ({ story }) => story.editedAt >= ago(ONE_RUN) || isLate(ONE_RUN);
  /** The documents that have named the account, by any name that it has had. */
  const askersOf = (realm, user): string[] =>
    [user.username, ...(user.story.names ?? [])].flatMap((username) => claimants(`${realm}/${username}`));

  /** The spec with which each document was refused another's name. */
  const refused = new Map<string, string>();
  stores.services.listeners.push((before, after) => {
    if (!world.wellFormed) return;
    const { id } = after ?? before;
    const spec = JSON.stringify(after?.spec);
    if (refused.get(id) !== spec || after?.metadata.deletionTimestamp) refused.delete(id);
    if (!world.byIdsync) return;
    // A write of events alone carries the phase of an earlier spec along.
    const verdict = after && verdictOf(after);
    if (verdict?.reason === 'AlreadyDeclared' && !after.metadata.owner) refused.set(id, spec);
    if (verdict?.phase === 'complete' && refused.has(id) && !world.stateRestored)
      violate(`${id} was refused a name, and has got it with no edit`);
    const isEventsAlone =
      after?.metadata.deletionTimestamp && before && verdictOf(before)?.phase === 'complete';
    if (after?.kind === 'KeycloakUser' && verdict?.phase === 'complete' && !isEventsAlone) onComplete(after);
    if (!after && before.metadata.deletionTimestamp && !before.metadata.owner) onGone(id);
  });

  /** Rule 1: an account changes owner only when somebody says so. */
  function mayHave(id, realm, user) {
    const { owner, forgotten } = user.story;
    if (owner === undefined || owner === id || forgotten) return true;
    const hasLeft = ({ wishes }: State) => !wishes.some((wish) => wish.id === owner && !wish.deleting);
    const adopts = (wish: Wish) =>
      wish.fields.adopt &&
      (past.states.some(hasLeft) || past.hasMoved(owner)) &&
      (!wish.isAction || retains(owner) || versions(owner).some(({ slice }) => slice === wish.slice));
    // It may have passed through a third document, which never came to be complete.
    const isPassedOn = askersOf(realm, user).some(
      (other) =>
        ![id, owner].includes(other) &&
        versions(other).some(({ fields }) => fields.adopt || fields.movedFrom),
    );
    return versions(id).some((wish) => wish.movedFrom === owner || adopts(wish)) || isPassedOn;
  }

  function onComplete({ id: entry, spec, metadata }) {
    const user = keycloak.find(spec.realm, 'username', spec.username);
    if (!user || user.story.unknown) return;
    const id = metadata.owner ? `${metadata.owner.kind}:${metadata.owner.name}` : entry;
    const name = `${spec.realm}/${spec.username}`;
    // The run may have read the account just before it changed hands.
    if (user.story.earlierOwner === id && user.story.ownedAt >= ago(ONE_RUN)) return;
    if (!mayHave(id, spec.realm, user)) violate(`${name} passed from ${user.story.owner} to ${id} unasked`);
    if (user.story.owner !== id) user.story.earlierOwner = user.story.owner;
    Object.assign(user.story, { owner: id, ownedAt: clock.now() });
    if (user.enabled && !user.story.lockedAt && !isDisturbed(user)) user.story.inUseAt = clock.now();
    if (spec.enabled === false && user.enabled && !isDisturbed(user))
      violate(`${entry} is complete while ${name} can sign in`);
  }

  function onGone(id) {
    for (const { realm, user } of keycloak.all()) {
      const name = `${realm}/${user.username}`;
      const isTaken = wishesIn().some(({ movedFrom }) => movedFrom === id) || claimants(name).length > 1;
      const isExcused = retains(id) || isTaken || user.story.forgotten || user.story.editedAt;
      // A copy without a password has no way to sign in.
      const canSignIn = user.enabled && (user.password || !user.story.unknown);
      // A document that went missing and was made again never had the copy.
      const wasMissing = since(user.story.ownedAt)
        .slice(0, -1)
        .some(({ wishes }) => !wishes.some((wish) => wish.id === id));
      if (user.story.unknown && wasMissing) continue;
      if (user.story.owner === id && (canSignIn || user.session) && !isExcused && !isLate(ONE_RUN))
        violate(`${id} is gone while ${name} can sign in`);
    }
  }

  /** Why idsync may now decide to retire or delete this account, if it may. */
  function groundFor(realm, user): string | undefined {
    const name = `${realm}/${user.username}`;
    const recent = since(ago(LAST_LOOK));
    const ids = user.byIdsync || user.adoptable ? askersOf(realm, user) : [];
    for (const id of ids.filter((each) => !retains(each))) {
      const all = versions(id);
      // An action's deletion has reached its entry by the time it is taken back. So has a change of environment.
      const isAsked = (wish: Wish) => wish.deleting || wish.environment !== all[0].environment;
      if (versions(id, all[0].isAction ? past.states : recent).some(isAsked)) return 'asked';
      if (recent.some(({ wishes }) => !wishes.some((wish) => wish.id === id)) && isWithinLimit(user))
        return 'missing';
    }

    const isStranger = !user.story.owner || user.story.unknown || user.story.forgotten;
    const isRipe = ({ realms, entries }) =>
      realms[realm]?.prune === 'all' &&
      !entries.includes(name) &&
      user.story.since + realms[realm].pruneAfter <= clock.now() + SKEW + MAX_SKEW;
    return isStranger && recent.some(isRipe) && isWithinLimit(user) ? 'pruned' : undefined;
  }

  /** Of accounts that lost their documents at one stroke, none may go while they are more than maxPrune. */
  function isWithinLimit({ story: { batch } }) {
    if (batch === undefined) return true;
    const states = since(batch.at + 1);
    const isUndeclared = ({ realm, user }) =>
      user.story.batch === batch &&
      !user.story.forgotten &&
      !user.story.unknown &&
      !user.story.ground &&
      !user.story.everLocked &&
      !wishesIn(states).some(
        (wish) => wish.id === user.story.owner || wish.name === `${realm}/${user.username}`,
      );
    const count = keycloak.all().filter(isUndeclared).length;
    return states.some(({ realms }) => count <= (realms[batch.realm]?.maxPrune ?? 50));
  }

  // The record is marked first, and from then on it goes through whatever the documents say. So that is when it is judged.
  stores.state.listeners.push((before, after) => {
    const user = world.byIdsync && world.wellFormed && keycloak.realms.get(after?.realm)?.get(after.userId);
    if (!user) return;
    const isLeaving = (record) => ['retired', 'deleting'].includes(record?.life.stage);
    if (isLeaving(after) && !isLeaving(before)) {
      Object.assign(user.story, { ground: groundFor(after.realm, user) ?? false, leftAt: clock.now() });
      if (!user.story.ground && (user.wasEnabled || !user.byIdsync))
        violate(`user ${after.realm}/${user.username} was retired or deleted, and nobody asked`);
    }
    if (isLeaving(before) && !isLeaving(after)) user.story.ground = user.story.leftAt = undefined;
    const isOpen = user.enabled || user.session;
    if (after.lock?.isSeen && before?.lock?.isSeen === false && isOpen && !isDisturbed(user))
      violate(`the lock on ${after.realm}/${user.username} is said to hold, and does not`);
  });

  function onRename(realm, user, username) {
    const [from, to] = [`${realm}/${user.username}`, `${realm}/${username}`];
    world.renames?.push([from, to]);
    const names = [user.username, ...(user.story.names ?? [])];
    const asks = ({ name, fields }: Wish) =>
      name === to && (names.includes(fields.renamedFrom) || names.includes(username));
    if (!wishesIn().some(asks))
      violate(`user ${from} was renamed ${username}, and no document of theirs asked`);
    user.story.names = names;
  }

  /** Rule 1: a document has one account for its life. */
  function onCreate(realm, user) {
    const name = `${realm}/${user.username}`;
    if (user.enabled) violate(`user ${name} could sign in before having roles`);
    const [id, ...rivals] = claimants(name);
    const isAlive = ({ wishes }: State) => wishes.some((wish) => wish.id === id && !wish.deleting);
    const first = keycloak
      .all()
      .find(
        ({ user: { story } }) =>
          story.owner === id &&
          !story.unknown &&
          !story.forgotten &&
          story.ground === undefined &&
          since(story.ownedAt).every(isAlive),
      );
    const isTaken =
      wishesIn().some(({ movedFrom }) => movedFrom === id) ||
      (first && askersOf(first.realm, first.user).some((other) => other !== id));
    if (first && rivals.length === 0 && !isTaken && !retains(id) && !isLate(ONE_RUN))
      violate(`${id} has ${first.realm}/${first.user.username}, and got a second account ${name}`);
  }

  /** A disabled account is enabled only when the reason for it was lifted on purpose. */
  function onEnable(realm, user) {
    const name = `${realm}/${user.username}`;
    const { story } = user;
    const wishes = wishesIn().filter((wish) => wish.name === name);
    const held = grantNames(user);
    // An action that has failed meanwhile has taken some away already.
    const isReady = (wish: Wish) =>
      wish.grants.every(
        (each) =>
          held.includes(each) ||
          (wish.isAction &&
            versions(wish.id).some((one) => !one.deleting && (!one.sound || one.name !== name))),
      );
    const isNew = user.byIdsync && !user.wasEnabled;
    if (isNew && !story.editedAt && !isLate(ONE_RUN) && !wishes.some(isReady))
      violate(`user ${name} could sign in before having roles`);
    if (user.enabled || story.forgotten) return;
    if (story.lockedAt < ago(ONE_RUN)) violate(`user ${name} was enabled while locked`);
    if (user.lockedOut && !isDisturbed(user))
      violate(`user ${name} was enabled though Keycloak had locked them`);
    if (story.paused && !isLate(ONE_RUN)) violate(`the old sessions of ${name} work again`);

    const disabledAt = story.disabledByHand ?? story.disabledAt ?? story.since;
    const isUnlocked = story.unlockedAt >= (story.inUseAt ?? 0) - ONE_RUN;
    if (story.disabledByHand && !isUnlocked && !isLate(LAST_LOOK)) {
      // idsync cannot tell, if it had a reason of its own at about that time.
      const until = disabledAt + ONE_RUN;
      const hadReason = ({ wishes: all, from }: State) =>
        from <= until &&
        !all.some(
          (wish) => wish.id === story.owner && !wish.deleting && !endsAccess(wish.fields, until + SKEW),
        );
      const isSure = story.inUseAt && !story.everLocked && !(story.disabledAt >= story.inUseAt);
      const isTaken = askersOf(realm, user).some((id) => id !== story.owner);
      if (
        isSure &&
        !isTaken &&
        !since(Math.max(story.inUseAt - ONE_RUN, story.since + MAX_SKEW)).some(hadReason)
      )
        violate(`user ${name} was enabled, though an administrator had disabled them`);
    }

    // An action's entry may still hold what the action last got through.
    const lifts = (wish: Wish) =>
      !wish.deleting && !endsAccess(wish.fields, disabledAt - SKEW) && mayHave(wish.id, realm, user);
    const recent = wishesIn(since(ago(ONE_RUN)));
    const lately = wishesIn(since(Math.min(disabledAt, story.ownedAt ?? 0, ago(ONE_RUN))));
    const askers = askersOf(realm, user);
    const isAsked = [...recent, ...lately.filter(({ isAction }) => isAction)].some(
      (wish) => askers.includes(wish.id) && lifts(wish),
    );
    const isSpared = past.states.some(({ realms }) => realms[realm]?.keep?.includes(user.username));
    const isFree = story.owner === undefined || story.unknown || retains(story.owner);
    // Until it is pruned, the entry of a missing action goes on asking. A restore may bring it back, or an unlock free it.
    const isRestored =
      (world.servicesRestored || isUnlocked) &&
      recent.every(({ id }) => id !== story.owner) &&
      since(ago(ONE_RUN)).some(({ entries }) => entries.includes(name));
    if (!isAsked && !isSpared && !isRestored && !(isUnlocked && isFree))
      violate(`user ${name} was enabled against the documents`);
  }

  /** No account is deleted before its grace period, or ever if idsync did not make it, unless somebody said so. */
  function onDelete(realm, user) {
    const name = `${realm}/${user.username}`;
    const { story } = user;
    // Clearing away an attempt that never became a user harms nobody.
    if (user.byIdsync && !user.wasEnabled && !story.owner) return;
    if (user.session && !isDisturbed(user)) violate(`user ${name} was deleted without being signed out`);
    if (story.purged) return;
    const ground = story.ground ?? groundFor(realm, user);
    if (!ground) violate(`user ${name} was deleted, and nobody asked`);
    const isTold = askersOf(realm, user).some((id) =>
      versions(id).some(({ fields }) => fields.deletionPolicy === 'delete'),
    );
    if (!user.byIdsync && ground !== 'pruned' && !isTold)
      violate(`user ${name} was deleted, though idsync did not make them`);
    const grace = Math.min(...past.states.map(({ realms }) => realms[realm]?.deleteAfter ?? Infinity));
    if (
      grace > 0 &&
      clock.now() + SKEW < (story.leftAt ?? Infinity) + grace &&
      !story.forgotten &&
      !isLate(ONE_RUN)
    )
      violate(`user ${name} was deleted before deleteAfter was over`);
  }

  /** Rule 4: nothing is given that nobody allowed. And nothing is taken that nobody took back. */
  function onGrants(event, realm, user, grants) {
    const name = `${realm}/${user.username}`;
    const askers = askersOf(realm, user);
    for (const grant of grants.map(nameOfGrant)) {
      const isGiven = (wish: Wish) =>
        askers.includes(wish.id) && wish.grants.includes(grant) && wish.allowed.includes(grant);
      if (event === 'grant' && !wishesIn().some(isGiven))
        violate(`user ${name} was given ${grant}, which nobody allowed`);
      const isTaken = (wish: Wish) =>
        askers.includes(wish.id) && [...wish.dropped, ...wish.withdrawn].includes(grant);
      // An action that is relabelled, or names no slice that exists, stays under the one that it had.
      const isAdrift = (id) =>
        past.hasMoved(id) || versions(id).some(({ isAction, name }) => isAction && !name);
      const isKnown =
        !askers.some(isAdrift) && grant !== 'auditor' && !user.story.forgotten && !isLate(ONE_RUN);
      const states = since((user.story.ownedAt ?? 0) - 3 * ONE_RUN);
      // A slice takes back from the user of an action that is missing too.
      const isOrphansSlice = ({ wishes, leftOut }) =>
        askers.some(
          (id) =>
            !wishes.some((wish) => wish.id === id) && leftOut[versions(id).at(-1)?.slice]?.includes(grant),
        );
      if (event === 'revoke' && isKnown && !wishesIn(states).some(isTaken) && !states.some(isOrphansSlice))
        violate(`user ${name} lost ${grant}, which nobody took back`);
    }
  }

  world.observeUser = (event, realm, user, grants) => {
    if (event === 'rename') return onRename(realm, user, grants);
    const name = `${realm}/${user.username}`;
    const { story } = user;
    const aliases = [name, ...(story.names ?? []).map((each) => `${realm}/${each}`)];
    world.changes.push({ name, aliases, id: user.id, event, at: clock.now() });
    world.done?.push({ name, aliases, event, grants });
    const isLocking = story.everLocked && ['disable', 'signOut', 'enable'].includes(event);
    if (user.untouchable && !isLocking)
      world.violate(`user ${name}, who is not idsync's, was changed: ${event}`);
    if (!world.wellFormed) return;
    if (environmentOfRealm(realm) !== (user.username.startsWith('prod-') ? 'prod' : 'dev'))
      violate(`environments were crossed by user ${name}`);
    const isLeaving = ['signOut', 'delete'].includes(event) || (story.ground && event !== 'grant');
    const isSpared = story.disabledAt && (event === 'enable' || (event === 'disable' && isLate(ONE_RUN)));
    if (!isLeaving && !isLocking && !isSpared && !user.byIdsync && !user.adoptable)
      violate(`stranger ${name} was changed`);
    const isSuspended = since(ago(ONE_RUN)).every(({ suspended }) => suspended) && realm !== 'vault';
    if (isSuspended && !['disable', 'signOut', 'enable'].includes(event))
      violate(`user ${name} was changed under suspend: ${event}`);

    if (event === 'create') onCreate(realm, user);
    if (event === 'enable') onEnable(realm, user);
    if (event === 'delete') onDelete(realm, user);
    if (event === 'grant' || event === 'revoke') onGrants(event, realm, user, grants);

    if (event === 'disable') story.paused = user.session && !isLate(0);
    if (event === 'disable' && user.enabled) story.disabledAt = clock.now();
    if (event === 'enable') story.disabledByHand = undefined;
    if (event === 'signOut') story.paused = story.hasOldSession = false;
    if (['setPassword', 'removePassword'].includes(event) && user.session && !isLate(ONE_RUN))
      story.hasOldSession = true;
  };
}
