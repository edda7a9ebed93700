// The steps that keep an account's password and its secret the same.
import { quote } from '../../../reconcile/text.ts';
import type { Facts, Known } from '../facts.ts';
import type { Credential, UserRecord } from '../record.ts';
import type { Target } from '../target.ts';
import { choosesPassword } from './invitation.ts';
import { note, type PasswordSource, type Step } from './steps.ts';
import { deleteCopies, deleteSecrets, move, placeFor } from './vaults.ts';
import type { Fault } from './verdicts.ts';

export function passwordWork(target: Target, { credential }: UserRecord): 'set' | 'remove' | undefined {
  const { password, revision } = credential;
  if (target.password === 'none') return password !== 'own' && password !== 'none' ? 'remove' : undefined;
  const rotate = target.passwordRevision !== undefined && target.passwordRevision !== revision;
  const lacksOne = password === 'none' && wantsPassword(target);
  return rotate || password === 'pending' || lacksOne ? 'set' : undefined;
}

/** Whether idsync gives a password to an account that has none. */
export function wantsPassword(target: Target): boolean {
  return target.password === undefined ? !choosesPassword(target) : target.password !== 'none';
}

export function storing(user: UserRecord, password: PasswordSource, credential: Partial<Credential>): Step {
  return { user, write: { type: 'storeSecret', password }, done: { credential }, confirmsSecret: true };
}

/** The secret moves first, so that no new password goes to a vault that the entry has left. */
export function credentialSteps(
  facts: Facts,
  known: Known,
  target: Target,
  mayHavePassword: boolean,
): Step[] {
  const { steps, moved } = move(facts, known);
  const { record: user } = moved;
  const work = mayHavePassword ? passwordWork(target, user) : undefined;
  const isSecretless = work ? work === 'remove' : ['own', 'none'].includes(user.credential.password);
  // Whoever had the old password may have a session.
  const isOpen = known.seen.type === 'found' && known.seen.account.enabled && !known.seen.directory;
  const owesSignOut =
    user.credential.owesSignOut || (work && (user.life.stage === 'live' || isOpen)) || undefined;
  const signOut: Step = {
    user,
    write: { type: 'signOut' },
    done: { credential: { owesSignOut: undefined } },
  };
  const password =
    work === 'remove'
      ? [removing(moved, owesSignOut)]
      : mayHavePassword && !isSecretless
        ? setting(facts, moved, target, owesSignOut)
        : [];
  return [
    ...steps,
    ...password,
    ...(owesSignOut ? [signOut] : []),
    ...(isSecretless ? deleteSecrets(user) : deleteCopies(user)),
  ];
}

function removing({ record: user, seen }: Known, owesSignOut: true | undefined): Step {
  return {
    user,
    intent: { credential: { password: 'pending', owesSignOut } },
    write: { type: seen.type === 'found' && seen.directory ? 'spoilPassword' : 'removePassword' },
    done: { credential: { password: 'none' } },
  };
}

/** The record says `pending` whenever the secret and the realm might disagree. */
function setting(facts: Facts, known: Known, target: Target, owesSignOut: true | undefined): Step[] {
  const { record: user, secret } = known;
  const { credential } = user;
  if (passwordWork(target, user) === undefined) {
    if (secret?.isNewest ?? credential.password === 'confirmed')
      return note(user, { credential: { password: 'confirmed' } });
    if (secret?.source) return [storing(user, secret.source, { password: 'confirmed' })];
  }

  const pending = { password: 'pending', secret: placeFor(facts, known), owesSignOut } as const;
  const intent = { credential: pending };
  const revision = target.passwordRevision ?? credential.revision;
  const confirmed = { password: 'confirmed', revision, wasRefused: undefined } as const;
  // A lasting password takes away the request for a new one, which a new user has yet to see.
  const temporary =
    target.password === 'temporary' ||
    (user.life.stage === 'creating' && target.requiredActions.includes('UPDATE_PASSWORD'));
  const set = { user, write: { type: 'setPassword', temporary } } as const;
  const before = { password: credential.password, owesSignOut: credential.owesSignOut, wasRefused: true };
  // After a refusal the realm is asked first, so that each further refusal costs the vault nothing.
  if (credential.wasRefused) {
    const undo = { user, done: { credential: { ...before, secret: credential.secret } } };
    return [{ ...set, intent, ifRefused: [undo] }, storing(user, 'new', confirmed)];
  }

  const hadNone = credential.password === 'own' || credential.password === 'none';
  const forgotten = { credential: { ...before, secret: undefined, version: undefined } };
  const undo: Step = hadNone
    ? { user, write: { type: 'deleteSecret' }, done: forgotten }
    : secret?.source
      ? storing(user, secret.source, before)
      : { user, done: { credential: { wasRefused: true } } };
  return [
    { user, intent, write: { type: 'storeSecret', password: 'new' } },
    { ...set, done: { credential: confirmed }, confirmsSecret: true, ifRefused: [undo] },
  ];
}

/** Whoever changed the secret may have changed the password too, and that may be in use. So neither is replaced. */
export function secretFaults({ record, hasChangedSecret }: Known): Fault[] {
  const message = `the secret of user ${quote(record.username)} was deleted, or has another password than idsync set; put it back, or change passwordRevision for a new password`;
  return hasChangedSecret ? [{ reason: 'SecretChanged', message }] : [];
}
