import type { Context } from 'hono';
import { refusal } from '../refusal.ts';
import { forbidden, notFound } from './errors.ts';
import type { KeycloakTokens } from './grants.ts';
import { clientNamed, effectiveRoles, roleNames, type Realm, type Role } from './realm.ts';
import type { Store } from './store.ts';

/** The realm that a request is about, and a check that the caller has one of these management roles there. */
export interface AdminEnv {
  Variables: { realm: Realm; need: (...roles: string[]) => void };
}

export type AdminContext = Context<AdminEnv>;

/** Finds the caller, and what it may do in the realm named. `master`'s administrators may do anything. */
export function permissions(
  store: Store,
  tokens: KeycloakTokens,
  authorization: string | undefined,
  target?: string,
): AdminEnv['Variables']['need'] {
  const claims = tokens.check(authorization);
  const session = typeof claims === 'string' || claims.typ !== 'Bearer' ? undefined : claims;
  const home = session && store.realm(decodeURIComponent(session.iss.split('/').at(-1) ?? ''));
  const caller = home && store.user(home, session.sid);
  if (!home || !caller?.enabled) throw refusal(401, { error: 'HTTP 401 Unauthorized' });
  if (target && !store.realm(target)) notFound('Realm not found.');

  const { realmRoles, clientRoles } = roleNames(home, effectiveRoles(home, caller));
  if (home.name === 'master' && realmRoles.includes('admin')) return () => {};
  const held = (home.name === target && clientRoles['realm-management']) || forbidden();
  return (...roles) => {
    if (!roles.some((role) => held.includes(role))) forbidden();
  };
}

/** Nobody hands out a management role that they lack. */
export function checkMayGrant({ var: { realm, need } }: AdminContext, role: Role): void {
  if (role.containerId === clientNamed(realm, 'realm-management')?.id) need(role.name);
}
