// Takes a plan's steps: for each, it holds the lease, makes one outside write and records it. It makes no choices.
import type { Origin } from '../../contract/history.ts';
import { isConflict } from '../../reconcile/errors.ts';
import { canonical } from '../../reconcile/json.ts';
import type { Verdict } from '../../reconcile/status.ts';
import { quote } from '../../reconcile/text.ts';
import { RefusedError, type Profile, type RealmApi } from '../ports.ts';
import type { Realm } from '../server/servers.ts';
import { failed, verdictOnError, type Fault } from '../reasons.ts';
import type { Ledger } from './ledger.ts';
import { firstAccepted, passwordsFor, type Passwords } from './password.ts';
import { sameUser } from '../access/ceiling.ts';
import { directoryOf } from './plan/home.ts';
import { otherUser } from './plan/ownership.ts';
import { OWN_FIELDS, withChange, type Repair } from './plan/profile.ts';
import {
  describeWrite,
  isToServer,
  type PasswordSource,
  type ProfileChange,
  type Sent,
  type Step,
  type Write,
} from './plan/steps.ts';
import type { Context } from '../server/context.ts';
import type { UserRecord } from './record.ts';
import { passwordIn, vaultNamed } from './vault.ts';

export interface Job {
  readonly context: Context;
  readonly ledger: Ledger;
  /** Throws `ConflictError` if the entry has changed since it was read. */
  confirmEntry(): Promise<void>;
  event(reason: string, message: string): void;
  /** Every write of this run, and the account that it has made. */
  readonly progress: { readonly sent: Sent[]; readonly refusals: (readonly string[])[]; made?: string };
}

type Applied =
  | { readonly type: 'done' }
  /** Something was written, so the facts must be read again before anything more is done or said. */
  | { readonly type: 'wrote' }
  | { readonly type: 'failed'; readonly verdict: Verdict };

const EVENTS: Partial<Record<Write['type'], string>> = {
  create: 'Created',
  disable: 'LockedOut',
  delete: 'Deleted',
  setPassword: 'PasswordSet',
  removePassword: 'PasswordRemoved',
  spoilPassword: 'PasswordRemoved',
  enable: 'Updated',
  update: 'Updated',
  grant: 'Updated',
  revoke: 'Updated',
  link: 'Updated',
  unlink: 'Updated',
  invite: 'Invited',
};

export function apply(job: Job, steps: readonly Step[], originOf: (step: Step) => Origin): Promise<Applied> {
  const round: Round = { ...job, passwords: new Map() };
  for (const step of steps) job.ledger.journalOf(step.user).plan(step, originOf(step));
  return job.ledger.keep(async () => {
    let verdict: Verdict | undefined;
    let [wrote, unseen] = [false, false];
    const troubled: Step['user'][] = [];
    for (const step of steps) {
      if (verdict && !step.urgent) continue;
      if (step.waits && unseen) break;
      // A sign-out after a refused lock must not put the lock-out on record as done.
      const isAfterFailure = troubled.some((user) => sameUser(user, step.user));
      const failure = await take(round, step, isAfterFailure ? undefined : step.done);
      if (failure) troubled.push(step.user);
      verdict ??= failure;
      wrote ||= step.write !== undefined;
      unseen ||= step.write !== undefined && isToServer(step.write);
    }
    return verdict ? { type: 'failed', verdict } : { type: wrote ? 'wrote' : 'done' };
  });
}

interface Round extends Job {
  /** So that the realm and the secret get the same one. */
  readonly passwords: Map<string, string>;
  storedVersion?: string;
}

/** Returns a verdict if the write fails. Cosmos's errors are thrown. */
async function take(round: Round, step: Step, done: Step['done']): Promise<Verdict | undefined> {
  const { ledger, progress } = round;
  const { user, intent, write, note } = step;
  const journal = ledger.journalOf(user);
  // What decided that an account is to go must still stand.
  const stage = intent?.life?.stage;
  if ((stage === 'deleting' || stage === 'retired') && ledger.find(user)?.life.stage !== stage)
    await round.confirmEntry();
  if (step.record) ledger.put(step.record);
  if (intent) ledger.note(user, intent);
  const intends = (step.record ?? intent) !== undefined;
  if (write) await ledger.beforeWrite(user, write, intends);
  else if (intends) await ledger.store(user);
  const record = ledger.find(user);

  if (write && record) {
    try {
      await send(round, record, write);
    } catch (error) {
      if (isConflict(error)) throw error;
      journal.mark(step, error instanceof RefusedError ? 'refused' : 'sent');
      if (error instanceof RefusedError && write.type === 'disable' && error.fields.length > 0)
        progress.refusals.push(error.fields);
      if (!(error instanceof RefusedError)) ledger.doubt(user);
      else for (const each of step.ifRefused ?? []) await take(round, each, each.done);
      return explain(round, record, write, error);
    }
    progress.sent.push({ user, write });
    const reason =
      record.life.stage === 'creating' &&
      progress.made === ledger.find(user)?.life.id &&
      write.type !== 'create'
        ? undefined
        : EVENTS[write.type];
    if (reason) round.event(reason, `user ${quote(user.username)}: ${describeWrite(write).join(', ')}`);
  }
  journal.mark(step, 'done');
  if (note) round.event(note.reason, `user ${quote(user.username)}: ${note.message}`);
  if (step.confirmsSecret) ledger.note(user, { credential: { version: round.storedVersion } });
  if (done === 'drop') await ledger.drop(user);
  else if (done) ledger.note(user, done);
  return undefined;
}

async function send(round: Round, record: UserRecord, write: Write): Promise<void> {
  const { options } = round.context;
  const { randomInt } = options;
  const { username, credential } = record;
  const { id = '' } = record.life;
  const { name: secret = '', vault } =
    ('place' in write ? write.place : undefined) ?? credential.secret ?? {};
  if (write.type === 'deleteSecret') return vaultNamed(options, vault).delete(secret);

  const { api, catalog, connection } = await realmOf(round, record);
  const fresh = (): Passwords => passwordsFor(catalog.info.passwordPolicy, username, randomInt);
  async function passwordFrom(source: PasswordSource): Promise<string> {
    const key = canonical(source);
    const value =
      round.passwords.get(key) ??
      (source === 'new'
        ? fresh()[0]
        : passwordIn(await vaultNamed(options, source.vault).get(source.name, source.version)));
    if (value === undefined) throw new Error('the secret was deleted while its password was needed');
    round.passwords.set(key, value);
    return value;
  }

  /** The realm judges a new password. The one that it takes is the round's from then on. */
  async function offer(source: PasswordSource, set: (value: string) => Promise<void>): Promise<void> {
    if (source !== 'new') return set(await passwordFrom(source));
    const [first, ...others] = fresh();
    const key = canonical(source);
    round.passwords.set(key, await firstAccepted([round.passwords.get(key) ?? first, ...others], set));
  }

  async function storeSecret(source: PasswordSource): Promise<void> {
    const password = await passwordFrom(source);
    await round.ledger.beforeWrite(record, { type: 'storeSecret', password: source }, false);
    const content = { username, password, realm: record.realm, url: connection.url };
    round.storedVersion = await vaultNamed(options, vault).set(secret, JSON.stringify(content));
  }

  async function setPassword(value: string, temporary: boolean): Promise<void> {
    await api.setPassword(id, { value, temporary });
    // One that Keycloak's copy has from another edit mode would hide the directory's.
    const home = directoryOf(record);
    if (home?.editMode === 'WRITABLE' && home.imported) await api.removePassword(id);
  }

  /** An update replaces the whole profile, so it starts from the newest. */
  async function update(change: ProfileChange, enabled?: false): Promise<void> {
    if (directoryOf(record)?.editMode === 'WRITABLE') await api.dropFromCache(id);
    const account = await api.account(id);
    if (account === undefined) throw new RefusedError('the user was deleted in Keycloak meanwhile', 404);
    await api.update(id, { ...withChange(account, change), ...(enabled === false && { enabled }) });
  }

  switch (write.type) {
    case 'create': {
      const { profile, password, temporary, groups } = write;
      const create = async (value?: string): Promise<void> => {
        round.progress.made = await api.create(
          profile,
          value === undefined ? undefined : { value, temporary },
          groups,
        );
      };
      await (password ? offer(password, create) : create());
      return round.ledger.note(record, { id: round.progress.made });
    }
    case 'storeSecret':
      return storeSecret(write.password);
    case 'setPassword': {
      const stored = round.passwords.get(canonical('new'));
      await offer('new', (value) => setPassword(value, write.temporary));
      // The secret went first, with a password that the realm has not taken.
      if (stored !== undefined && stored !== (await passwordFrom('new'))) await storeSecret('new');
      return;
    }
    case 'spoilPassword':
      await firstAccepted(fresh(), (value) => setPassword(value, false));
      return;
    case 'update':
      return update(write.change);
    case 'disable':
      return write.repairs?.length ? update(changeOf(write.repairs), false) : api.setEnabled(id, false);
    case 'enable':
      return api.setEnabled(id, true);
    case 'grant':
    case 'revoke':
      return api[write.type](id, write.grants);
    case 'link':
      return api.link(id, write.link);
    case 'unlink':
      return api.unlink(id, write.link.alias);
    case 'invite':
      return api.invite(id, write.invitation);
    case 'signOut':
    case 'removePassword':
      return api[write.type](id);
    case 'delete':
      return api.remove(id);
  }
}

function changeOf(repairs: readonly Repair[]): ProfileChange {
  const isField = ({ name }: Repair): boolean => OWN_FIELDS.some((field) => field === name);
  return {
    fields: Object.fromEntries(repairs.filter(isField).map(({ name, to }) => [name, to[0] ?? ''])),
    attributes: repairs.filter((each) => !isField(each)).map(({ name, to }) => [name, to]),
    ask: [],
  };
}

async function realmOf({ context }: Round, record: UserRecord): Promise<Realm> {
  const { opened } = await context.open(record, { ...record, isUrgent: true });
  if (opened.type === 'open' || opened.type === 'unmanaged') return opened.realm;
  throw new Error(opened.obstacle.message);
}

/** Keycloak's 409 does not say who is in the way. */
async function explain(round: Round, record: UserRecord, write: Write, error: unknown): Promise<Verdict> {
  if (error instanceof RefusedError && write.type === 'disable' && error.fields.length > 0) {
    const message = `${error.message}, so they may still sign in; it disables nobody whose profile breaks its rules, and took no value that idsync tried, so correct that field in Keycloak`;
    return failed({ reason: 'CannotLockOut', message });
  }
  if (!(error instanceof RefusedError) || error.status !== 409) return verdictOnError(error);
  const names = write.type === 'create' ? write.profile : write.type === 'update' ? write.change.fields : {};
  const clash = await clashOf((await realmOf(round, record)).api, names, record).catch(() => undefined);
  // The name was free a moment ago. The next try will find out who has it now.
  return clash ? failed(clash) : verdictOnError(write.type === 'create' ? new Error(error.message) : error);
}

/** Where people may sign in by email, one user's name cannot be another's email either. */
async function clashOf(api: RealmApi, names: Partial<Profile>, self: UserRecord): Promise<Fault | undefined> {
  const pairs = [
    ['email', 'email'],
    ['username', 'email'],
    ['email', 'username'],
  ] as const;
  for (const [ours, theirs] of pairs) {
    const value = names[ours];
    const other = value?.includes('@') ? await api.findAccount(theirs, value) : undefined;
    if (!value || other === undefined || other.id === self.life.id || other.username === self.username)
      continue;
    const relation = ours === theirs ? 'already belongs to' : `is already the ${theirs} of`;
    return {
      reason: 'EmailTaken',
      message: `${ours} ${quote(value)} ${relation} ${otherUser(self.owner, other.username)}`,
    };
  }
  return undefined;
}
