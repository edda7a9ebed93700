// What must hold of profiles and assignments at rest, and how soon it must when nothing is in the way.
import { verdictOf } from '../../../src/runtime/resources.ts';
import { planOf } from '../foresight.ts';
import { SKEW } from '../past.ts';
import { TICK } from '../world.ts';
import { conflict, grantsIn, isSound, timeOf } from './documents.ts';
import { grantsOf, type Oracle } from './oracle.ts';
import { isOver, type Past } from './past.ts';
import { heldBy, kindOf, MARKS } from './realm.ts';

/** Long enough for a stall to end, and for an audit. */
export const QUIET = 130_000;
/** From an edit, or an end time, to its effect. The oracle allows for the clocks besides. */
const PROMPTLY = TICK + 5000;

interface World {
  past: Past;
  access: Oracle;
  [more: string]: any;
}

/** Whether the account has it, and idsync knows that it gave it. */
function isLent(world: World, account, grant: string): boolean {
  const { byHand, strays } = account.story;
  return heldBy(world, account).includes(grant) && !byHand?.has(grant) && !strays?.has(grant);
}

function surplusOf(world: World, account): string[] {
  const allowed = grantsOf(world.access.mayHold(account));
  return heldBy(world, account).filter((grant) => !allowed.includes(grant) && isLent(world, account, grant));
}

function lackOf(world: World, account): string[] {
  const held = heldBy(world, account);
  return grantsOf(world.access.mustHold(account)).filter((grant) => !held.includes(grant));
}

/**
 * Reports whatever stays wrong for too long. `world.hindrance()` says what is in the way: `all` excuses everything, and
 * `edits` all but the end of an assignment.
 */
export async function watchDelays(world: World) {
  const { clock, past, access: oracle } = world;
  let wrongSince = new Map<string, number>();
  for (;;) {
    await clock.sleep(2500);
    const hindrance = world.hindrance();
    const wrong = (hindrance === 'all' ? [] : past.accounts()).flatMap((account) => {
      const surplus = surplusOf(world, account);
      const heldBack =
        hindrance && surplus.length > 0 ? oracle.mayHoldLately(account, clock.now() - SKEW) : [];
      const isHeldBack = (grant) => grantsOf(heldBack.filter(({ life }) => !life?.deletedAt)).includes(grant);
      return [
        ...surplus.filter((grant) => !isHeldBack(grant)).map((grant) => `${account.username} keeps ${grant}`),
        ...(hindrance ? [] : lackOf(world, account)).map((grant) => `${account.username} lacks ${grant}`),
      ];
    });
    wrongSince = new Map(wrong.map((each) => [each, wrongSince.get(each) ?? clock.now()]));
    for (const [what, since] of wrongSince) {
      if (clock.now() - since <= PROMPTLY) continue;
      world.violate(`${what} for too long`);
      wrongSince.set(what, Infinity);
    }
  }
}

function* unmetBy(world: World, account) {
  const { past, access: oracle, clock } = world;
  const { username, story } = account;
  const held = heldBy(world, account);
  for (const grant of surplusOf(world, account)) yield `${username} keeps ${grant}, which no source gives`;
  for (const grant of lackOf(world, account)) yield `${username} lacks ${grant}`;
  if (story.lost && !held.includes(story.lost) && account.session)
    yield `${username} has lost ${story.lost}, and is still signed in`;

  const name = past.personOf(account)!;
  const person = past.now().people.get(name);

  const profiles = [...past.now().profiles.values()].filter((each) =>
    isLent(world, account, MARKS[each.name]),
  );
  for (const one of name && !person ? [] : profiles)
    if (profiles.some((other) => one.name < other.name && conflict(one, other)))
      yield `${username} holds ${one.name}, and a profile that conflicts with it`;

  if (!isSound(person, past.now()) || oracle.hasConflict(account)) return;
  const verdict = verdictOf(world.stores.services.get('default', `${kindOf(name)}:${name}`));
  if (verdict?.phase !== 'complete') yield `${name} is not complete: ${verdict?.message}`;
  const times = [timeOf(person.startsAt, 0), timeOf(person.expiresAt, Infinity)];
  const isIn = person.enabled !== false && times[0] <= clock.now() && clock.now() < times[1];
  if (account.enabled !== isIn && !story.everLocked) yield `${username} is ${isIn ? 'disabled' : 'enabled'}`;
}

function* untrueStatuses(world: World) {
  const { past, access: oracle, clock } = world;
  for (const life of past.lives) {
    const document = world.stores.services.get('default', life.document.id);
    if (life.deletedAt) {
      if (document && past.lifeNamed(life.name) === life) yield `${life.name} is deleted, and still there`;
      continue;
    }
    const { status = {} } = document;
    const says = (what) =>
      `the status of ${life.name} ${what}: ${status.state}, ${status.phase}, ${status.message}`;
    const { state, awaitsApproval } = oracle.expected(life);
    const verdict = verdictOf(document);
    if (!verdict) yield says('is out of date');
    if (state && (state === 'over' ? !isOver(status.state) : status.state !== state))
      yield says(`is not ${state}`);
    else if (state && state !== 'over' && status.phase !== 'complete') yield says('is not complete');
    if (awaitsApproval && !status.awaitsApproval) yield says('asks for no approval');
    if (status.approvedBy && !life.approvers.includes(status.approvedBy))
      yield says(`names ${status.approvedBy}, who approved nothing`);
    if (status.state !== 'active' || verdict?.phase !== 'complete') continue;

    const [account] = life.accounts;
    const allowed = grantsOf(oracle.mayGiveNow(life));
    if (allowed.length === 0) yield says('is active, and it may give nothing');
    if (timeOf(status.expiresAt, Infinity) < clock.now() - SKEW) yield says('has run out');
    const lacking = grantsIn(status.gives).filter((grant) => !heldBy(world, account).includes(grant));
    if (lacking.length > 0 && !status.awaitsApproval)
      yield says(`gives ${lacking.join()}, which is not held`);
  }
}

/** Waits, with no faults, until all is as the oracle says. What is still amiss after a few audits is a violation. */
export async function rest(world: World) {
  const { clock, past, access: oracle } = world;
  let found: string[] = [];
  for (let waits = 0; waits < 3 && (waits === 0 || found.length > 0); waits++) {
    await clock.advance(QUIET);
    const { changes } = await planOf(world as any);
    found = [
      ...past.accounts().flatMap((account) => [...unmetBy(world, account)]),
      ...untrueStatuses(world),
      ...changes.map(({ username, details }) => `the plan still has, for ${username}: ${details.join(', ')}`),
    ];
  }
  for (const each of found) world.violate(each);

  for (const account of past.accounts()) {
    const expiry = timeOf(past.now().people.get(past.personOf(account)!)?.expiresAt, Infinity);
    if (expiry < clock.now() - QUIET / 2) past.noteLeaver(account, expiry);
    const heldAtRest = Object.keys(MARKS).filter((name) => isLent(world, account, MARKS[name]));
    Object.assign(account.story, { lost: undefined, restedAt: clock.now(), heldAtRest });
  }
  oracle.noteRest();
}
