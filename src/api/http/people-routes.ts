// The routes that take a person by any of their names: to find them, to lock them out, and to let them in again.
import type { Context } from 'hono';
import type { z } from 'zod';
import { pathOf } from '../../contract/address.ts';
import type { LockProgress, People } from '../../contract/replies.ts';
import { subjectOf } from '../../keycloak/account/journal.ts';
import { userKind } from '../../keycloak/account/kind.ts';
import { progressOf, setLock } from '../../keycloak/commands/lock.ts';
import { peopleNamed, wasDocument, type Lockables, type Person } from '../../keycloak/commands/people.ts';
import { textAt } from '../../reconcile/json.ts';
import { nameInId } from '../../reconcile/names.ts';
import { ownerOf } from '../../reconcile/resource.ts';
import type { Backend } from '../backend.ts';
import { onRecord } from '../resources/history.ts';
import { lockProgressQuery, lockQuery, noQuery, originIn } from './requests.ts';
import { addressIn, pathsOf, route, type Route } from './route.ts';

const NAMED = pathsOf(userKind).named;

export function findRoute(): Route {
  return route(
    { method: 'get', path: `/find${NAMED}`, operation: 'find', query: noQuery },
    async (c, { runtime }) => {
      const address = addressIn(c, userKind);
      const items = (await peopleNamed(runtime.stores, address)).map(shown);
      return c.json({ items, wasDocument: await wasDocument(runtime, address) } satisfies People);
    },
  );
}

function shown({ entry, record }: Person): People['items'][number] {
  const name = entry && nameInId(entry.id);
  return {
    realm: record?.realm ?? textAt(entry, 'spec', 'realm'),
    username: record?.username ?? textAt(entry, 'spec', 'username'),
    stage: record?.life.stage,
    entry: name,
    action: ownerOf(entry)?.name,
    path: entry && pathOf({ kind: userKind, partition: entry.partitionKey, name: name ?? '' }),
  };
}

/** POST answers once the change has been seen on the server, or else with 202. GET then tells when it has. */
export function lockRoutes(): Route[] {
  return (['lock', 'unlock'] as const).flatMap((verb) => {
    const path = `/${verb}${NAMED}`;
    const find = (
      c: Context,
      { engine, runtime }: Backend,
      { all, realm }: z.infer<typeof lockProgressQuery>,
    ): Promise<Lockables> =>
      engine.lockables(runtime.stores, addressIn(c, userKind), { all: all === 'true', realm });
    return [
      route({ method: 'post', path, operation: verb, query: lockQuery }, async (c, backend, query) => {
        const origin = originIn(c, backend, query);
        const found = await find(c, backend, query);
        for (const account of found.accounts) {
          const { namespace: partition, record } = account;
          const { about, ...foundBy } = subjectOf(partition, record);
          await onRecord(backend, origin, (log) =>
            setLock(backend.runtime, account, verb, origin, () =>
              log({ partition, ...foundBy, ...about, what: [verb] }),
            ),
          );
        }
        const progress = withGaps(await backend.engine.carryOut(found.accounts, verb), found);
        return c.json(progress, progress.done ? 200 : 202);
      }),
      route(
        { method: 'get', path, operation: 'lockProgress', query: lockProgressQuery },
        async (c, backend, query) => {
          const found = await find(c, backend, query);
          return c.json(withGaps(await progressOf(backend.runtime, found.accounts, verb), found));
        },
      ),
    ];
  });
}

const withGaps = (progress: LockProgress, { unsearched }: Lockables): LockProgress =>
  unsearched.length > 0 ? { ...progress, unsearched: [...unsearched] } : progress;
