// Finds the entries whose account has drifted, in as few calls as it can. It writes nothing: each is then looked
// at by its own key, so a listing that shifts between pages can cost a call but never an account.
import { parseDuration } from '../../reconcile/time.ts';
import type { Scope } from '../../runtime/scoped-client.ts';
import type { RealmSpec } from '../kinds.ts';
import { RefusedError, type Account, type Grant } from '../ports.ts';
import { manages } from '../user/plan/ceiling.ts';
import { mustLose } from '../user/plan/changes.ts';
import type { Declared } from '../user/entry.ts';
import { reachable, type Facts, type Reachable } from '../user/facts.ts';
import { planUser } from '../user/plan/plan.ts';
import { recordId, type UserRecord } from '../user/record.ts';
import { resolveTarget } from '../user/target.ts';
import type { Inventory } from './inventory.ts';
import type { Realm } from './server.ts';

/** The search of one realm, in two parts, since only the second can be resumed. */
export interface DriftSearch {
  /** The ids of the entries whose account is off, but for its grants. Under `prune: all`, also the strangers. */
  accounts(now: number): Promise<{ drifted: string[]; strangers: Account[] }>;
  readonly grants: readonly GrantCheck[];
}

export async function searchForDrift(
  realm: Realm,
  scope: Scope,
  rules: RealmSpec,
  inventory: Inventory,
): Promise<DriftSearch> {
  const { members, drifted } = await membersOf(realm, scope, inventory);
  return {
    async accounts(now) {
      const found = await checkAccounts(realm, rules, inventory, members, now);
      return { ...found, drifted: [...drifted, ...found.drifted] };
    },
    grants: await grantChecks(realm, members),
  };
}

/** An entry that says it is complete. */
interface Member {
  readonly entry: Declared;
  readonly record: UserRecord;
  readonly wanted: Reachable;
}

/** The realm's complete entries, and the ids of those among them that cannot be. */
async function membersOf(
  realm: Realm,
  { namespace, environment }: Scope,
  inventory: Inventory,
): Promise<{ members: Member[]; drifted: string[] }> {
  const members: Member[] = [];
  const drifted: string[] = [];
  for (const entry of inventory.entries.values()) {
    if (entry.type !== 'declared' || entry.spec.realm !== realm.name || inventory.unsettled.has(entry.id))
      continue;
    const record = inventory.records.get(recordId(entry.spec));
    const resolved = await resolveTarget(entry.spec, realm.catalog);
    const { required } = await realm.catalog.profileRules();
    if (record?.entry !== entry.id || entry.environment !== environment || resolved.faults.length > 0)
      drifted.push(entry.id);
    else
      members.push({ entry, record, wanted: reachable(realm, namespace, entry, { ...resolved, required }) });
  }
  return { members, drifted };
}

/** Asks the planner about each recorded account, taking its grants to be right. Under `prune: all`, also finds the strangers. */
async function checkAccounts(
  realm: Realm,
  rules: RealmSpec,
  inventory: Inventory,
  members: readonly Member[],
  now: number,
): Promise<{ drifted: string[]; strangers: Account[] }> {
  const records = [...inventory.records.values()].filter((record) => record.realm === realm.name);
  const unseen = new Map<string | undefined, Pick<Member, 'record'> & Partial<Member>>([
    ...records
      .filter(({ stage }) => stage === 'retired')
      .map((record) => [record.userId, { record }] as const),
    ...members.map((member) => [member.record.userId, member] as const),
  ]);
  const drifted: string[] = [];
  function check(id: string | undefined, account: Account | undefined): void {
    const { record, entry, wanted } = unseen.get(id) ?? {};
    unseen.delete(id);
    if (record === undefined) return;
    const seen = account
      ? ({
          type: 'found',
          account,
          realmKey: realm.key,
          held: wanted?.target.grants ?? [],
          defaults: [],
        } as const)
      : ({ type: 'absent', namesakeCanSignIn: false } as const);
    const facts: Facts = {
      now,
      entry: entry ?? { type: 'missing', id: record.entry, ceiling: { lockOut: false } },
      known: [{ record, holder: 'live', seen, keepReplaced: parseDuration(rules.keepReplaced) }],
      wanted,
      forced: false,
      sent: [],
    };
    const { steps, verdict } = planUser(facts);
    // A retired account that is not found may be back under another id.
    if (steps.length > 0 || (entry ? verdict?.reason !== entry.verdict?.reason : !account))
      drifted.push(record.entry);
  }

  const recorded = new Set(records.map((record) => record.userId));
  // After a realm is imported again, a recorded account has its name and not its id.
  const named = new Set([
    ...records.map((record) => record.username),
    ...[...inventory.entries.values()]
      .filter(({ ceiling }) => (ceiling.realm ?? realm.name) === realm.name)
      .map(({ ceiling }) => ceiling.username),
    ...[...inventory.entries.values()].map(({ account }) =>
      account?.realm === realm.name ? account.username : undefined,
    ),
  ]);
  const strangers = new Map<string, Account>();
  // Without strangers to find, the listing stops once reading the rest by id would have been no dearer.
  let pages = 0;
  const isWorthListing = (): boolean => rules.prune === 'all' || unseen.size > pages + 1;
  for await (const page of isWorthListing() ? realm.api.accounts() : []) {
    pages++;
    for (const account of page) {
      check(account.id, account);
      if (rules.prune === 'all' && !recorded.has(account.id) && !named.has(account.username))
        strangers.set(account.id, account);
    }
    if (!isWorthListing()) break;
  }
  for (const id of unseen.keys()) check(id, id === undefined ? undefined : await realm.api.account(id));
  return { drifted, strangers: [...strangers.values()] };
}

/** One read of who has which grants. It gives the ids of the entries that it shows to have drifted. */
interface GrantCheck {
  /** Checks are made in the order of their keys, so that an audit can resume after one. */
  readonly key: string;
  run(): Promise<string[]>;
}

/** Roles, and then groups, are each read by grant or by user, whichever takes fewer calls. */
async function grantChecks(realm: Realm, members: readonly Member[]): Promise<GrantCheck[]> {
  const { api, catalog } = realm;
  const managing = (...types: Grant['type'][]): Member[] =>
    members.filter(({ entry }) => types.some((type) => manages(entry.ceiling, type)));
  const [withRoles, withGroups] = [managing('role', 'clientRole'), managing('group')];
  const defaultGroups = withGroups.length > 0 ? await catalog.defaultGroups() : [];
  const defaults = [catalog.info.defaultRoleId ?? '', ...defaultGroups.map(({ id }) => id)];

  function differs(
    { entry: { ceiling, limits }, record, wanted: { target } }: Member,
    grant: Grant,
    has: boolean,
  ): boolean {
    if (has) return mustLose({ ceiling, target, limits, record, defaults }, grant);
    return target.grants.some(({ id }) => id === grant.id);
  }
  const byGrant = (among: readonly Member[], grant: Grant): GrantCheck => ({
    key: `${grant.type} ${grant.id}`,
    async run() {
      const holders = new Set<string | undefined>();
      for await (const page of api.members(grant)) for (const id of page) holders.add(id);
      return among
        .filter((each) => differs(each, grant, holders.has(each.record.userId)))
        .map(({ entry }) => entry.id);
    },
  });
  const byUser = (member: Member, groups: boolean): GrantCheck => ({
    key: `${groups ? 'groups' : 'roles'} of ${member.entry.id}`,
    async run() {
      const { userId = '' } = member.record;
      const held = await (groups ? api.groupsOf(userId) : api.rolesOf(userId)).catch(unlessGone);
      const wanted = member.wanted.target.grants.filter(({ type }) => (type === 'group') === groups);
      const isRight =
        held?.every((grant) => !differs(member, grant, true)) &&
        wanted.every(({ id }) => held.some((each) => each.id === id));
      return isRight ? [] : [member.entry.id];
    },
  });
  function checks(among: readonly Member[], all: Grant[] | undefined, groups: boolean): GrantCheck[] {
    const matters = (grant: Grant): boolean =>
      among.some((each) => differs(each, grant, true) || differs(each, grant, false));
    return all
      ? all.filter(matters).map((grant) => byGrant(among, grant))
      : among.map((each) => byUser(each, groups));
  }

  const roles = await allRoles(
    realm,
    withRoles.length,
    managing('role').length > 0,
    managing('clientRole').length > 0,
  );
  const groups = await allGroups(realm, withGroups.length);
  return [...checks(withRoles, roles, false), ...checks(withGroups, groups, true)].sort((a, b) =>
    a.key < b.key ? -1 : 1,
  );
}

function unlessGone(error: unknown): undefined {
  if (error instanceof RefusedError && error.status === 404) return undefined;
  throw error;
}

/** Undefined as soon as listing them and their members is seen to take `budget` calls or more. */
async function allRoles(
  { catalog }: Realm,
  budget: number,
  ofRealm: boolean,
  ofClients: boolean,
): Promise<Grant[] | undefined> {
  if (budget <= 2) return undefined;
  const roles = ofRealm ? [...(await catalog.roles())] : [];
  const clients = ofClients && roles.length < budget ? await catalog.clients() : [];
  for (const [index, client] of clients.entries()) {
    if (roles.length + clients.length - index >= budget) return undefined;
    roles.push(...(await catalog.roles(client)));
  }
  return roles.length < budget ? roles : undefined;
}

async function allGroups({ catalog }: Realm, budget: number): Promise<Grant[] | undefined> {
  if (budget <= 2) return undefined;
  const groups = [...(await catalog.groups())];
  // The loop also visits the children that it adds.
  for (const group of groups) {
    if (groups.length >= budget) return undefined;
    if (group.type === 'group' && group.hasChildren) groups.push(...(await catalog.groups(group)));
  }
  return groups.length < budget ? groups : undefined;
}
