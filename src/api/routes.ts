import type { Context } from 'hono';
import type { Page } from '../runtime/store.ts';
import type { Backend } from './backend.ts';
import { doctor } from './doctor.ts';
import { readRoutes, writeRoutes } from './document-routes.ts';
import { find, findPage } from './find.ts';
import { ACTIONS, KEYCLOAKS, KINDS, type ApiKind } from './kinds.ts';
import { openApi } from './openapi.ts';
import { overview } from './overview.ts';
import { plan } from './plan.ts';
import { bodyOf, noQuery, statusQuery, syncProgressQuery, syncQuery } from './requests.ts';
import { retiredRoutes } from './retired.ts';
import { addressIn, pathsOf, route, type Route } from './route.ts';
import { statusPage } from './status-page.ts';
import { requestSync } from './sync.ts';
import { isSynced } from './synced.ts';

/** The HTTP functions. Each has a key of its own. */
export const FUNCTIONS = ['actions', 'read', 'manage'] as const;
export type FunctionName = (typeof FUNCTIONS)[number];

/** Every route of one function. Its key opens these and nothing else. */
export function routesOf(name: FunctionName): Route[] {
  switch (name) {
    case 'actions':
      return [...readRoutes(ACTIONS), ...writeRoutes(ACTIONS, { mayForce: false })];
    case 'read':
      return under('/read', [
        ...KINDS.flatMap(readRoutes),
        ...retiredRoutes({ mayPurge: false }),
        ...pageRoutes(),
      ]);
    case 'manage':
      return under('/manage', [
        ...KINDS.flatMap((kind) => [...readRoutes(kind), ...writeRoutes(kind, { mayForce: true })]),
        ...under('/sync', KINDS.flatMap(syncRoutes)),
        ...retiredRoutes({ mayPurge: true }),
        ...inspectionRoutes(),
        ...pageRoutes(),
      ]);
  }
}

function under(prefix: string, routes: readonly Route[]): Route[] {
  return routes.map((each) => ({ ...each, path: prefix + each.path }));
}

function pageRoutes(): Route[] {
  return [
    route(
      { method: 'get', path: '/status', operation: 'status', query: statusQuery },
      async (_, backend, { name }) => statusPage(await overview(backend, name), backend.runtime.clock.now()),
    ),
    route({ method: 'get', path: '/openapi.json', operation: 'openapi', query: noQuery }, (c) =>
      c.json(openApi(FUNCTIONS.flatMap(routesOf))),
    ),
  ];
}

/** These change nothing, but they sign in to Keycloak, which the read key must not be able to cause. */
function inspectionRoutes(): Route[] {
  const path = `/plan${pathsOf(KEYCLOAKS).named}`;
  return [
    route({ method: 'post', path, operation: 'plan', kind: KEYCLOAKS, query: noQuery }, async (c, backend) =>
      c.json(await plan(backend, addressIn(c, KEYCLOAKS), await bodyOf(c))),
    ),
    route({ method: 'get', path: '/doctor', operation: 'doctor', query: noQuery }, async (c, backend) =>
      c.json({ checks: await doctor(backend) }),
    ),
  ];
}

/** On one document, or on every one of the kind, a page at a time. */
function syncRoutes(kind: ApiKind): Route[] {
  const everyOne = `/${kind.plural}`;
  return [everyOne, ...pathsOf(kind).all].flatMap((path) => {
    async function targets(c: Context, { runtime }: Backend, paging: { limit: number }): Promise<Page> {
      if (path === everyOne) return findPage(runtime.stores, { kind, ...paging });
      return { documents: [await find(runtime.stores, addressIn(c, kind))] };
    }
    return [
      route(
        { method: 'post', path, operation: 'sync', kind, query: syncQuery },
        async (c, backend, query) => {
          const since = backend.runtime.clock.now();
          const { documents, continuation } = await targets(c, backend, query);
          await requestSync(backend.runtime, kind, documents, { checkUsers: path !== everyOne });
          return c.json({ since, continuation }, 202);
        },
      ),
      route(
        { method: 'get', path, operation: 'syncProgress', kind, query: syncProgressQuery },
        async (c, backend, query) => {
          const { documents, continuation } = await targets(c, backend, query);
          return c.json({ done: await isSynced(backend, kind, documents, query.since), continuation });
        },
      ),
    ];
  });
}
