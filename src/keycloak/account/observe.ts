// Reads all that the planner needs to know of one key. What cannot be read is a fact too, so that one failed
// call holds back only the steps that depend on it.
import type { Access } from '../access/effective.ts';
import { mustLose } from '../access/given.ts';
import { adminRolesIn } from '../access/limits.ts';
import type { Progress } from '../engine/reconciler.ts';
import { sameRealm, sameUser, secretName } from '../names.ts';
import type { Account, Directory, Grant } from '../ports.ts';
import { failed, isFor, verdictOnError, type Fault } from '../reasons.ts';
import { isOwnAccount } from '../server/connection.ts';
import type { Context } from '../server/context.ts';
import type { Realm } from '../server/servers.ts';
import type { AccountDocuments, Accounts } from './documents.ts';
import type { Declared } from './entry.ts';
import type { Destination, Facts, Found, Known, Observation, Reachable } from './facts.ts';
import { afterLending, found, lookUp, serverOf, silenceOf, unknown, whoHas } from './lookup.ts';
import { givesWayIn } from './plan/converge.ts';
import { mustMove, passwordWork } from './plan/credentials.ts';
import { owesAssignments } from './plan/holdings.ts';
import { holdOf } from './plan/lock-out.ts';
import { changed, claimOf, type OnRecord } from './plan/ownership.ts';
import { brokenFields } from './plan/profile.ts';
import { isToServer, type Sent } from './plan/steps.ts';
import { hasTooMuch } from './plan/urgency.ts';
import type { UserRecord } from './record.ts';
import { findRecords } from './records.ts';
import { bannedAmong, resolveGrants, resolveLoans } from './resolve.ts';
import { readAccess } from './sources.ts';
import { resolveTarget, type Target } from './target.ts';
import { readSecret, readSecretSoon, unknownVault } from './vault.ts';

export async function observe(
  context: Context,
  documents: AccountDocuments,
  progress: Progress<Accounts>,
): Promise<Facts> {
  const { sent, refusals, preview } = progress;
  const withRules = preview !== undefined || refusals.length > 0;
  const facts = await readFacts(context, documents, progress, {
    made: madeIn(sent),
    withRules,
    isPreview: preview !== undefined,
    last: progress.last,
    ...preview,
  });
  // A preview foresees from the realm's rules what a run would learn from Keycloak's refusal.
  const seen = preview && accountIn(facts);
  return seen?.rules ? { ...facts, refusals: [brokenFields(seen.account, seen.rules)] } : facts;
}

/** The id of the account that a run has made, whose grants need no second look. */
export function madeIn(sent: readonly Sent[]): string | undefined {
  return sent.findLast(({ write }) => write.type === 'create')?.learnt?.id;
}

/** The account that the key has, or that has the name which it asks for. */
export function accountIn({ known, wanted }: Facts): Found | undefined {
  if (known?.seen.type === 'found') return known.seen;
  return wanted?.type === 'reachable' ? wanted.namesake : undefined;
}

interface Reading {
  readonly made?: string;
  readonly withRules: boolean;
  readonly isPreview: boolean;
  readonly deleted?: ReadonlySet<string>;
  readonly last?: Progress<Accounts>['last'];
}

async function readFacts(
  context: Context,
  documents: AccountDocuments,
  { forced, sent, refusals }: Progress<Accounts>,
  reading: Reading,
): Promise<Facts> {
  const { entry, records, assigned, isAwaited, sourceLock, lock = sourceLock } = documents;
  const { options, namespace } = context;

  const { account, ...claim } = claimOf(entry, records);
  const now = options.runtime.clock.now();
  const access = await readAccess(context, { entry, record: account?.record, isAwaited, assigned, now });
  const hasVault = entry.type === 'declared' && unknownVault(options, entry.spec.vault).length === 0;
  const early: Facts = {
    now,
    entry,
    access,
    isAwaited,
    lock: lock?.verb === 'lock' ? { by: lock.by, isSeen: false } : undefined,
    forced,
    sent,
    refusals,
    ...claim,
    keeping: hasVault && !claim.refusal ? { vault: entry.spec.vault } : undefined,
    secretName: (user) => secretName({ namespace, environment: user.environment }, user),
  };
  const facts = account ? { ...early, ...(await readKnown(context, early, account, reading)) } : early;
  if (entry.type !== 'declared' || claim.refusal) return facts;
  try {
    return { ...facts, ...(await readWanted(context, facts, entry, records, reading)) };
  } catch (error) {
    return { ...facts, wanted: { type: 'unreachable', obstacle: verdictOnError(error) } };
  }
}

async function readKnown(
  context: Context,
  facts: Facts,
  account: OnRecord,
  { made, withRules, last }: Reading,
): Promise<Pick<Facts, 'known' | 'suspension'>> {
  const { record } = account;
  const isUrgent =
    holdOf({ ...facts, known: account }) !== undefined ||
    record.unlockedBy !== undefined ||
    owesAssignments(facts.access, record);
  const { opened, suspension, ...realm } = await context.open(record, { ...record, isUrgent });
  const looking = { made, takesOver: facts.takes === 'adopted', withRules };
  const isOpen = opened.type === 'open';
  async function look(): Promise<Observation> {
    if (opened.type === 'closed') return { type: 'unknown', obstacle: opened.obstacle };
    // The clock may have brought in a source whose grants were not read.
    const isSame = last && facts.now < (last.facts.access.changesAt ?? Infinity) && !last.facts.takes;
    const again =
      isOpen && isSame
        ? await afterLending(opened.realm, record, last.facts.known?.seen, last.writes)
        : undefined;
    return again ?? lookUp(context, facts, record, opened, looking);
  }
  const seen = await look().catch(unknown);
  // If this fails, the assignments ask again.
  const loans = isOpen
    ? await resolveLoans(facts.access, opened.realm.catalog).catch(() => undefined)
    : undefined;
  const read = hasTooMuch(facts, { record, seen }) ? readSecretSoon : readSecret;
  // One that cannot be read waits for the next try.
  const secret = mustMove(facts, account)
    ? await read(context.options, record).catch(() => undefined)
    : undefined;
  return { known: { ...account, ...realm, seen, loans, secret }, suspension };
}

export function reachable(
  realm: Realm,
  { spec, environment }: Declared,
  resolved: Pick<Reachable, 'target' | 'faults' | 'required' | 'deleteAfter'>,
): Reachable {
  const { keycloak, username } = spec;
  const identity = { keycloak, realm: realm.name, username, environment, server: serverOf(realm) };
  return { type: 'reachable', ...resolved, identity, info: realm.catalog.info, destination: {} };
}

async function readWanted(
  context: Context,
  facts: Facts,
  entry: Declared,
  records: readonly OnRecord[],
  { made, deleted, withRules, isPreview }: Reading,
): Promise<Pick<Facts, 'wanted' | 'known'>> {
  const { known, takes } = facts;
  const { spec, environment } = entry;
  if (known?.record.life.id !== undefined && !sameRealm(known.record, spec))
    return { wanted: { type: 'unreachable', obstacle: failed(changed(known.record, spec)) } };
  const isUrgent = facts.suspension !== undefined && known?.seen.type === 'found';
  const { opened, deleteAfter } = await context.open(spec, { environment, isUrgent });
  if (opened.type !== 'open') return { wanted: { type: 'unreachable', obstacle: opened.obstacle } };
  const { realm } = opened;
  const { api, catalog } = realm;
  const { target, faults } = await resolveTarget(spec, facts.access, catalog);
  const wanted = reachable(realm, entry, {
    target,
    faults: [...faults, ...unknownVault(context.options, spec.vault)],
    deleteAfter,
    required: (await catalog.profileRules()).required,
  });
  if (known?.seen.type === 'unknown' || known?.move) return { wanted };

  const ours = known?.seen.type === 'found' ? known.seen : undefined;
  const isOthers = (account: Account | undefined): boolean =>
    account !== undefined && account.id !== ours?.account.id && !deleted?.has(account.id);
  const isNamed = ours && known && sameUser(known.record, spec);
  const other = [isNamed ? undefined : await whoHas(realm, target.username)].find(isOthers);
  const adopts = target.adopt === true && !ours;
  const namesake =
    other &&
    (await found(realm, other, () => adopts, adopts && spec.identityProviders !== undefined, withRules));
  if (namesake?.unread) return { wanted: { type: 'unreachable', obstacle: namesake.unread } };
  const all = (ours ?? other) ? [] : await catalog.directories();
  const directories = all.filter(({ isOn }) => isOn);
  // A local account would hide the directory's user of that name for good. Whoever adopts expects there to be one.
  const obstacle = await silenceOf(realm, target.adopt && !known ? all : directories);
  if (obstacle) return { wanted: { type: 'unreachable', obstacle } };
  const { stores } = context.options.runtime;
  const onRecord = other ? await findRecords(stores, context.namespace, ['userId', '=', other.id]) : [];
  const account = ours?.account ?? other;
  const isThird = (holder: Account | undefined): boolean => isOthers(holder) && holder?.id !== account?.id;

  const { email } = target;
  // Keycloak refuses a new account whose email is taken, so a first try need not ask. A directory could be left with half of it.
  const isFirstTry =
    !isPreview &&
    !known &&
    !account &&
    directories.length === 0 &&
    isFor(entry.verdict ?? { reason: 'Queued' }, 'Queued');
  const mayClash = email && email !== account?.email && !catalog.info.duplicateEmails && !isFirstTry;
  const emailHolder = [mayClash ? await api.findAccount('email', email) : undefined].find(isThird);
  const linkHolders: NonNullable<Reachable['linkHolders']>[number][] = [];
  for (const link of target.links)
    linkHolders.push(
      ...(await api.findByLink(link)).filter(isThird).map((holder) => ({ link, account: holder })),
    );

  const own = ours && takes !== 'adopted' ? known?.record : undefined;
  const getsIn = own ? givesWayIn(target, own, ours?.links ?? []) : target.adopt === true;
  const ban = account && getsIn ? await banOn(realm, facts.access, account, target, own) : undefined;
  return {
    known: known && (await withSecret(context, facts, known, target, made)),
    wanted: {
      ...wanted,
      namesake,
      namesakeRecord: onRecord.find((record) => record.keycloak === spec.keycloak && !sameUser(record, spec)),
      namesakeIsIdsync: other && isOwnAccount(realm.connection, realm.name, other),
      rival: records.find(({ record }) => record !== known?.record && sameUser(record, spec))?.record,
      emailHolder,
      linkHolders,
      ban,
      destination: await destinationAmong(realm, directories, target),
    },
  };
}

async function withSecret(
  { options }: Context,
  facts: Facts,
  known: Known,
  target: Target,
  made: string | undefined,
): Promise<Known> {
  const { record, seen } = known;
  const isSettled =
    seen.type === 'found' &&
    record.username === target.username &&
    record.credential.password === 'confirmed' &&
    record.underWay.doubtUntil === undefined &&
    !passwordWork(target, record) &&
    !mustMove(facts, known);
  const read = hasTooMuch(facts, known) ? readSecretSoon : readSecret;
  const secret = known.secret ?? (isSettled ? undefined : await read(options, record));
  // An outage of the vault fails nobody, and no lock-out waits for it. Nor does an assignment's end, if all was well.
  const mayAsk =
    isSettled &&
    !(facts.entry.verdict?.phase === 'complete' && owesAssignments(facts.access, record)) &&
    seen.account.enabled &&
    !holdOf(facts) &&
    !facts.sent.some(({ write }) => !isToServer(write));
  const checked = mayAsk ? await read(options, record).catch(() => undefined) : undefined;
  const isMade = seen.type === 'found' && seen.account.id === made && !seen.directory;
  return {
    ...known,
    secret,
    hasChangedSecret: checked?.isChanged,
    seen: isMade ? { ...seen, held: target.grants } : seen,
  };
}

async function destinationAmong(
  { catalog }: Realm,
  directories: readonly Directory[],
  target: Target,
): Promise<Destination> {
  const directory = directories.find(({ takesNewUsers }) => takesNewUsers);
  const isUnsure = directories.some(({ editMode }) => editMode === undefined);
  if (directory?.wouldHide === undefined) return { directory, isUnsure };
  // Until the account is the directory's, Keycloak takes only the attributes of the user profile.
  const { declared, keepsUndeclared } = await catalog.profileRules();
  const attributes = [...(target.attributes ?? [])].filter(([name]) => declared.get(name) ?? keepsUndeclared);
  const groups = [
    ...target.grants.filter(({ type }) => type === 'group'),
    ...(await catalog.defaultGroups()),
  ];
  return {
    directory,
    isHidden: directory.wouldHide({ ...target, attributes: Object.fromEntries(attributes) }, groups),
  };
}

/** Taking over an administrator, or getting a new password or link for one, would be a way round the ban. */
async function banOn(
  realm: Realm,
  access: Access,
  account: Account,
  target: Target,
  own: UserRecord | undefined,
): Promise<Fault | undefined> {
  if (adminRolesIn(access.limits) === undefined) return undefined;
  const { api, catalog } = realm;
  // Those of assignments count even if they have yet to begin, and are not the broker's to hear of.
  for (const { grants } of [...access.inForce, ...access.idle].filter(({ assigned }) => assigned)) {
    if ((await resolveGrants(grants, () => adminRolesIn(access.limits), catalog)).banned.length > 0)
      return {
        reason: 'AdministrativeRole',
        message:
          'an action may neither take this user over nor get a new way to sign in as them; ask an admin',
      };
  }
  const held = [...(await api.rolesOf(account.id)), ...(await api.groupsOf(account.id))];
  const defaults = await catalog.defaults();
  // In a takeover, roles that are about to go count too, since taking them away can fail.
  const stays = (grant: Grant): boolean =>
    !defaults.includes(grant.id) &&
    !(own && mustLose({ access, target, given: own.given.grants, defaults }, grant));
  return bannedAmong(held.filter(stays), () => adminRolesIn(access.limits), catalog);
}
