// Every choice of who may do what is made here, from the caller's grants alone. Pure.
import type { Caller, Grant } from '../contract/caller.ts';
import { ACTIONS, USERS, type KindNames } from '../contract/kinds.ts';
import type { Clause, Container, Path } from '../runtime/store.ts';

interface Rule {
  /** A broker counts only where the route is about actions, or about no kind at all. */
  readonly roles: readonly Grant['role'][];
  readonly changes?: true;
  /** It looks up no stored document, so with no grant there is nothing to hide behind a 404. */
  readonly isOutright?: true;
}

const READ: Rule = { roles: ['broker', 'reader', 'admin'] };
const READ_ACCOUNTS: Rule = { roles: ['reader', 'admin'] };
const CHANGE: Rule = { roles: ['broker', 'admin'], changes: true };
const CHANGE_ACCOUNTS: Rule = { roles: ['admin'], changes: true };
const DECLARE: Rule = { ...CHANGE, isOutright: true };
/** To a broker it could only say that all is well, without having looked. */
const OVERVIEW: Rule = { ...READ_ACCOUNTS, isOutright: true };

/** A route has one of these operations, so none can be added without its rule. */
const RULES = {
  whoami: READ,
  kinds: READ,
  openapi: READ,
  list: READ,
  get: READ,
  history: READ,
  listHistory: READ,
  syncProgress: READ,
  status: READ,
  put: DECLARE,
  review: DECLARE,
  diff: DECLARE,
  delete: CHANGE,
  sync: CHANGE,
  find: READ,
  listRetired: READ,
  getRetired: READ,
  purge: CHANGE,
  lockProgress: READ_ACCOUNTS,
  lock: CHANGE_ACCOUNTS,
  unlock: CHANGE_ACCOUNTS,
  // These two change nothing, but they load a Keycloak, and tell of people whom no document declares.
  plan: CHANGE_ACCOUNTS,
  import: CHANGE_ACCOUNTS,
  health: OVERVIEW,
  frontPage: OVERVIEW,
  doctor: { roles: [], isOutright: true },
} satisfies Record<string, Rule>;

export type Operation = keyof typeof RULES;

export interface Attempt {
  readonly operation: Operation;
  readonly kind?: Pick<KindNames, 'kind' | 'container'>;
  /** If the path names one. */
  readonly namespace?: string;
}

/** The part of the stores that one request reaches. */
export interface Scope {
  readonly type: 'within';
  readonly grants: readonly Grant[];
  readonly mayChange: boolean;
}

export type Decision =
  | Scope
  | { readonly type: 'everything' }
  | { readonly type: 'refused'; readonly status: 403 | 404; readonly message: string };

export function decide(caller: Caller, { operation, kind, namespace }: Attempt): Decision {
  const refused = (status: 403 | 404, message: string): Decision => ({ type: 'refused', status, message });
  if (caller.isApiAdmin) return { type: 'everything' };
  // Not a 404, which a caller who waits for a deletion would take for its end.
  if (caller.grants.length === 0 && operation !== 'whoami')
    return refused(403, `no AccessGrant lists ${caller.oid}; ask an admin for one`);
  if (kind?.container === 'clusters') return refused(404, 'clusters are shown only to those in API_ADMINS');

  const rule: Rule = RULES[operation];
  const here = caller.grants.filter(
    (grant) =>
      (namespace ?? grant.namespace) === grant.namespace &&
      (grant.role !== 'broker' || (kind?.kind ?? ACTIONS.kind) === ACTIONS.kind),
  );
  const grants = here.filter(({ role }) => rule.roles.includes(role));
  const isDenied = rule.isOutright || (rule.changes && (namespace === undefined || here.length > 0));
  if (grants.length > 0 || !isDenied) return { type: 'within', grants, mayChange: rule.changes === true };

  const roles = rule.roles.filter((role) => role !== 'broker' || kind?.kind === ACTIONS.kind);
  const needed = roles.length > 0 ? `the role ${roles.join(' or ')}` : 'a place in API_ADMINS';
  return refused(403, `this needs ${needed}${namespace ? ' in that namespace' : ''}; see idsync whoami`);
}

/** Whether a list of this kind could hold anything for the caller. */
export function mayList(caller: Caller, kind: Attempt['kind']): boolean {
  const decision = decide(caller, { operation: 'list', kind });
  return decision.type === 'within' ? decision.grants.length > 0 : decision.type === 'everything';
}

/**
 * The documents of a container that a scope may see, or change. It is one clause, so that the same rule narrows a
 * query in Cosmos and judges a document in memory.
 */
export function reachOf(scope: Scope, container: Container, access: 'see' | 'change'): Clause<Container> {
  const grants = access === 'change' && !scope.mayChange ? [] : scope.grants;
  function parts(alike: Alike): Clause<Container>[][] {
    const [{ role, environment }] = alike;
    if (container === 'clusters') return [];
    if (container === 'state') {
      const own: Clause<'state'> = ['environment', '=', environment];
      if (role !== 'broker') return [[own, ['type', 'in', ['history', 'user', 'client', 'lock']]]];
      const types = access === 'see' ? ['history', 'user'] : ['history'];
      return [[own, ['type', 'in', types], ...inSlices('slice', alike)]];
    }
    const own: Clause<'services'> = ['metadata.labels.environment', '=', environment];
    if (role !== 'broker') return [[own]];
    const actions: Clause<Container>[] = [own, ['kind', '=', ACTIONS.kind], ...inSlices('spec.slice', alike)];
    // How an action is doing is read from its entry, and a sync or a diff of it reaches that too.
    const entries: Clause<Container>[] = [
      own,
      ['kind', '=', USERS.kind],
      ['metadata.owner.kind', '=', ACTIONS.kind],
      ...inSlices('metadata.labels.slice', alike),
    ];
    return access === 'see' ? [actions, entries] : [actions];
  }
  // Every document of a list is tested against every alternative, so their number must not grow with the grants.
  const groups = [
    ...Map.groupBy(grants, ({ role, environment }) => `${role} ${environment}`).values(),
  ] as Alike[];
  const alternatives = groups.flatMap((alike) =>
    parts(alike).map((clauses): Clause<Container>[] => [
      ['partitionKey', 'in', namespacesOf(alike)],
      ...clauses,
    ]),
  );
  return [null, 'anyOf', alternatives];
}

/** Grants of one role and one environment. */
type Alike = [Grant, ...Grant[]];

function namespacesOf(grants: Alike): string[] {
  return [...new Set(grants.map(({ namespace }) => namespace))];
}

function inSlices(path: Path<Container>, grants: Alike): Clause<Container>[] {
  const named: Clause<Container> = [path, 'in', [...new Set(grants.flatMap(({ slices = [] }) => slices))]];
  if (namespacesOf(grants).length === 1) return [named];
  // A slice is granted in its own namespace, and not in the others.
  const pairs = grants.flatMap(({ namespace, slices = [] }) =>
    slices.map((slice) => `${namespace}/${slice}`),
  );
  return [named, [path, 'inWithPartition', pairs]];
}

/** Dropping finalizers leaves an account behind, which is not a broker's to do. */
export function forForcing(scope: Scope): Scope {
  return { ...scope, grants: scope.grants.filter(({ role }) => role === 'admin') };
}
