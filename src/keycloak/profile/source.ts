// The profiles that an entry holds: those that it lists, and those whose rule its attributes meet.
import type { Origin } from '../../contract/history.ts';
import { at, type JsonObject } from '../../reconcile/json.ts';
import { documentId, nameInId } from '../../reconcile/names.ts';
import { environmentOf, isDeleting } from '../../reconcile/resource.ts';
import { quote } from '../../reconcile/text.ts';
import { originOf } from '../../runtime/origin.ts';
import { parseResource } from '../../runtime/resources.ts';
import { findAll } from '../../runtime/store.ts';
import { orAccepted, type Source } from '../access/effective.ts';
import { describeName, listsOf, namesIn } from '../access/grants.ts';
import { onlyListed, sliceWithdraws, type Limits } from '../access/limits.ts';
import { ownerLimits, type Holder } from '../account/holder.ts';
import { sameRealm } from '../names.ts';
import type { Fault } from '../reasons.ts';
import type { Context } from '../server/context.ts';
import { PROFILE, type ProfileSpec } from './spec.ts';

export interface Profile extends ProfileSpec {
  readonly name: string;
  readonly origin?: Origin;
}

/** One of another environment is not there. */
export function readProfile(context: Context, name: string, environment: string): Promise<Profile | Fault> {
  return context.once(`profile ${name} in ${environment}`, async (): Promise<Profile | Fault> => {
    const document = await context.read(documentId(PROFILE.kind, name));
    const reason = 'UnknownProfile';
    if (document === undefined || environmentOf(document) !== environment || isDeleting(document))
      return {
        reason,
        message: `there is no ${PROFILE.kind} ${name} in namespace ${quote(context.namespace)} and environment ${quote(environment)}`,
      };
    const parsed = parseResource(PROFILE, document);
    return parsed.ok
      ? { ...parsed.value.spec, name, origin: originOf(document) }
      : { reason, message: `${PROFILE.kind} ${name} is malformed: ${parsed.message}` };
  });
}

function isRestricted({ approvers, maxDuration }: Profile): boolean {
  return (approvers ?? maxDuration) !== undefined;
}

/** What `effective` must know of it. */
export function rulesOf(profile: Profile): Source['profile'] {
  const { name, conflictsWith = [], signOut = isRestricted(profile) } = profile;
  return { name, conflictsWith, signsOut: signOut };
}

export function meetsRule(
  { members }: Pick<ProfileSpec, 'members'>,
  attributes: JsonObject | undefined,
): boolean {
  const meets = ([name, values]: [string, string | string[]]): boolean =>
    [values].flat().some((value) => [at(attributes, name)].flat().includes(value));
  return members !== undefined && Object.entries(members).every(meets);
}

export async function profileSources(context: Context, holder: Holder): Promise<Source[]> {
  const { entry, record, isAwaited } = holder;
  const { ceiling } = entry;
  const held = Object.keys(record?.holdings ?? {}).flatMap((id) =>
    id.startsWith(documentId(PROFILE.kind, '')) ? nameInId(id) : [],
  );
  const spec = entry.type === 'declared' ? entry.spec : undefined;
  const place = record?.life.id === undefined ? spec : record;
  if (!place || (held.length === 0 && !spec?.profiles && !spec?.attributes)) return [];
  const environment = record?.environment ?? entry.environment ?? '';
  const limits = orAccepted(await ownerLimits(context, holder), record?.accepted ?? {});
  const slice = limits?.type === 'slice' ? limits.lists : undefined;
  const isAllowed = (name: string): boolean => !slice || slice.allowedProfiles?.includes(name) === true;
  const attributes = onlyListed(ceiling.attributes, slice?.allowedAttributes);
  // A document that is missing or malformed asks for nothing new, and takes away only what it plainly leaves out.
  const keeps =
    entry.type === 'missing' || entry.type === 'malformed' || (entry.type === 'deleting' && isAwaited);
  const listed = spec
    ? (spec.profiles ?? [])
    : held.filter((name) => keeps && (ceiling.profiles?.includes(name) ?? true));
  const mayMeet = spec && attributes && (!slice || slice.allowedProfiles);
  const met = mayMeet
    ? (await withRules(context, place.keycloak)).filter((each) => meetsRule(each, attributes))
    : [];

  const sourceOf = async (name: string): Promise<Source> => {
    const document = documentId(PROFILE.kind, name);
    const profile = await readProfile(context, name, environment);
    const { origin } = 'name' in profile ? profile : {};
    const none = (fault: Fault): Source => ({
      document,
      grants: {},
      origin,
      ends: 0,
      fault: listed.includes(name) ? fault : undefined,
    });
    const refused = (why: string): Source =>
      none({ reason: 'NotAllowed', message: `profile ${name} ${why}` });
    if (!isAllowed(name)) return refused("is not among its slice's allowedProfiles");
    if (!('name' in profile)) return none(profile);
    if (!sameRealm(profile, place))
      return refused(`is for realm ${quote(profile.realm)} of Keycloak ${profile.keycloak}`);
    if (isRestricted(profile))
      return none({
        reason: 'OnlyByAssignment',
        message: `profile ${name} has approvers or a maxDuration, so it is held only by assignment`,
      });
    if (!listed.includes(name) && !((spec ?? keeps) && meetsRule(profile, attributes)))
      return refused('is not asked for');
    const heldSince = record?.holdings?.[document]?.held?.since;
    return {
      document,
      origin,
      limits,
      heldSince,
      profile: rulesOf(profile),
      ...withinSlice(profile, limits),
    };
  };
  return Promise.all([...new Set([...listed, ...met.map(({ name }) => name), ...held])].map(sourceOf));
}

/** To allow a profile is to allow what it gives, unless the slice has a list that leaves that out. */
function withinSlice(profile: Profile, limits: Limits | undefined): Pick<Source, 'grants' | 'fault'> {
  const all = namesIn(profile);
  const beyond = all.filter((name) => limits?.type === 'slice' && sliceWithdraws(limits.lists, name));
  const message = `its slice does not allow ${beyond.map(describeName).join(', ')}, which profile ${profile.name} gives`;
  return {
    grants: listsOf(all.filter((name) => !beyond.includes(name))),
    fault: beyond.length > 0 ? { reason: 'NotAllowed', message } : undefined,
  };
}

type Rule = Pick<Profile, 'name' | 'members'>;

/** The profiles of a Keycloak that have `members`, by name. */
function withRules({ once, stores, namespace }: Context, keycloak: string): Promise<Rule[]> {
  return once(`rules of ${keycloak}`, async () => {
    const where = [['kind', '=', PROFILE.kind] as const, ['spec.keycloak', '=', keycloak] as const];
    const documents = await findAll(stores.services, { partition: namespace, where });
    return documents
      .filter((each) => at(each, 'spec', 'members') !== undefined)
      .map(({ id, spec }) => ({ name: nameInId(id), members: PROFILE.spec.safeParse(spec).data?.members }))
      .sort((a, b) => (a.name < b.name ? -1 : 1));
  });
}
