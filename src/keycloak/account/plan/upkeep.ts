// What an account gets whatever is wrong with its document: its access ends as asked, and its secret is in its place.

import { sameUser } from '../../names.ts';
import { failed } from '../../reasons.ts';
import type { Facts, Known } from '../facts.ts';
import type { Target } from '../target.ts';
import { tidying } from './credentials.ts';
import { linksToLose } from './grants.ts';
import { lentRevocations, revocations } from './holdings.ts';
import { located } from './home.ts';
import { afterAdministrator, eviction, heldOut, holdOf, lockOutFault } from './lock-out.ts';
import type { Patch } from './patch.ts';
import { note, type Plan, type Step } from './steps.ts';

/** The verdict is why that cannot be finished, if it cannot. */
export function upkeep(facts: Facts, known: Known): Plan {
  const { record, seen } = known;
  const obstacle = seen.type === 'unknown' ? seen.obstacle : seen.type === 'found' ? seen.unread : undefined;
  const unlocked = holdOf(facts) && lockOutFault(known);
  const accepted = record.environment === facts.entry.environment ? acceptedBy(facts, known) : {};
  const tidied = tidying(facts, known);
  return {
    steps: [
      ...eviction(facts, known),
      ...withdrawals(facts, known),
      ...note(record, accepted),
      ...tidied.steps,
    ],
    verdict: obstacle ?? (unlocked && failed(unlocked)) ?? tidied.verdict,
  };
}

/** What a valid document says for the time when it is missing or malformed. */
export function acceptedBy({ entry, access }: Facts, { deleteAfter }: Known): Patch {
  if (entry.type !== 'declared') return {};
  const limits = access.limits?.type === 'slice' ? access.limits.lists : undefined;
  const grace = deleteAfter !== undefined && { deleteAfter };
  return {
    accepted: {
      startsAt: access.startsAt,
      expiresAt: access.expiresAt,
      limits,
      deletionPolicy: entry.spec.deletionPolicy,
      ...grace,
    },
  };
}

/** The lock-out and the revocations.  */
export function withdrawals(facts: Facts, known: Known, target?: Target): Step[] {
  const { record: user, seen } = known;
  if (seen.type !== 'found') return [];
  const { entry, access } = facts;
  const { replacement } = user.accepted;
  const unlinking = linksToLose(seen.links ?? [], user, access).map((link): Step => ({
    subject: user,
    write: { type: 'unlink', link },
    urgent: true,
  }));
  const steps = [...revocations(facts, known, target), ...unlinking];
  const isAboutAnother =
    replacement &&
    entry.type === 'declared' &&
    sameUser(replacement, entry.spec) &&
    !sameUser(replacement, { ...user, username: seen.account.username });
  // An interrupted attempt is found by name, and its id is not on record yet.
  const intent = user.life.id === seen.account.id ? undefined : located(user, seen);
  // Whoever disables it from now on is not idsync.
  const isOver = seen.account.enabled && !holdOf(facts);
  return [
    ...(holdOf(facts) ? heldOut(facts, known) : afterAdministrator(known)),
    ...(isOver ? note(user, { lockOut: undefined, unlockedBy: undefined }) : []),
    ...(isAboutAnother ? lentRevocations(facts, known) : steps).map((step) => ({ ...step, intent })),
  ];
}
