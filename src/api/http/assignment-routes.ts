// The routes that answer an assignment, and those that are short for creating and deleting one.
import { assignmentKind } from '../../keycloak/assignment/kind.ts';
import { profileKind } from '../../keycloak/profile/kind.ts';
import { answer, grant, revoke } from '../resources/assignments.ts';
import { grantQuery, originIn, reasonQuery, revokeQuery } from './requests.ts';
import { addressIn, pathsOf, route, type Route } from './route.ts';

export function assignmentRoutes(): Route[] {
  const about = { method: 'post', kind: assignmentKind } as const;
  const [assignment, profile] = [assignmentKind, profileKind].map((kind) => pathsOf(kind).named);
  return [
    ...(['approve', 'deny'] as const).map((verb) =>
      route(
        { ...about, path: `/${verb}${assignment}`, operation: verb, query: reasonQuery },
        async (c, backend, query) => {
          const options = { verb, by: originIn(c, backend, query), ifMatch: c.req.header('if-match') };
          return c.json(await answer(backend, addressIn(c, assignmentKind), options));
        },
      ),
    ),
    route(
      { ...about, path: `/grant${profile}`, operation: 'grant', query: grantQuery },
      async (c, backend, query) =>
        c.json(await grant(backend, addressIn(c, profileKind), query, originIn(c, backend, query)), 201),
    ),
    route(
      { ...about, path: `/revoke${profile}`, operation: 'revoke', query: revokeQuery },
      async (c, backend, query) =>
        c.json(
          await revoke(backend, addressIn(c, profileKind), query.username, originIn(c, backend, query)),
          202,
        ),
    ),
  ];
}
