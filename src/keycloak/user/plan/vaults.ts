// The steps that move a secret after a rename, or to the vault that its entry names. The record always says where the
// password is, and where a copy may be. The copy is made first and the old one goes last, so a crash loses none and leaves none.
import { sameJson, union } from '../../../reconcile/json.ts';
import { RETRYING } from '../../../reconcile/status.ts';
import { quote } from '../../../reconcile/text.ts';
import type { Facts, Known } from '../facts.ts';
import type { Credential, SecretPlace, UserRecord } from '../record.ts';
import { patched } from './patch.ts';
import { note, type Plan, type Step } from './steps.ts';
import { inProgress } from './verdicts.ts';

/** Where the account's secret belongs. */
export function placeFor(
  { secretName, keeping }: Pick<Facts, 'secretName' | 'keeping'>,
  { record }: Pick<Known, 'record'>,
): SecretPlace {
  return { name: secretName(record), vault: (keeping ?? record.credential.secret)?.vault };
}

/** What a record says once its password is, or is to be, at `secret`. `others` may have a copy too. */
export function keptAt(
  credential: Credential,
  secret: SecretPlace,
  ...others: SecretPlace[]
): Partial<Credential> {
  const copies = union(placesOf(credential), others).filter((each) => !sameJson(each, secret));
  return { secret, copies: copies.length > 0 ? copies : undefined };
}

export function placesOf({ secret, copies = [] }: Credential): SecretPlace[] {
  return secret ? [...copies, secret] : copies;
}

export function mustMove(
  facts: Pick<Facts, 'secretName' | 'keeping'>,
  known: Pick<Known, 'record'>,
): boolean {
  const { secret } = known.record.credential;
  return secret !== undefined && !sameJson(secret, placeFor(facts, known));
}

/** The steps, and the account as it then is. */
export function move(facts: Facts, known: Known): { steps: Step[]; moved: Known } {
  const { record: user, secret } = known;
  const { credential } = user;
  if (credential.secret === undefined || !mustMove(facts, known)) return { steps: [], moved: known };
  const place = placeFor(facts, known);
  const kept = keptAt(credential, place);
  if (secret?.source === undefined) {
    // Somebody has taken the secret away. That is no reason to replace a password that may be in use.
    const isLost = credential.password === 'confirmed';
    const intent = {
      credential: { ...kept, version: undefined, ...(isLost && { password: 'own' as const }) },
    };
    return { steps: [{ user, intent }], moved: { ...known, record: patched(user, intent) } };
  }
  const copy: Step = {
    user,
    intent: { credential: keptAt(credential, credential.secret, place) },
    write: { type: 'storeSecret', password: secret.source, place },
    done: { credential: kept },
    confirmsSecret: true,
  };
  const record = patched(user, { credential: kept });
  return { steps: [copy], moved: { ...known, record, secret: { ...secret, isNewest: true } } };
}

/** Each has an intent, so that the record is stored, and names the new place, before the old one loses its copy. */
export function deleteCopies(user: UserRecord): Step[] {
  const { copies = [] } = user.credential;
  return copies.map((place, index) => ({
    user,
    intent: {},
    write: { type: 'deleteSecret', place },
    done: { credential: { copies: index + 1 < copies.length ? copies.slice(index + 1) : undefined } },
  }));
}

export function deleteSecrets(user: UserRecord): Step[] {
  const done = { credential: { secret: undefined, version: undefined } };
  const own: Step[] = user.credential.secret ? [{ user, write: { type: 'deleteSecret' }, done }] : [];
  return [...deleteCopies(user), ...own];
}

/** The record of an earlier name holds that name, and so its secret's, until the secret has moved. */
export function dropLeftovers(leftovers: readonly UserRecord[]): Step[] {
  return leftovers.map((user) => ({ user, done: 'drop' }));
}

/** For an account that is not being brought in line. Else a slip in an action would leave a password with the old vault's readers. */
export function tidying(facts: Facts, known: Known): Plan {
  const { record, seen, secret } = known;
  const { leftovers } = facts;
  if (
    mustMove(facts, known) &&
    (secret === undefined || seen.type === 'unknown' || seen.type === 'noRealm')
  ) {
    const message = `the secret of user ${quote(record.username)} has yet to be moved`;
    const verdict = inProgress(RETRYING, message, 'backoff');
    return { steps: [], verdict: leftovers.length > 0 ? verdict : undefined };
  }
  const { steps, moved } = move(facts, known);
  const unmarked = note(record, { underWay: { renameTo: undefined } });
  return {
    steps: [...steps, ...deleteCopies(moved.record), ...dropLeftovers(leftovers), ...unmarked],
    verdict: undefined,
  };
}
