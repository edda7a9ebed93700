// Slices and profiles only define what others may have. Their keys change nothing, and say whether all that they name exists.
import { isObject } from '../reconcile/json.ts';
import { documentId } from '../reconcile/names.ts';
import { isDeleting } from '../reconcile/resource.ts';
import type { Outcome } from '../reconcile/schedule.ts';
import { blocked, type Verdict } from '../reconcile/status.ts';
import { quote } from '../reconcile/text.ts';
import type { Key } from '../reconcile/wakes.ts';
import { outcomeOf } from '../runtime/controller.ts';
import type { Run } from '../runtime/pass.ts';
import { report } from '../runtime/report.ts';
import { parseResource, verdictOf, type Shape } from '../runtime/resources.ts';
import type { Document, Draft } from '../runtime/store.ts';
import { resolveGrants } from './account/resolve.ts';
import { whyDropped } from './account/target.ts';
import { unknownVault } from './account/vault.ts';
import { isOurAction } from './action/rules.ts';
import { ANY, SLICE, type SliceSpec } from './kinds.ts';
import type { UserRef } from './names.ts';
import { concernedBy } from './profile/holders.ts';
import { readProfile } from './profile/source.ts';
import { PROFILE } from './profile/spec.ts';
import { failed, isMisplaced, type Fault } from './reasons.ts';
import { lacking, resolveRoles, type Catalog } from './server/catalog.ts';
import { beginRun, type Context } from './server/context.ts';
import type { KeycloakOptions, Servers } from './server/servers.ts';

/** Nothing else tells the key of one that was removed outright. */
const DAY = 86_400_000;

export async function reconcileDefinition(
  options: KeycloakOptions,
  servers: Servers,
  key: Key,
  run: Run<'services'>,
): Promise<Outcome> {
  const { clock, settings, stores } = options.runtime;
  const { document, context } = await beginRun(options, servers, key, run);
  // The feed shows no deletes.
  if (document === undefined && key.name.startsWith(documentId(PROFILE.kind, ''))) {
    const { keys } = await concernedBy(stores, { id: key.name, partitionKey: key.partition });
    for (const name of keys) await run.enqueue({ ...key, name });
  }
  const verdict = document && (await verdictOnDefinition(context, document));
  if (verdict === undefined) return { type: 'gone' };
  await report(run, document, verdict, [], clock.now());
  // The audit looks at it again. But no document changes when somebody makes a missing role.
  run.dueBy(clock.now() + (verdict.phase === 'complete' ? DAY : settings.maxBackoff));
  return verdict.phase === 'complete' ? { type: 'rest' } : outcomeOf(verdict);
}

export async function isStale(context: Context, definition: Document): Promise<boolean> {
  return (await verdictOnDefinition(context, definition))?.message !== verdictOf(definition)?.message;
}

/** Undefined for one that is another service's, or on its way out. A server's own trouble is its Keycloak's to tell. */
export async function verdictOnDefinition(context: Context, document: Draft): Promise<Verdict | undefined> {
  if (!isOurAction(document) || isDeleting(document)) return undefined;

  async function judge<Spec extends Omit<UserRef, 'username'>>(
    shape: Shape<Spec>,
    inRealm: (spec: Spec, catalog: Catalog) => Promise<Fault[]>,
    besides: (spec: Spec) => { profiles?: string[]; vault?: string },
  ): Promise<Verdict> {
    const parsed = parseResource(shape, document);
    if (!parsed.ok) return blocked(parsed.message);
    const { spec, environment } = parsed.value;
    const { opened } = await context.open(spec, { environment });
    if (opened.type !== 'open' && isMisplaced(opened.obstacle))
      return { ...blocked(opened.obstacle.message), reason: opened.obstacle.reason };

    const unknown =
      opened.type === 'open' ? await inRealm(spec, opened.realm.catalog).catch(() => undefined) : undefined;
    const { profiles = [], vault } = besides(spec);
    const named = await Promise.all(profiles.map((name) => readProfile(context, name, environment)));
    const faults = [
      ...unknownVault(context.options, vault),
      ...named.flatMap((each) => ('name' in each ? [] : each)),
      ...(unknown ?? []),
    ];
    if (faults.length > 0) return { ...failed(...faults), phase: 'blocked', after: undefined };
    const message = `realm ${spec.realm} of keycloak ${spec.keycloak}${unknown ? '' : ', which could not be asked about its lists'}`;
    return { phase: 'complete', reason: 'Valid', message };
  }

  return document.kind === PROFILE.kind
    ? judge(
        PROFILE,
        async (spec, catalog) => (await resolveGrants(spec, () => undefined, catalog)).faults,
        ({ conflictsWith }) => ({ profiles: conflictsWith }),
      )
    : judge(SLICE, unknownIn, ({ allowedProfiles, vault }) => ({ profiles: allowedProfiles, vault }));
}

async function unknownIn(spec: SliceSpec, catalog: Catalog): Promise<Fault[]> {
  const named = (names: readonly string[] = []): string[] => names.filter((name) => name !== ANY);
  const byClient = Object.entries(isObject(spec.allowedClientRoles) ? spec.allowedClientRoles : {}).filter(
    ([client]) => client !== ANY,
  );
  const clientRoles = Object.fromEntries(byClient.map(([client, names]) => [client, named(names)]));
  const { faults } = await resolveRoles({ roles: named(spec.allowedRoles), clientRoles }, catalog);
  for (const path of spec.allowedGroups ?? [])
    if ((await catalog.groupsAt(path)).length === 0)
      faults.push(lacking(catalog, 'UnknownGroup', `group ${quote(path)}`));
  for (const alias of spec.allowedIdentityProviders ?? [])
    if ((await catalog.identityProviders())?.includes(alias) === false)
      faults.push(lacking(catalog, 'UnknownIdentityProvider', `identity provider ${quote(alias)}`));
  for (const name of spec.allowedAttributes ?? [])
    faults.push(...[(await whyDropped(name, catalog)) ?? []].flat());
  return faults;
}
