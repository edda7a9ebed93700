// The routes that only Keycloak has: a plan, and the accounts that a changed username or realm has replaced.
import type { Retired } from '../../contract/replies.ts';
import { KEYCLOAK } from '../../keycloak/kinds.ts';
import { ConnectionError, RefusedError } from '../../keycloak/ports.ts';
import { keycloakKind } from '../../keycloak/realm/kind.ts';
import { preview } from '../../keycloak/realm/preview.ts';
import { condemn, parseRecord, recordId, RETIRED, type StoredRecord } from '../../keycloak/user/record.ts';
import { isStorable } from '../../kind/find.ts';
import { accepted, Refusal } from '../../kind/refusal.ts';
import { nameInId } from '../../reconcile/names.ts';
import { timestamp } from '../../reconcile/time.ts';
import type { Runtime } from '../../runtime/pass.ts';
import { parseResource } from '../../runtime/resources.ts';
import { untilWritten } from '../resources/preconditions.ts';
import { put } from '../resources/put.ts';
import { bodyOf, noQuery, retiredQuery } from './requests.ts';
import { addressIn, partitionIn, pathsOf, route, type Route } from './route.ts';

/** For the stored Keycloak or, given a document, for the one that applying it would store. */
export function planRoute(): Route {
  const kind = keycloakKind;
  const path = `/plan${pathsOf(kind).named}`;
  return route({ method: 'post', path, operation: 'plan', kind, query: noQuery }, async (c, backend) => {
    const [address, proposed] = [addressIn(c, kind), await bodyOf(c)];
    const document =
      proposed === undefined
        ? await kind.find(backend.runtime.stores, address)
        : (await put(backend, address, proposed, { dryRun: true })).document;
    try {
      return c.json(
        await preview(backend.keycloak, accepted(parseResource(KEYCLOAK, document), 409), document),
      );
    } catch (error) {
      // Trying again would not help, so it must not read as an outage.
      if (error instanceof ConnectionError || error instanceof RefusedError)
        throw new Refusal(409, error.message);
      throw error;
    }
  });
}

const ONE = '/retired/:namespace/:id';

export function retiredRoutes({ mayPurge }: { mayPurge: boolean }): Route[] {
  const lists = ['/retired', '/retired/:namespace'].map((path) =>
    route(
      { method: 'get', path, operation: 'listRetired', query: retiredQuery },
      async (c, { runtime }, query) => {
        const partition = partitionIn(c);
        if (partition !== undefined && !isStorable('id', partition)) return c.json({ items: [] });
        const page = await runtime.stores.state.query({
          partition,
          where: [RETIRED, ['type', '=', 'user']],
          ...query,
        });
        return c.json({ items: page.documents.map(parseRecord).map(shown), continuation: page.continuation });
      },
    ),
  );
  const get = route(
    { method: 'get', path: ONE, operation: 'getRetired', query: noQuery },
    async (c, { runtime }) => c.json(shown(await find(runtime, partitionIn(c), c.req.param('id')))),
  );
  const purge = route(
    { method: 'delete', path: ONE, operation: 'purge', query: noQuery },
    async (c, { runtime }) => {
      const namespace = partitionIn(c) ?? '';
      // The etag makes this lose to a run that is bringing the account back.
      const marked = await untilWritten(async () => {
        const record = await find(runtime, namespace, c.req.param('id'));
        // By now its record may stand for an account that is in use under another name.
        if (isReleased(record))
          throw new Refusal(
            409,
            'the account is retained and idsync is letting go of it; delete it in Keycloak',
          );
        return condemn(runtime, record, { retain: false });
      });
      return c.json(shown(marked), 202);
    },
  );
  return [...lists, get, ...(mayPurge ? [purge] : [])];
}

async function find({ stores }: Runtime, namespace = '', id = ''): Promise<StoredRecord> {
  const stored = isStorable(recordId(id), namespace)
    ? await stores.state.read(namespace, recordId(id))
    : undefined;
  const record = stored && parseRecord(stored);
  if (record?.retiredAt === undefined) throw new Refusal(404, 'there is no such retired user');
  return record;
}

function isReleased({ stage, retain }: StoredRecord): boolean {
  return stage === 'deleting' && retain;
}

function shown(record: StoredRecord): Retired {
  const { stored, environment, keycloak, realm, username, action, retiredAt = 0, keptUntil = 0 } = record;
  return {
    namespace: stored.partitionKey,
    environment,
    keycloak,
    realm,
    username,
    entry: nameInId(record.entry),
    action,
    retiredAt: timestamp(retiredAt),
    keptUntil: timestamp(keptUntil),
    retained: record.retain,
    deleting: record.stage === 'deleting' && !isReleased(record),
    absent: record.absent === true,
    path: `retired/${encodeURIComponent(stored.partitionKey)}/${nameInId(stored.id)}`,
  };
}
