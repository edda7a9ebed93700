// Gives an account and its record a new username.
import type { Verdict } from '../../../reconcile/status.ts';
import { quote } from '../../../reconcile/text.ts';
import type { Declared } from '../entry.ts';
import type { Facts, Known, Reachable } from '../facts.ts';
import { describePlace } from './home.ts';
import { nameTaken } from './ownership.ts';
import { patched } from './patch.ts';
import type { Step } from './steps.ts';
import { failed, inProgress } from './verdicts.ts';

/** The server comes first. The record follows once the account has been seen with the name. */
export function renaming(
  { leftovers }: Facts,
  entry: Declared,
  wanted: Reachable,
  known: Known,
): { steps: Step[]; account: Known } | { refusal: Verdict } {
  const { record: user, seen } = known;
  const { info, namesake, namesakeRecord, target } = wanted;
  const { username, emailVerified = false } = target;
  if (leftovers.length > 0) {
    const message = `finishing the rename of user ${quote(user.username)}`;
    return { refusal: inProgress('WaitingForName', message, 1000) };
  }
  if (namesakeRecord) return { refusal: nameTaken(entry, { record: namesakeRecord }) };
  const found = seen.type === 'found' && seen.account.username !== username ? seen : undefined;
  const why = [
    found &&
      !info.editsUsernames &&
      !info.emailAsUsername &&
      `realm ${quote(info.name)} has "Edit username" (editUsernameAllowed) off`,
    found?.directory &&
      `they live in ${describePlace(found.directory)}; rename them there, and idsync follows`,
    (namesake ?? wanted.rival) && 'another user has that name',
    username.startsWith('service-account-') && "Keycloak gives such names to clients' service accounts",
  ].find(Boolean);
  if (why) {
    const message = `user ${quote(user.username)} cannot be renamed ${quote(username)}: ${why}`;
    return { refusal: failed({ reason: 'CannotRename', message }) };
  }

  const fields = info.emailAsUsername ? { username, email: username, emailVerified } : { username };
  const record = patched(user, { username, underWay: { renameTo: undefined } });
  const where = entry.ceiling.renamedFrom === user.username ? '' : ' in Keycloak';
  const update: Step = { user, write: { type: 'update', change: { fields, attributes: [], ask: [] } } };
  return {
    steps: [
      ...(found ? [update] : []),
      // The mark loses to whoever has changed the record meanwhile, and keeps `movedFrom` off it from then on.
      { user, intent: { underWay: { renameTo: username } }, waits: true },
      {
        user: record,
        record,
        note: { reason: 'Renamed', message: `renamed${where} from ${quote(user.username)}` },
      },
    ],
    account: {
      ...known,
      record,
      seen: found ? { ...found, account: { ...found.account, ...fields } } : seen,
    },
  };
}
