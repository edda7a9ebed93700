// The routes for what is kept, disabled, now that no document has it: people's accounts and workloads' clients.
import type { Context } from 'hono';
import { readRetired, RETIRED_OR_CLIENT, type Retiree } from '../../keycloak/commands/retired.ts';
import { isStorable } from '../../kind/find.ts';
import { Refusal } from '../../kind/refusal.ts';
import type { Backend } from '../backend.ts';
import { onRecord } from '../resources/history.ts';
import { noQuery, originIn, reasonQuery, retiredQuery } from './requests.ts';
import { partitionIn, route, type Route } from './route.ts';

const ONE = '/retired/:namespace/:id';

export function retiredRoutes({ mayPurge }: { mayPurge: boolean }): Route[] {
  const lists = ['/retired', '/retired/:namespace'].map((path) =>
    route(
      { method: 'get', path, operation: 'listRetired', query: retiredQuery },
      async (c, { runtime, engine }, query) => {
        const partition = partitionIn(c);
        if (partition !== undefined && !isStorable('id', partition)) return c.json({ items: [] });
        const { documents, continuation } = await runtime.stores.state.query({
          partition,
          where: [RETIRED_OR_CLIENT],
          ...query,
        });
        return c.json({ items: (await engine.retired(documents)).map(({ shown }) => shown), continuation });
      },
    ),
  );
  const get = route(
    { method: 'get', path: ONE, operation: 'getRetired', query: noQuery },
    async (c, backend) => c.json((await find(c, backend)).shown),
  );
  const purge = route(
    { method: 'delete', path: ONE, operation: 'purge', query: reasonQuery },
    async (c, backend, query) => {
      const origin = originIn(c, backend, query);
      // The etag makes this lose to a run that is bringing the account back.
      const shown = await onRecord(backend, origin, async (log) => {
        const retiree = await find(c, backend);
        const { about, ...foundBy } = retiree.subject;
        if (!retiree.shown.deleting)
          await log({ partition: retiree.shown.namespace, ...foundBy, ...about, what: ['purge'] });
        await retiree.purge(origin);
        return retiree.shown;
      });
      return c.json({ ...shown, deleting: true }, 202);
    },
  );
  return [...lists, get, ...(mayPurge ? [purge] : [])];
}

async function find(c: Context, { runtime, engine }: Backend): Promise<Retiree> {
  const [retiree] = await engine.retired(
    await readRetired(runtime.stores, partitionIn(c) ?? '', c.req.param('id') ?? ''),
  );
  if (retiree === undefined) throw new Refusal(404, 'there is no such retired user');
  return retiree;
}
