// A slice's key. It changes nothing, and only says whether all that the slice names exists.
import { isObject } from '../../reconcile/json.ts';
import { isDeleting } from '../../reconcile/resource.ts';
import type { Outcome } from '../../reconcile/schedule.ts';
import { blocked, type Verdict } from '../../reconcile/status.ts';
import { quote } from '../../reconcile/text.ts';
import type { Key } from '../../reconcile/wakes.ts';
import { outcomeOf } from '../../runtime/controller.ts';
import type { Run } from '../../runtime/pass.ts';
import { report } from '../../runtime/report.ts';
import { parseResource, verdictOf } from '../../runtime/resources.ts';
import type { Document, Draft } from '../../runtime/store.ts';
import { whyDropped } from '../account/target.ts';
import { unknownVault } from '../account/vault.ts';
import { ANY, SLICE, type SliceSpec } from '../kinds.ts';
import { failed, isMisplaced, type Fault } from '../reasons.ts';
import { lacking, resolveRoles, type Catalog } from '../server/catalog.ts';
import { beginRun, type Context } from '../server/context.ts';
import type { KeycloakOptions, Servers } from '../server/servers.ts';
import { isOurAction } from './rules.ts';

/** Nothing else tells the key of a slice that was removed outright. */
const DAY = 86_400_000;

export async function reconcileSlice(
  options: KeycloakOptions,
  servers: Servers,
  key: Key,
  run: Run<'services'>,
): Promise<Outcome> {
  const { clock, settings } = options.runtime;
  const { document, context } = await beginRun(options, servers, key, run);
  const verdict = document && (await sliceVerdict(context, document));
  if (verdict === undefined) return { type: 'gone' };
  await report(run, document, verdict, [], clock.now());
  // The audit looks at it again. But no document changes when somebody makes a missing role.
  run.dueBy(clock.now() + (verdict.phase === 'complete' ? DAY : settings.maxBackoff));
  return verdict.phase === 'complete' ? { type: 'rest' } : outcomeOf(verdict);
}

export async function isSliceStale(context: Context, slice: Document): Promise<boolean> {
  return (await sliceVerdict(context, slice))?.message !== verdictOf(slice)?.message;
}

/** Undefined for one that is another service's, or on its way out. A server's own trouble is its Keycloak's to tell. */
export async function sliceVerdict(context: Context, document: Draft): Promise<Verdict | undefined> {
  if (!isOurAction(document) || isDeleting(document)) return undefined;
  const parsed = parseResource(SLICE, document);
  if (!parsed.ok) return blocked(parsed.message);
  const { spec, environment } = parsed.value;
  const { opened } = await context.open(spec, { environment });
  if (opened.type !== 'open' && isMisplaced(opened.obstacle))
    return { ...blocked(opened.obstacle.message), reason: opened.obstacle.reason };

  const unknown =
    opened.type === 'open' ? await unknownIn(spec, opened.realm.catalog).catch(() => undefined) : undefined;
  const faults = [...unknownVault(context.options, spec.vault), ...(unknown ?? [])];
  if (faults.length > 0) return { ...failed(...faults), phase: 'blocked', after: undefined };
  const message = `realm ${spec.realm} of keycloak ${spec.keycloak}${unknown ? '' : ', which could not be asked about its lists'}`;
  return { phase: 'complete', reason: 'Valid', message };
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
