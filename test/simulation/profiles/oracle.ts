// What each account may hold, and what it must. Between the two lies what depends on when idsync happened to look.
import { canonical } from '../../../src/reconcile/json.ts';
import { SKEW } from '../past.ts';
import {
  ADMINISTRATIVE,
  allows,
  conflict,
  grantsIn,
  isGarbled,
  isSound,
  lengthOf,
  profilesOf,
  timeOf,
  type Documents,
  type Profile,
} from './documents.ts';
import type { Life, Past } from './past.ts';

export interface Source {
  grants: string[];
  profile?: Profile;
  life?: Life;
}

const startOf = (spec) => timeOf(spec.startsAt, -Infinity);
/** `begun` is when an assignment without `startsAt` began. */
const endOf = (spec, begun: number, longest = Infinity) => {
  const start = timeOf(spec.startsAt, begun);
  return Math.min(timeOf(spec.expiresAt, start + lengthOf(spec.duration)), Math.max(start, begun) + longest);
};
export const grantsOf = (sources: Source[]) => sources.flatMap(({ grants }) => grants);

export function oracleOf({ clock }, past: Past) {
  const latestBeginning = (life: Life) =>
    Math.max(life.begunBy ?? Infinity, ...life.approvals.map(({ at }) => at)) + SKEW;

  /** What one spec of an assignment gives at the most, and when. */
  function termsOf(life: Life, spec, documents: Documents) {
    const begun = latestBeginning(life);
    const profile = documents.profiles.get(spec.profile);
    const asked = { start: startOf(spec), end: endOf(spec, begun, profile?.longest), profile };
    const isSpent = life.spent.has(canonical(spec));
    if (spec.slice) {
      const grants = grantsIn(spec).filter((grant) => allows(documents.slices.get(spec.slice), grant, false));
      return isSpent ? [] : [{ ...asked, grants }];
    }
    if (!profile) return [];
    if (!profile.spec.approvers && !isSpent) return [{ ...asked, grants: profile.grants }];
    return life.approvals
      .filter((approval) => approval.spec.profile === spec.profile)
      .map((approval) => ({
        profile,
        start: Math.max(asked.start, startOf(approval.spec)),
        end: Math.min(asked.end, endOf(approval.spec, begun)),
        grants: profile.grants.filter((grant) => approval.gave.includes(grant)),
      }));
  }

  /** Whether idsync has no reason to refuse the spec. */
  function isValid(spec, { profiles, slices }: Documents): boolean {
    if (isGarbled(spec)) return false;
    if (spec.slice) return grantsIn(spec).every((grant) => allows(slices.get(spec.slice), grant, false));
    const longest = profiles.get(spec.profile)?.longest;
    // How long one with `expiresAt` lasts depends on when it begins.
    return longest !== undefined && (longest === Infinity || lengthOf(spec.duration) <= longest);
  }

  /** From when idsync knows that it is over. */
  const knownEnd = ({ endedAt, deniedAt, leftAt, promised }: Life) =>
    Math.min(
      endedAt ?? Infinity,
      deniedAt ?? Infinity,
      leftAt ?? Infinity,
      promised ? Math.max(promised.at, promised.end) : Infinity,
    );

  /** What an assignment may give at some time since `from`, by any of these specs and states. */
  function mayGive(life: Life, specs, states: Documents[], from: number): Source[] {
    if (knownEnd(life) < from) return [];
    return specs
      .flatMap((spec) => states.flatMap((documents) => termsOf(life, spec, documents)))
      .filter(({ start, end }) => start <= clock.now() + SKEW && end >= from)
      .map(({ grants, profile }) => ({ grants, profile, life }));
  }

  /** A spec that is refused leaves the one before it in force. */
  const specsInForce = (life: Life) =>
    isValid(life.document.spec, past.now()) ? [life.document.spec] : life.specs;

  /** Once idsync has caught up with the documents. */
  const mayGiveNow = (life: Life) =>
    life.deletedAt ? [] : mayGive(life, specsInForce(life), [past.now()], clock.now() - SKEW);

  function byOwner(account, documents: Documents): Source[] {
    const name = past.personOf(account)!;
    const person = documents.people.get(name);
    if (!name) return [];
    const own = (version, state = documents) => [
      { grants: grantsIn(version) },
      ...profilesOf(version, state),
    ];
    if (isSound(person, documents)) return own(person);
    const versions = past.states.flatMap((state) =>
      state.people.has(name) ? [{ state, ...state.people.get(name) }] : [],
    );
    // A retired account is left as it is, and a malformed document takes nothing back.
    if (!person || person.isLeaving) return versions.flatMap((version) => own(version, version.state));
    if (isGarbled(person)) {
      const profiles = versions.flatMap((version) =>
        profilesOf(version, version.state).map(({ profile }) => profile.name),
      );
      return versions.flatMap((version) => own({ ...version, profiles }));
    }
    // The entry of an action that fails keeps the attributes that it had.
    return [person, ...(person.slice ? versions : [])].flatMap(({ attributes }) =>
      own({ ...person, attributes }),
    );
  }

  /** An action's user gets no administrative role but those that its slice lists, even by assignment. */
  function isBanned(account, grant: string): boolean {
    const { people, slices } = past.now();
    const slice = slices.get(people.get(past.personOf(account)!)?.slice);
    return grant === ADMINISTRATIVE && slice !== undefined && !allows(slice, grant, false);
  }

  const livesOf = (account) => past.lives.filter((life) => life.accounts.has(account));

  /** All that a run which is under way may have read. */
  function mayHoldLately(account, from: number, since = past.restedAt): Source[] {
    const states = past.since(since);
    return [
      ...states.flatMap((documents) => byOwner(account, documents)),
      ...livesOf(account)
        .filter(({ deletedAt = Infinity }) => deletedAt >= since)
        .flatMap((life) => mayGive(life, life.specs, states, from)),
    ];
  }

  const mayHold = (account): Source[] => [
    ...byOwner(account, past.now()),
    ...livesOf(account)
      .flatMap(mayGiveNow)
      .map((source) => ({ ...source, grants: source.grants.filter((grant) => !isBanned(account, grant)) })),
  ];

  /** Whether the account has been a leaver's at any time since then, or has been deleted. */
  function mayHaveLeft(account, since: number): boolean {
    const name = past.personOf(account);
    const hasLeft = ({ people }: Documents) =>
      people.get(name!)?.isLeaving !== false ||
      timeOf(people.get(name!).expiresAt, Infinity) <= clock.now() + SKEW;
    return !past.accounts().includes(account) || (name !== undefined && past.since(since).some(hasLeft));
  }

  /** Whether nothing can have ended it. */
  function isSurelyAlive(life: Life): boolean {
    const { specs, bornAt, approvals } = life;
    if (life.deletedAt || life.deniedAt || life.isInDoubt) return false;
    if (specs.some((spec) => life.earlier.has(canonical(spec)))) return false;
    // Under faults, idsync acts on a leaver long after the document has changed again.
    if ([...life.accounts].some((account) => mayHaveLeft(account, Math.min(bornAt, restBefore(bornAt)))))
      return false;
    const profiles = past
      .since(restBefore(bornAt))
      .flatMap((state) => specs.flatMap(({ profile }) => state.profiles.get(profile) ?? []));
    const longest = Math.min(...profiles.map((profile) => profile.longest));
    const waits = profiles.length > 0 && profiles.every(({ spec }) => spec.approvers);
    const begun = waits ? (approvals[0]?.at ?? Infinity) : bornAt;
    const first = Math.min(begun, ...specs.map((spec) => timeOf(spec.startsAt, Infinity)));
    return specs.every((spec) => Math.min(endOf(spec, first), first + longest) > clock.now() + SKEW);
  }

  const rests = [0];
  const restBefore = (time: number) => rests.findLast((each) => each <= time)!;

  const isOpenToSources = (account) =>
    !past.personOf(account) || isSound(past.now().people.get(past.personOf(account)!), past.now());
  const isInConflict = (account, profile?: Profile) =>
    profile !== undefined &&
    mayHold(account).some((other) => other.profile && conflict(profile, other.profile));
  const hasConflict = (account) => mayHold(account).some(({ profile }) => isInConflict(account, profile));

  /** Whether the account held the profile at the last rest, and none that conflicts with it, and the profile has stood since. */
  function isEarlier({ story: { heldAtRest = [] as string[] } }, profile: Profile): boolean {
    const states = past.since(past.restedAt);
    const isHeld = ({ name }: Profile) => heldAtRest.includes(name);
    const isFirst = ({ profiles }: Documents) => {
      const own = profiles.get(profile.name);
      return (
        own &&
        canonical(own.spec) === canonical(profile.spec) &&
        ![...profiles.values()].some((other) => conflict(own, other) && isHeld(other))
      );
    };
    return isHeld(profile) && states.every(isFirst);
  }

  /** The state that an assignment must be in, if the rules leave no choice, and what it must give. */
  function expected(life: Life): { state?: string; grants?: string[]; awaitsApproval?: boolean } {
    const now = clock.now();
    if (life.deniedAt && !life.isInDoubt) return { state: life.endedAt! < life.deniedAt ? 'ended' : 'over' };
    const begun = latestBeginning(life);
    const isTimed = life.isBound && (life.begunBy !== undefined || !isGarbled(life.document.spec));
    const ends = specsInForce(life).map((spec) => endOf(spec, begun));
    if (Math.min(knownEnd(life), isTimed ? Math.max(...ends) : Infinity) < now - SKEW)
      return { state: 'over' };

    const { spec } = life.document;
    const [account, ...others] = life.accounts;
    const isFound = account && others.length === 0 && (life.isBound || account.username === spec.username);
    if (!isFound || !isSurelyAlive(life) || !isValid(spec, past.now())) return {};
    // A stranger who was renamed by hand stays on record under their old name.
    if (!life.isBound && past.accounts().some(({ story }) => story.formerName === spec.username)) return {};
    const profile = past.now().profiles.get(spec.profile);
    if (!isOpenToSources(account) || profile?.grants.some((grant) => isBanned(account, grant))) return {};
    const wasFirst =
      profile && past.isUntouched(life) && life.begunBy! < past.restedAt && isEarlier(account, profile);
    if (hasConflict(account) && !wasFirst) return {};
    if (profile && life.specs.some((each) => each.profile !== spec.profile)) return {};

    const approval = life.approvals.at(-1);
    const needs = (state: Documents) => state.profiles.get(spec.profile)?.spec.approvers;
    if (profile?.spec.approvers && !approval)
      return past.since(restBefore(life.bornAt)).every(needs)
        ? { state: 'pending', awaitsApproval: true }
        : {};
    const starts = life.specs.map(startOf);
    if (Math.min(...starts) > now + SKEW) return { state: 'scheduled' };
    if (Math.max(...starts) > now - SKEW) return {};
    if (!profile?.spec.approvers) return { state: 'active', grants: profile?.grants ?? grantsIn(spec) };
    const grants = profile.grants.filter((grant) => approval!.gave.includes(grant));
    const isWider = profile.grants.some((grant) => life.approvals.every(({ gave }) => !gave.includes(grant)));
    return { state: 'active', grants, awaitsApproval: isWider || undefined };
  }

  function mustHold(account): Source[] {
    const person = past.now().people.get(past.personOf(account)!);
    const name = past.personOf(account)!;
    const wasFirst = ({ profile }: Source) =>
      profile &&
      isEarlier(account, profile) &&
      past
        .since(past.restedAt)
        .every(
          (state) =>
            isSound(state.people.get(name), state) &&
            byOwner(account, state).some((each) => each.profile?.name === profile.name),
        );
    const all = isSound(person, past.now()) ? byOwner(account, past.now()) : [];
    const owned = hasConflict(account) ? all.filter(wasFirst) : all;
    const assigned = livesOf(account).map((life) => ({ life, grants: expected(life).grants ?? [] }));
    return [...owned, ...assigned];
  }

  return {
    mayGive,
    mayGiveNow,
    mayHold,
    mayHoldLately,
    mustHold,
    expected,
    termsOf,
    livesOf,
    mayHaveLeft,
    hasConflict,
    isOpenToSources,
    noteRest: () => rests.push((past.restedAt = clock.now())),
  };
}

export type Oracle = ReturnType<typeof oracleOf>;
