// The routes that read a realm. They change nothing, but they can load a Keycloak, which the read key must not.
import { diffRequest } from '../../contract/batches.ts';
import type { Resource } from '../../reconcile/resource.ts';
import { KEYCLOAK, type KeycloakSpec } from '../../keycloak/kinds.ts';
import { ConnectionError, RefusedError } from '../../keycloak/ports.ts';
import { keycloakKind } from '../../keycloak/realm/kind.ts';
import { accepted, Refusal } from '../../kind/refusal.ts';
import { parseResource } from '../../runtime/resources.ts';
import type { Draft } from '../../runtime/store.ts';
import { diff } from '../resources/diff.ts';
import { put } from '../resources/put.ts';
import { batchOf, bodyOf } from './bodies.ts';
import { importQuery, noQuery, originIn } from './requests.ts';
import { addressIn, partitionIn, pathsOf, route, type Route } from './route.ts';

export function realmRoutes(): Route[] {
  const kind = keycloakKind;
  const { named } = pathsOf(kind);
  return [
    // For the stored Keycloak or, given a document, for the one that applying it would store.
    route(
      { method: 'post', path: `/plan${named}`, operation: 'plan', kind, query: noQuery },
      async (c, backend) => {
        const [address, proposed] = [addressIn(c, kind), await bodyOf(c)];
        const document =
          proposed === undefined
            ? await kind.find(backend.runtime.stores, address)
            : (await put(backend, address, proposed, { dryRun: true, origin: originIn(c, backend, {}) }))
                .document;
        return c.json(await backend.engine.plan(resourceIn(document), document).catch(asLasting));
      },
    ),
    route(
      { method: 'post', path: '/diff/:namespace', operation: 'diff', query: noQuery },
      async (c, backend) =>
        c.json(await diff(backend, partitionIn(c) ?? '', await batchOf(c, diffRequest)).catch(asLasting)),
    ),
    route(
      { method: 'get', path: `/import${named}`, operation: 'import', kind, query: importQuery },
      async (c, backend, { realm, continuation }) => {
        const resource = resourceIn(await kind.find(backend.runtime.stores, addressIn(c, kind)));
        return c.json(await backend.engine.import(resource, realm, continuation).catch(asLasting));
      },
    ),
  ];
}

function resourceIn(document: Draft): Resource<KeycloakSpec> {
  return accepted(parseResource(KEYCLOAK, document), 409);
}

/** Trying again would not help, so it must not read as an outage. */
function asLasting(error: unknown): never {
  throw error instanceof ConnectionError || error instanceof RefusedError
    ? new Refusal(409, error.message)
    : error;
}
