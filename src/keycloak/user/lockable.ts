// Which accounts a lock is about. It may be a stranger's, whom only the realms know.
import pMap from 'p-map';
import type { Address } from '../../contract/address.ts';
import { isStorable } from '../../kind/find.ts';
import { Refusal } from '../../kind/refusal.ts';
import { messageOf } from '../../reconcile/errors.ts';
import { textAt } from '../../reconcile/json.ts';
import { documentId, nameInId } from '../../reconcile/names.ts';
import { firstFew, quote } from '../../reconcile/text.ts';
import { parseResource } from '../../runtime/resources.ts';
import { findAll, type Stores } from '../../runtime/store.ts';
import { isOwnAccount } from '../connection.ts';
import { KEYCLOAK, USER } from '../kinds.ts';
import type { KeycloakOptions } from '../realm/server.ts';
import { peopleNamed } from './people.ts';
import { sameUser } from './plan/ceiling.ts';
import { requestReach } from './reach.ts';
import type { UserRecord } from './record.ts';
import { findRecords, readRecord } from './records.ts';
import { strangerRecord } from './sighting.ts';

export interface Lockable {
  readonly namespace: string;
  /** A stranger's is not stored yet. */
  readonly record: UserRecord;
}

export interface Choice {
  readonly all?: boolean;
  readonly realm?: string;
}

export interface Lockables {
  readonly accounts: readonly Lockable[];
  /** The realms that could not be searched, each with the reason. */
  readonly unsearched: readonly string[];
}

/** `visible` is what the caller sees of the containers. */
export async function lockablesNamed(
  options: KeycloakOptions,
  visible: Stores,
  address: Pick<Address, 'partition' | 'name'>,
  { all, realm }: Choice,
): Promise<Lockables> {
  const { partition: namespace, name } = address;
  const people = await peopleNamed(visible, address);
  const declared = people.find(({ entry, record }) => record && entry?.id === documentId(USER.kind, name));
  // A document's name settles who is meant, unless it is somebody else's username.
  const isMisleading =
    declared?.record?.username !== name && people.some(({ record }) => record?.username === name);
  const own = all || realm || isMisleading ? undefined : declared;
  const recorded = (own ? [own] : people).flatMap(({ record }) => (record ? { namespace, record } : []));
  const search =
    own || !isStorable('-', namespace)
      ? { accounts: [], unsearched: [] }
      : await searchRealms(options, visible, address, realm);
  const found = [
    ...recorded,
    ...search.accounts.filter(({ record }) => !recorded.some((each) => sameUser(each.record, record))),
  ].filter(({ record }) => record.life.stage !== 'deleting' && record.realm === (realm ?? record.realm));
  // A retired account signs nobody in, so it makes no name ambiguous.
  const open = found.filter(({ record }) => record.life.stage !== 'retired');
  const accounts = all || open.length === 0 ? found : open;

  const { unsearched } = search;
  if (accounts.length > 1 && !all) {
    const each = accounts
      .map(({ record }) => `${quote(record.username)} in realm ${quote(record.realm)}`)
      .sort();
    throw new Refusal(
      409,
      `${quote(name)} could be ${firstFew(each, 20)}; give --all for all of them, or a username with --realm`,
    );
  }
  if (accounts.length > 0) return { accounts, unsearched };
  const entry = people[0]?.entry;
  if (entry && !realm)
    throw new Refusal(
      409,
      `idsync has no account of user ${nameInId(entry.id)}: ${textAt(entry, 'status', 'message') ?? 'it has yet to be made'}`,
    );
  const nobody = `no user, action, username or email is ${quote(name)} in ${realm ? `realm ${quote(realm)} of ` : ''}namespace ${quote(namespace)}`;
  throw new Refusal(unsearched.length > 0 ? 409 : 404, [nobody, ...unsearched].join('; '));
}

async function searchRealms(
  options: KeycloakOptions,
  visible: Stores,
  { partition: namespace, name }: Pick<Address, 'partition' | 'name'>,
  only: string | undefined,
): Promise<Lockables> {
  const { stores, openRealm } = requestReach(options, namespace);
  const documents = await findAll(visible.services, {
    partition: namespace,
    where: [['kind', '=', KEYCLOAK.kind]],
  });
  const realms = documents.flatMap((document) => {
    const parsed = parseResource(KEYCLOAK, document);
    if (!parsed.ok) return [];
    const manager = { ...parsed.value, ...parsed.value.spec };
    return manager.realms.flatMap((realm) =>
      realm.name === (only ?? realm.name) ? { manager, name: realm.name } : [],
    );
  });
  const result = { accounts: [] as Lockable[], unsearched: [] as string[] };

  async function search({ manager, name: realmName }: (typeof realms)[number]): Promise<void> {
    const opened = await openRealm(manager, realmName);
    if (opened.type === 'closed') throw new Error(opened.obstacle.message);
    if (opened.type !== 'open') return;
    const { api, connection } = opened.realm;
    const accounts = [
      ...(await api.findAccounts('username', name)),
      ...(name.includes('@') ? await api.findAccounts('email', name) : []),
    ];
    for (const account of new Map(accounts.map((each) => [each.id, each])).values()) {
      if (account.serviceAccount || isOwnAccount(connection, realmName, account)) continue;
      const stranger = strangerRecord(manager, opened.realm, account);
      const records = await findRecords(stores, namespace, ['userId', '=', account.id]);
      const record =
        records.find((each) => each.keycloak === manager.name) ??
        (await readRecord(stores, namespace, stranger)) ??
        stranger;
      if (record.environment === manager.environment) result.accounts.push({ namespace, record });
    }
  }
  await pMap(
    realms,
    (realm) =>
      search(realm).catch((error: unknown) =>
        result.unsearched.push(`realm ${quote(realm.name)} could not be searched: ${messageOf(error)}`),
      ),
    { concurrency: 10 },
  );
  return result;
}
