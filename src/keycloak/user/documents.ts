// The facts about an entry that Cosmos has: its records, who else wants them, and the way to their realms.
import { at, textAt } from '../../reconcile/json.ts';
import { documentId, nameInId } from '../../reconcile/names.ts';
import { environmentOf, isDeleting } from '../../reconcile/resource.ts';
import { blocked, type Verdict } from '../../reconcile/status.ts';
import { quote } from '../../reconcile/text.ts';
import { parseDuration } from '../../reconcile/time.ts';
import { parseResource } from '../../runtime/resources.ts';
import { findAll, type Document, type Draft, type Stores } from '../../runtime/store.ts';
import { ACTION, KEYCLOAK, SLICE, USER } from '../kinds.ts';
import { secretName, type UserRef } from '../names.ts';
import { newMemo } from '../realm/catalog.ts';
import { notListed, realmIn, type KeycloakOptions, type Open, type Opened } from '../realm/server.ts';
import { isAbout, readCeiling, sameUser, type Ceiling } from './plan/ceiling.ts';
import { ALREADY_DECLARED, isOwn, mayInherit } from './plan/claim.ts';
import { entryOf, type Entry } from './entry.ts';
import type { Known } from './facts.ts';
import { findRecords, readRecord, type StoredRecord, type UserRecord } from './record.ts';
import { CONNECTION_FAILED, ENVIRONMENT_CHANGED, QUEUED } from './plan/verdicts.ts';

export interface Documents {
  readonly entry: Entry;
  readonly records: readonly Pick<Known, 'record' | 'holder' | 'heir' | 'isLost' | 'askedFor'>[];
}

export interface Read extends Documents {
  readonly stored: readonly StoredRecord[];
  /** For an entry that is being deleted, the ids of the others that declare one of its users. */
  readonly waiting: readonly string[];
}

/** The way to a namespace's realms, for one run. */
export interface Reach {
  readonly options: KeycloakOptions;
  readonly namespace: string;
  keycloak(name: string): Promise<Draft | undefined>;
  /** A record's own connection secret serves when its Keycloak resource cannot, so that access can still end. */
  open(
    place: Pick<UserRef, 'keycloak' | 'realm'>,
    via: Pick<UserRecord, 'environment' | 'userId'> & { readonly connectionSecret?: string },
  ): Promise<{ opened: Opened; keepReplaced?: number }>;
}

export function newReach(
  options: KeycloakOptions,
  namespace: string,
  open: Open,
  read: (id: string) => Promise<Draft | undefined>,
): Reach {
  const once = newMemo();
  const keycloak: Reach['keycloak'] = (name) => once(name, () => read(documentId(KEYCLOAK.kind, name)));

  const reach: Reach['open'] = async (
    { keycloak: name, realm },
    { environment, connectionSecret, userId },
  ) => {
    const document = await keycloak(name);
    const isVisible = document !== undefined && environmentOf(document) === environment;
    if ((isVisible || connectionSecret) && at(document, 'spec', 'suspend') === true) {
      const message = `Keycloak ${name} is suspended: no change, not even a lock-out, is made until spec.suspend is removed`;
      const after = options.runtime.settings.maxBackoff;
      return {
        opened: { type: 'closed', obstacle: { phase: 'in-progress', reason: 'Suspended', message, after } },
      };
    }
    async function fallBack(obstacle: Verdict, secret = connectionSecret): Promise<Opened> {
      if (secret === undefined || connectionSecret === undefined) return { type: 'closed', obstacle };
      return open({ name, namespace, environment, connectionSecret: secret, realms: [] }, realm);
    }
    if (!isVisible) {
      const message = `spec.keycloak: there is no Keycloak ${name} in environment ${quote(environment)}`;
      return { opened: await fallBack(blocked(message)) };
    }
    const parsed = parseResource(KEYCLOAK, document);
    if (!parsed.ok)
      return { opened: await fallBack(blocked(`Keycloak ${name} is malformed: ${parsed.message}`)) };

    const { spec } = parsed.value;
    const rules = spec.realms.find((each) => each.name === realm);
    const opened = rules
      ? await open({ name, namespace, environment, ...spec }, realm)
      : await fallBack(notListed(name, realm), spec.connectionSecret);
    const keepReplaced = rules && parseDuration(rules.keepReplaced);
    if (connectionSecret === undefined || connectionSecret === spec.connectionSecret)
      return { opened, keepReplaced };
    if (opened.type === 'closed') {
      const isCutOff = opened.obstacle.reason === CONNECTION_FAILED;
      return { opened: isCutOff ? await fallBack(opened.obstacle) : opened, keepReplaced };
    }
    // A secret that leads to another server must not make idsync forget the accounts on the first.
    const first = await fallBack(notListed(name, realm));
    const isLeftBehind = await once(`left ${name} ${realm} ${userId}`, () =>
      leftBehind(first, opened, userId),
    );
    return { opened: isLeftBehind ? first : opened, keepReplaced };
  };
  return { options, namespace, keycloak, open: reach };
}

async function leftBehind(first: Opened, present: Opened, userId: string | undefined): Promise<boolean> {
  const [before, now] = [realmIn(first), realmIn(present)];
  if (before === undefined || userId === undefined || before.key === now?.key) return false;
  // A clone has the same accounts. If that cannot be found out, the one that is known stands.
  return (await now?.api.account(userId).catch(() => undefined)) === undefined;
}

export async function readDocuments(
  reach: Reach,
  id: string,
  document: Document | undefined,
  { thorough }: { thorough: boolean },
): Promise<Read> {
  const { namespace } = reach;
  const { stores } = reach.options.runtime;
  const entry = entryOf(id, document);
  const stored = await findRecords(stores.state, namespace, ['entry', '=', id]);
  // A brand-new action has no earlier entry whose records could be left.
  const isNew = entry.type === 'declared' && entry.verdict?.reason === QUEUED && !entry.account && !thorough;
  if (entry.action !== undefined && !isNew) {
    const all = await findRecords(stores.state, namespace, ['action', '=', entry.action]);
    stored.push(...all.filter((record) => record.entry !== id));
  }
  const unread = async (user: UserRef | undefined): Promise<StoredRecord | false | undefined> =>
    user && !stored.some((record) => sameUser(record, user))
      ? readRecord(stores.state, namespace, user)
      : false;
  const named = await unread(entry.type === 'declared' ? entry.spec : undefined);
  if (named) stored.push(named);

  const records: Documents['records'][number][] = [];
  const waiting: string[] = [];
  for (const { stored: _, ...record } of stored) {
    const holder = await holderState(stores, namespace, entry, record);
    const others =
      entry.type === 'deleting' && isOwn(entry, { record, holder })
        ? await namesakes(stores, namespace, record)
        : [];
    const rivals = others.filter((other) => other.id !== id);
    const heir = rivals.find((other) => isHeir(other, record));
    waiting.push(...rivals.map((other) => other.id));
    const asked = record.stage === 'retired' ? await askedByAction(stores, namespace, entry) : undefined;
    const askedFor = asked?.username !== undefined && isAbout(asked, record) ? asked : undefined;
    records.push({ record, holder, heir: heir && nameInId(heir.id), askedFor });
  }

  const isLeft =
    entry.type === 'deleting' ||
    (entry.type === 'declared' && entry.account && !sameUser(entry.account, entry.spec));
  if (isLeft && (await unread(entry.account)) === undefined) {
    const record = await lostRecord(reach, entry, textAt(document, 'status', 'secretName') !== undefined);
    if (record) records.push({ record, holder: 'live', isLost: true });
  }
  return { entry, records, stored, waiting };
}

/** What the entry's action says now, with the realm of its slice. A refused action has not passed that on. */
async function askedByAction(
  { services }: Stores,
  namespace: string,
  { action }: Entry,
): Promise<Ceiling | undefined> {
  if (action === undefined) return undefined;
  const document = await services.read(namespace, documentId(ACTION.kind, action));
  const slice = await services.read(
    namespace,
    documentId(SLICE.kind, textAt(document, 'spec', 'slice') ?? ''),
  );
  const { keycloak, realm } = readCeiling(slice?.spec);
  return { ...readCeiling(at(document, 'spec', 'params')), keycloak, realm };
}

async function holderState(
  { services }: Stores,
  namespace: string,
  entry: Entry,
  record: UserRecord,
): Promise<Known['holder']> {
  if (isOwn(entry, { record, holder: 'live' })) return 'live';
  const holder = record.entry === entry.id ? undefined : await services.read(namespace, record.entry);
  if (holder) return isDeleting(holder) ? 'leaving' : 'live';
  // An action that still exists decides for itself what becomes of its user, even with its entry gone.
  if (record.action === undefined || record.action === entry.action) return 'gone';
  return (await services.read(namespace, documentId(ACTION.kind, record.action))) ? 'live' : 'gone';
}

/** Every entry that may declare this user, in any environment. A malformed one counts unless it plainly does not. */
export async function namesakes({ services }: Stores, namespace: string, user: UserRef): Promise<Entry[]> {
  const documents = await findAll(services, {
    partition: namespace,
    where: [
      ['kind', '=', USER.kind],
      ['spec.username', 'equalsIgnoringCase', user.username],
    ],
  });
  return documents
    .map((document) => entryOf(document.id, document))
    .filter(
      ({ ceiling }) =>
        (ceiling.keycloak ?? user.keycloak) === user.keycloak && (ceiling.realm ?? user.realm) === user.realm,
    );
}

/** An entry that has tried to inherit and could not must not hold the deletion up. */
function isHeir(entry: Entry, record: UserRecord): boolean {
  if (entry.type !== 'declared' || !mayInherit(entry, record)) return false;
  const { phase = 'in-progress', reason } = entry.verdict ?? {};
  if (entry.action === undefined) return reason !== ENVIRONMENT_CHANGED;
  return phase === 'in-progress' || reason === ALREADY_DECLARED;
}

/** Stands in for the record of the account that the entry's status tells of. */
async function lostRecord(reach: Reach, entry: Entry, hadSecret: boolean): Promise<UserRecord | undefined> {
  const { account, environment } = entry;
  const connectionSecret =
    account && textAt(await reach.keycloak(account.keycloak), 'spec', 'connectionSecret');
  if (!account || environment === undefined || connectionSecret === undefined) return undefined;
  return {
    ...account,
    environment,
    connectionSecret,
    entry: entry.id,
    action: entry.action,
    stage: 'active',
    adopted: false,
    retain: false,
    password: hadSecret ? 'confirmed' : 'own',
    secret: hadSecret ? secretName({ namespace: reach.namespace, environment }, account) : undefined,
    requiredActions: [],
    attributes: [],
  };
}
