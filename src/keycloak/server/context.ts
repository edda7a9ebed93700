// From the Keycloak and the realm that an entry or a record names, to that realm on its server.
import { at, withValue } from '../../reconcile/json.ts';
import { documentId, nameInId } from '../../reconcile/names.ts';
import { environmentOf } from '../../reconcile/resource.ts';
import { blocked, RETRYING, type Verdict } from '../../reconcile/status.ts';
import { quote } from '../../reconcile/text.ts';
import { parseDuration } from '../../reconcile/time.ts';
import type { Key } from '../../reconcile/wakes.ts';
import type { Run } from '../../runtime/pass.ts';
import { parseResource, verdictOf } from '../../runtime/resources.ts';
import type { Document, Draft, Stores } from '../../runtime/store.ts';
import type { UserRecord } from '../account/record.ts';
import { KEYCLOAK } from '../kinds.ts';
import type { UserRef } from '../names.ts';
import { inProgress, isFor } from '../reasons.ts';
import { newMemo, type Cached } from './catalog.ts';
import {
  closed,
  moveFrom,
  newServers,
  notListed,
  realmIn,
  type KeycloakOptions,
  type Open,
  type Opened,
  type Realm,
  type Servers,
} from './servers.ts';

/** The way to a namespace's documents and realms, for one run or one request. */
export interface Context {
  readonly options: KeycloakOptions;
  readonly stores: Stores;
  readonly namespace: string;
  readonly openRealm: Open;
  /** Reads each document once. */
  read(this: void, id: string): Promise<Draft | undefined>;
  /** For whatever else is worth reading only once. */
  readonly once: Cached;
  keycloak(name: string): Promise<Draft | undefined>;
  open(place: Place, via: Via): Promise<Route>;
  /** For a write, which the plan has allowed. Throws if the realm cannot be reached. */
  realmOf(place: Place, via: Via): Promise<Realm>;
}

type Place = Pick<UserRef, 'keycloak' | 'realm'>;

/** The oldest that a realm's cached roles and groups may be. */
const CACHE_LIFE = 5000;

/** A key's run begins with its document. What was cached is never older than that, or than what woke it, so only a burst of changes shares it. */
export async function beginRun(
  options: KeycloakOptions,
  servers: Servers,
  { partition, name }: Key,
  run: Run<'services'>,
): Promise<{ document: Document | undefined; context: Context }> {
  const document = await run.store.read(partition, name);
  const now = options.runtime.clock.now();
  const changedAt = Math.min(now, Math.max(run.wokenAt, ((document?._ts ?? 0) + 1) * 1000));
  const open = servers({ notBefore: Math.max(now - CACHE_LIFE, changedAt), holdLease: run.holdLease });
  return { document, context: newContext(options, partition, open, (id) => run.store.read(partition, id)) };
}

/** For a request. It claims no realm, and shows what would be once a suspension ends. `proposed` need not be stored. */
export function requestContext(
  options: KeycloakOptions,
  namespace: string,
  proposed?: Draft,
): Context & { readonly suspended: ReadonlySet<string> } {
  const suspended = new Set<string>();
  const context = newContext(options, namespace, newServers(options)({ notBefore: 0 }), async (id) => {
    const document = id === proposed?.id ? proposed : await context.stores.services.read(namespace, id);
    if (document?.kind !== KEYCLOAK.kind || at(document, 'spec', 'suspend') !== true) return document;
    suspended.add(nameInId(id));
    return withValue(document, ['spec', 'suspend'], undefined);
  });
  return { ...context, suspended };
}

interface Via {
  readonly environment: string;
  /** A record's own connection secret serves when its Keycloak resource cannot, so that access can still end. */
  readonly server?: UserRecord['server'];
  /** It is for a lock-out, which a suspension does not hold back. */
  readonly isUrgent?: boolean;
}

interface Route {
  readonly opened: Opened;
  /** The realm's. Undefined if no Keycloak resource lists it. */
  readonly deleteAfter?: number;
  readonly suspension?: Verdict;
  /** Set if the record is of another server than the Keycloak resource now leads to. */
  readonly move?: Verdict;
}

export function newContext(
  options: KeycloakOptions,
  namespace: string,
  openRealm: Open,
  readAnew: Context['read'],
): Context {
  const { stores, settings } = options.runtime;
  const once = newMemo();
  const read: Context['read'] = (id) => once(id, () => readAnew(id));
  const keycloak: Context['keycloak'] = (name) => read(documentId(KEYCLOAK.kind, name));

  async function open(place: Place, via: Via): Promise<Route> {
    const document = await keycloak(place.keycloak);
    const isVisible = via.server !== undefined || environmentOf(document) === via.environment;
    const message = `Keycloak ${place.keycloak} is suspended: edits, repairs and deletions wait until spec.suspend is removed`;
    const isSuspended = isVisible && at(document, 'spec', 'suspend') === true;
    const suspension = isSuspended ? inProgress('Suspended', message, settings.maxBackoff) : undefined;
    if (suspension && !via.isUrgent) return { opened: closed(suspension), suspension };
    return { ...(await openThrough(context, document, place, via)), suspension };
  }
  async function realmOf(place: Place, via: Via): Promise<Realm> {
    const { opened } = await open(place, { ...via, isUrgent: true });
    if (opened.type === 'open' || opened.type === 'unmanaged') return opened.realm;
    throw new Error(opened.obstacle.message);
  }
  const context = { options, stores, namespace, openRealm, read, once, keycloak, open, realmOf };
  return context;
}

async function openThrough(
  { namespace, openRealm }: Context,
  document: Draft | undefined,
  { keycloak: name, realm }: Place,
  { environment, server }: Via,
): Promise<Route> {
  const parsed =
    document && environmentOf(document) === environment ? parseResource(KEYCLOAK, document) : undefined;
  const spec = parsed?.ok ? parsed.value.spec : undefined;
  const rules = spec?.realms.find((each) => each.name === realm);
  const deleteAfter = rules && parseDuration(rules.deleteAfter);
  const listed = spec && rules && (await openRealm({ name, namespace, environment, ...spec }, realm));
  if (server === undefined) {
    // Until a move is confirmed, nothing new is made on the other server either.
    const own = document && verdictOf(document);
    if (own && isFor(own, 'ServerChanged'))
      return { opened: closed({ ...own, after: 'backoff' }), deleteAfter };
    const where = document ? `environment ${quote(environment)}` : `namespace ${quote(namespace)}`;
    const why =
      parsed?.ok === false
        ? `Keycloak ${name} is malformed: ${parsed.message}`
        : `spec.keycloak: there is no Keycloak ${name} in ${where}`;
    return { opened: listed ?? closed(spec ? notListed(name, realm) : blocked(why)), deleteAfter };
  }

  const unlisted = (connectionSecret: string): Promise<Opened> =>
    openRealm({ name, namespace, environment, connectionSecret, realms: [] }, realm);
  const secret = spec?.connectionSecret ?? server.secret;
  const opened = listed ?? (await unlisted(secret));
  const isOwnSecret = secret === server.secret;
  if (opened.type === 'closed') {
    const isCutOff = !isOwnSecret && isFor(opened.obstacle, 'ConnectionFailed', RETRYING);
    const own = isCutOff ? await unlisted(server.secret) : opened;
    return { opened: own.type === 'closed' && isFor(opened.obstacle, RETRYING) ? opened : own, deleteAfter };
  }
  // Another server must not make idsync forget the accounts on the first. A record may not say which that was.
  const mayHaveMoved = !isOwnSecret && (server.url === undefined || moveFrom(server, opened, name, spec));
  const first = mayHaveMoved ? await unlisted(server.secret) : undefined;
  const there = first && realmIn(first);
  const recorded = { url: there?.connection.url, realmKey: there?.key, ...server };
  const move = moveFrom(recorded, opened, name, spec);
  if (move === undefined) return { opened, deleteAfter };
  const isReachable = first && there && (server.realmKey ?? there.key) === there.key;
  return { opened: isReachable ? first : closed(move), deleteAfter, move };
}
