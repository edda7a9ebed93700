// The spec that adopts an account and asks for no change to it.
import type { JsonObject } from '../../reconcile/json.ts';
import { quote } from '../../reconcile/text.ts';
import { validate } from '../../runtime/validation.ts';
import { USER } from '../kinds.ts';
import type { UserRef } from '../names.ts';
import type { Account, Grant, ProviderLink } from '../ports.ts';
import type { Catalog } from '../realm/catalog.ts';
import { brokenFields, repairsOf } from './plan/repair.ts';
import { describeRepair } from './plan/steps.ts';
import { resolveTarget } from './target.ts';

export interface Holdings {
  /** Its own, without the realm's defaults. */
  readonly grants: readonly Grant[];
  readonly links: readonly ProviderLink[];
}

/** What a document could not declare is left out, and so left as it is. Without a spec, no document can have them. */
export async function portraitOf(
  user: UserRef,
  account: Account,
  holdings: Holdings,
  catalog: Catalog,
): Promise<{ spec?: JsonObject; remarks: string[] }> {
  async function faultOf(fields: JsonObject): Promise<string | undefined> {
    const parsed = validate(USER.spec, { ...user, ...fields });
    return parsed.ok ? (await resolveTarget(parsed.value, catalog)).faults[0]?.message : parsed.message;
  }
  const fatal = await faultOf({});
  if (fatal) return { remarks: [fatal] };

  // Keycloak also shows as disabled somebody who has only mistyped their password, and `enabled: false` signs out.
  const remarks = account.enabled
    ? []
    : ['disabled in Keycloak, and left so; to hold them to that, add enabled: false'];
  const rules = await catalog.profileRules();
  const { defaults } = rules;
  const broken = brokenFields(account, rules);
  for (const repair of repairsOf(account, rules, [broken]))
    remarks.push(`${repair.name} is left out: to disable them, idsync will ${describeRepair(repair)}`);
  const attributes = new Map<string, unknown>();
  // A directory's people are its own to describe.
  const {
    email,
    firstName,
    lastName,
    attributes: all = {},
  } = account.link ? ({} as Partial<Account>) : account;
  for (const [name, values] of Object.entries(all).sort(byKey)) {
    const value = values.length === 1 ? values[0] : values;
    if (
      values.length === 0 ||
      value === defaults.get(name) ||
      name === 'disabledReason' ||
      broken.includes(name)
    )
      continue;
    const fault = await faultOf({ attributes: Object.fromEntries([[name, value]]) });
    if (fault) remarks.push(`attribute ${quote(name)} is left out: ${fault}`);
    else attributes.set(name, value);
  }

  const wanted = Object.entries({
    email: email || undefined,
    firstName: firstName || undefined,
    lastName: lastName || undefined,
    ...declarationOf(holdings),
    attributes: attributes.size > 0 ? Object.fromEntries(attributes) : undefined,
  }).filter(([field, value]) => value !== undefined && !broken.includes(field));
  const isSound = (await faultOf(Object.fromEntries(wanted))) === undefined;
  const fields: Record<string, unknown> = {};
  for (const [field, value] of wanted) {
    const fault = isSound ? undefined : await faultOf({ ...fields, [field]: value });
    if (fault) remarks.push(`${field} is left out: ${fault}`);
    else fields[field] = value;
  }
  return { spec: { ...user, adopt: true, ...fields }, remarks };
}

/** An empty list is declared too, so that from then on a role or a group is given only by the document. */
function declarationOf({ grants, links }: Holdings): JsonObject {
  const names = (isIn: (grant: Grant) => boolean): string[] =>
    [...new Set(grants.filter(isIn).map(({ name }) => name))].sort();
  const clientOf = (grant: Grant): string[] => (grant.type === 'clientRole' ? [grant.client.name] : []);
  const clientRoles = [...new Set(grants.flatMap(clientOf))]
    .sort()
    .map((client) => [client, names((grant) => clientOf(grant).includes(client))]);
  const providers = links
    .map(({ alias, userId, username }): [string, unknown] => [
      alias,
      { userId, username: username || undefined },
    ])
    .sort(byKey);
  return {
    roles: names(({ type }) => type === 'role'),
    clientRoles: Object.fromEntries(clientRoles),
    groups: names(({ type }) => type === 'group'),
    identityProviders: links.length > 0 ? Object.fromEntries(providers) : undefined,
  };
}

function byKey([a]: [string, unknown], [b]: [string, unknown]): number {
  return a < b ? -1 : 1;
}
