// The steps that make an account.
import type { Grant } from '../../ports.ts';
import type { Facts, Known, Reachable } from '../facts.ts';
import type { Target } from '../target.ts';
import { storing, wantsPassword } from './credentials.ts';
import { holdOf } from './hold.ts';
import { canLock, homeIn, traitsOf } from './home.ts';
import { newRecord, patched, type Patch } from './patch.ts';
import { recordAfter, type Step } from './steps.ts';
import { keptAt, placeFor } from './vaults.ts';

/**
 * The account is made disabled, and its secret is stored only once the server has taken the password. In a directory
 * it is made without one, since Keycloak cannot undo there a creation that fails half way.
 */
export function creation(
  facts: Facts,
  wanted: Reachable,
  known: Known,
  target: Target,
  memory: Patch,
): { steps: Step[]; account: Known } {
  const { now } = facts;
  const { credential, underWay, owner, lock } = known.record;
  const { directory, isUnsure } = wanted.nursery ?? {};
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
    enabled: !canLock(directory),
  };
  const groups: Grant[] | undefined =
    directory?.wouldHide && target.grants.filter(({ type }) => type === 'group');
  // Somebody who was deleted by hand gets their password back, since whoever holds it still depends on it.
  const { passwordRevision: revision = credential.revision } = target;
  const keepsPassword = revision === credential.revision && target.password !== 'temporary';
  const password =
    !wantsPassword(target) || directory ? undefined : (keepsPassword && known.secret?.source) || 'new';

  const undo = holdOf({ ...facts, known });
  const user = patched(newRecord(known.record, { stage: 'creating' }), memory, {
    // An attempt that gets nowhere ties the entry to no server.
    server: { secret: known.record.server.secret },
    owner,
    lock,
    home: directory || !isUnsure ? homeIn(directory, { made: true, attempt: traitsOf(profile) }) : undefined,
    lockOut: undo && { progress: 'done', undo },
    credential: {
      ...credential,
      password: password || credential.password === 'pending' ? 'pending' : 'none',
      // A password that is to be kept stays where it is, and moves once the account is back.
      ...(password === 'new' && keptAt(credential, placeFor(facts, known))),
      version: typeof password === 'object' ? password.version : undefined,
      wasRefused: undefined,
      owesSignOut: undefined,
    },
    given: { requiredActions: [...requiredActions] },
    // A directory's entry is told from a stranger's by little more than its time.
    underWay: { doubtUntil: underWay.doubtUntil, creationAt: directory ? now : (underWay.creationAt ?? now) },
  });
  // An earlier attempt that may still land must stay on record, and so must a secret and a lock.
  const leavesNothing = underWay.doubtUntil === undefined && !credential.secret && !lock;
  const doubtUntil = (underWay.doubtUntil ?? 0) > now ? underWay.doubtUntil : undefined;
  const { secret, copies } = credential;
  const create: Step = {
    user,
    record: user,
    write: { type: 'create', profile, password, temporary: target.password === 'temporary', groups },
    done: {
      server: known.record.server,
      credential: { password: password ? 'pending' : 'none', revision, version: undefined },
      underWay: { creationAt: undefined },
    },
    ifRefused: [
      {
        user,
        done: leavesNothing
          ? 'drop'
          : { credential: { secret, copies, version: undefined }, underWay: { doubtUntil } },
      },
    ],
  };
  const steps = password ? [create, storing(user, password, { password: 'confirmed' })] : [create];
  const account = { ...profile, id: '', createdAt: now, serviceAccount: false, lockedOut: false };
  const seen = {
    type: 'found',
    account,
    directory,
    server: known.record.server,
    held: groups ?? [],
    defaults: [],
    links: [],
  } as const;
  const kept = typeof password === 'object' ? { source: password, isNewest: true } : undefined;
  return { steps, account: { ...known, record: recordAfter(user, steps), seen, secret: kept } };
}
