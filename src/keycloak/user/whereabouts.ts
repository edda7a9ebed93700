// Whether what Keycloak shows of a directory's accounts can be believed. While a directory is down, Keycloak shows
// its users as disabled and finds none by name. And it goes on showing from its cache a user who has left.
import { RETRYING, type Verdict } from '../../reconcile/status.ts';
import { quote } from '../../reconcile/text.ts';
import type { Account, Directory } from '../ports.ts';
import type { Realm } from '../realm/server.ts';
import { failed, inProgress } from './plan/verdicts.ts';

export interface Whereabouts {
  /** Undefined for a local account. */
  readonly directory?: Directory;
  /** Why the account could not be read in full, or what was read may not be so. */
  readonly unread?: Verdict;
  /** The directory cannot be asked, so Keycloak shows the account as disabled, and stores no change to it. */
  readonly isSilent?: boolean;
  /** The directory no longer has the account. */
  readonly hasLeft?: boolean;
}

export async function whereabouts(realm: Realm, { id, username, link }: Account): Promise<Whereabouts> {
  if (link === undefined) return {};
  const { api, catalog } = realm;
  const directory = (await catalog.directories()).find((each) => each.id === link.directory);
  if (directory === undefined)
    throw new Error(
      `user ${quote(username)} is from a directory that realm ${quote(realm.name)} does not list`,
    );
  if (directory.isOn && (directory.editMode === undefined || (await api.isInDirectory(id))))
    return { directory };
  const unread = await silenceOf(realm, [directory]);
  // The directory may have come back in between.
  if (unread || (await api.isInDirectory(id))) return { directory, unread, isSilent: unread !== undefined };
  const message = `user ${quote(username)} has left directory ${quote(directory.name)}`;
  return { directory, hasLeft: true, unread: failed({ reason: 'AccountGone', message }) };
}

/** Why one of these directories cannot be asked, if that is so. */
export async function silenceOf(
  realm: Realm,
  directories: readonly Directory[],
): Promise<Verdict | undefined> {
  for (const directory of directories) {
    const which = `directory ${quote(directory.name)} of realm ${quote(realm.name)}`;
    const message = `${which} is switched off, so its users cannot be changed`;
    if (!directory.isOn) return failed({ reason: 'DirectoryOff', message });
    if (directory.editMode !== undefined && !(await realm.api.answers(directory)))
      return inProgress(RETRYING, `${which} does not answer`, 'backoff');
  }
  return undefined;
}
