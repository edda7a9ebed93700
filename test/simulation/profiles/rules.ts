// The rules of profiles and assignments that can be judged at every write.
import { verdictOf } from '../../../src/runtime/resources.ts';
import { ONE_RUN, SKEW } from '../past.ts';
import { ACTION, ASSIGNMENT, grantsIn, isGarbled, timeOf, type Documents } from './documents.ts';
import { grantsOf, oracleOf } from './oracle.ts';
import { isOver, watchPast, type Life } from './past.ts';
import { heldBy, MARKS } from './realm.ts';

/** What the brokers of each slice must not learn. */
const UNTOLD = {
  main: /deployer|pager|keyholder|prod-ops|on-call|grant-\d|loan-side/,
  side: /deployer|pager|keyholder|prod-ops|on-call|grant-\d|loan-main|seller|payer|reviewer|sales|payroll/,
};

export function watchProfiles(world) {
  const { clock, stores, violate } = world;
  const past = watchPast(world);
  const oracle = oracleOf(world, past);
  const lately = () => past.since(past.restedAt);
  const runBegan = () => past.ago(ONE_RUN) - SKEW;
  /** What happened to it, for tests to see that the seeds get anywhere. */
  const reached = new Set<string>();
  Object.assign(world, { past, access: oracle, reached });

  function onGrant(account, grants: string[]) {
    const sources = oracle.mayHoldLately(account, runBegan());
    for (const grant of grants.filter((each) => !grantsOf(sources).includes(each)))
      violate(`${account.username} was given ${grant}, which no source allows`);
    for (const grant of grants) reached.add(`gave ${grant}`);
  }

  function onRevoke(account, grants: string[]) {
    const { story } = account;
    for (const grant of grants) {
      if (story.byHand?.has(grant)) violate(`${account.username} lost ${grant}, which they had by hand`);
      const profile = Object.keys(MARKS).find((name) => MARKS[name] === grant);
      const versions = past
        .since(story.restedAt ?? 0)
        .flatMap(({ profiles }) => profiles.get(profile!) ?? []);
      const isLost = heldBy(world, account).includes(grant) && !story.strays?.has(grant) && !past.isLate();
      if (isLost && versions.length > 0 && versions.every(({ signsOut }) => signsOut)) story.lost = grant;
      story.strays?.delete(grant);
    }
  }

  /** Whether its document, or a lock, has lately been a reason to disable the account. */
  function hasReasonToBeOut(account, states: Documents[]) {
    const name = past.personOf(account);
    const isOut = (person) =>
      !person ||
      person.isLeaving ||
      person.enabled === false ||
      person.startsAt ||
      timeOf(person.expiresAt, Infinity) <= clock.now() + SKEW;
    return account.story.everLocked || (name && states.some(({ people }) => isOut(people.get(name))));
  }

  function onSignOut(account) {
    account.story.lost = undefined;
    if (hasReasonToBeOut(account, past.states)) return;
    if (!oracle.mayHoldLately(account, 0, 0).some(({ profile }) => profile?.signsOut) && !hadSignOut(account))
      violate(`${account.username} was signed out, and had no profile that says so`);
    reached.add('signed out');
  }
  const hadSignOut = (account) =>
    oracle
      .mayHoldLately(account, 0, 0)
      .some(({ profile }) => past.states.some(({ profiles }) => profiles.get(profile?.name ?? '')?.signsOut));

  function onEnable(account) {
    const isAsked = ({ people }: Documents) => {
      const person = people.get(past.personOf(account)!);
      return person && timeOf(person.startsAt, 0) <= clock.now() + SKEW;
    };
    if (!account.story.everLocked && !lately().some(isAsked))
      violate(`${account.username} was enabled before their start, or with no document`);
  }

  world.observeUser = (event, realm, account, grants) => {
    const { username } = account;
    world.changes.push({ name: `${realm}/${username}`, id: account.id, event, at: clock.now() });
    world.done?.push({ name: `${realm}/${username}`, aliases: [], event, grants });
    if (realm !== 'shop') return violate(`${realm}/${username} is in another realm, and got a ${event}`);
    const names = Array.isArray(grants) ? grants.map(({ name }) => name) : [];
    world.trace?.(`KEYCLOAK ${event} ${username} ${names.join()}`);
    // The change is about to be made.
    queueMicrotask(() => past.noteNames());

    if (event === 'grant') onGrant(account, names);
    else if (event === 'revoke') onRevoke(account, names);
    else if (event === 'signOut') onSignOut(account);
    else if (event === 'enable') onEnable(account);
    else if (['disable', 'delete'].includes(event) && !hasReasonToBeOut(account, lately()))
      violate(`${username} got a ${event}, which no entry asked for`);
    else if (event === 'create' && !lately().some(({ people }) => people.has(past.personOf(account)!)))
      violate(`${username} was made, and no entry asked for that`);
    else if (!account.byIdsync && event !== 'disable') violate(`the stranger ${username} got a ${event}`);

    const isSuspended = past.since(past.ago(ONE_RUN)).every((state) => state.isSuspended);
    if (isSuspended && event === 'grant') violate(`${username} was given ${names.join()} under suspend`);
  };

  past.judges.push((life: Life, status) => {
    const says = (what) => violate(`the status of ${life.name} ${what}`);
    const { state, phase } = status;
    reached.add(state);
    if (life.endedAt && !isOver(state)) says(`is ${state}, after it had ended`);
    const account = [...life.accounts].find(({ id }) => id === status.account?.id);
    if (status.account && !account) says(`names ${status.account.id}, who is not its person`);

    if (state === 'active') {
      const sources = oracle.mayGive(life, life.specs, lately(), runBegan());
      const extra = grantsIn(status.gives).filter((grant) => !grantsOf(sources).includes(grant));
      if (phase === 'complete' && sources.length === 0) says('is active, and it may give nothing');
      else if (phase === 'complete' && extra.length > 0 && !status.awaitsApproval)
        says(`gives ${extra.join()}`);
      if (life.promised && timeOf(status.expiresAt, Infinity) > life.promised.end)
        says(`has moved its end to ${status.expiresAt}, with no new spec`);
    }
    if (status.approvedBy && !life.approvers.includes(status.approvedBy))
      says(`names ${status.approvedBy}, who approved nothing`);

    // Complete means that Keycloak has been seen to agree.
    const [holder] =
      life.isBound && isOver(state) && phase === 'complete' && !past.isLate() ? life.accounts : [];
    if (!holder || !past.accounts().includes(holder)) return;
    const others = oracle
      .mayHoldLately(holder, past.restedAt - SKEW)
      .filter((source) => source.life !== life);
    const own = grantsOf(
      oracle.mayHoldLately(holder, past.restedAt - SKEW).filter((source) => source.life === life),
    );
    const isExcused = (grant) =>
      grantsOf(others).includes(grant) || holder.story.byHand?.has(grant) || holder.story.strays?.has(grant);
    const kept = heldBy(world, holder).find((grant) => own.includes(grant) && !isExcused(grant));
    if (kept) says(`is ${state} and complete, while ${holder.username} holds ${kept}`);
  });

  world.onAnswer = (name, verb, by, refusal) => {
    const life = past.lifeNamed(name)!;
    const { spec, metadata, status } = life.document;
    const profile = past.now().profiles.get((isGarbled(spec) ? life.specs.at(-1) : spec).profile);
    const isAuthor = metadata.requested?.principal === by.principal || life.authors.has(by.principal);
    const objection = [
      !profile?.spec.approvers?.includes(by.principal) && 'is no approver',
      verb === 'approve' && isAuthor && 'wrote it',
      verb === 'approve' && by.actor === life.specs[0].username && 'is its person',
      verb === 'approve' && (life.endedAt ?? life.deniedAt ?? life.deletedAt) && 'came after its end',
    ].find(Boolean);
    reached.add(refusal ? `refused one who ${objection}` : verb);
    if (refusal) {
      const isDue = oracle.expected(life).awaitsApproval && verdictOf(life.document) && status.awaitsApproval;
      const wasAuthor = world.wrote?.has(`${name} ${by.principal}`);
      // A name that was used for another request is held back for a day.
      if (!objection && !wasAuthor && isDue && life.isBound && life.earlier.size === 0)
        violate(`${by.actor} could not ${verb} ${name}: ${refusal.message}`);
    } else if (objection) violate(`${by.actor} could ${verb} ${name}, and ${objection}`);
    else if (verb === 'deny') life.deniedAt ??= clock.now();
    else {
      life.approvals.push({ at: clock.now(), spec, gave: profile!.grants });
      life.approvers.push(by.actor);
      Object.assign(life, { promised: undefined, movedAt: clock.now() });
    }
  };

  function checkUntold(slice, where, value) {
    const [word] = UNTOLD[slice]?.exec(JSON.stringify(value ?? null)) ?? [];
    if (word) violate(`the brokers of ${slice} can read ${word} in ${where}: ${JSON.stringify(value)}`);
  }
  stores.state.listeners.push((_, after) => {
    if (after?.type === 'history') checkUntold(after.slice, 'the history', after.happening);
  });
  stores.services.listeners.push((before, after) => {
    const { kind, id, spec, metadata } = after ?? before;
    if (!world.byIdsync) return;
    const slice = [ACTION, ASSIGNMENT].includes(kind) ? spec.slice : metadata.owner && 'main';
    if (after && !after.status?.isForged) checkUntold(slice, id, after.status);
    // Once a deleted person's document has gone, idsync has surely retired them.
    const began = timeOf(metadata.deletionTimestamp, NaN);
    for (const account of after || metadata.owner || kind === ASSIGNMENT ? [] : past.accounts())
      if (past.personOf(account) === metadata.name) past.noteLeaver(account, began);
  });
}
