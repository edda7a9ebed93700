// Finds the documents that give a caller rights: AccessGrants, and the profiles that list them.
import type { Caller, Grant, Place } from '../contract/caller.ts';
import { isDeleting } from '../reconcile/resource.ts';
import { parseResource, type Shape } from '../runtime/resources.ts';
import { findAll, type Clause, type Document, type Store } from '../runtime/store.ts';
import { GRANT } from './grant.ts';

type Profile = Shape<{ readonly requesters?: readonly string[]; readonly approvers?: readonly string[] }>;

/** One query, and no cache, so a change holds from the next request on. What is malformed or deleted gives nothing. */
export async function rightsOf(
  services: Store<'services'>,
  oid: string,
  profile: Profile,
): Promise<Pick<Caller, 'grants' | 'profiles'>> {
  const listing = (kind: string, list: 'principals' | 'requesters' | 'approvers'): Clause<'services'>[] => [
    ['kind', '=', kind],
    [`spec.${list}`, 'hasIgnoringCase', oid],
  ];
  const ways = [
    listing(GRANT.kind, 'principals'),
    listing(profile.kind, 'requesters'),
    listing(profile.kind, 'approvers'),
  ];
  const found = (await findAll(services, { where: [[null, 'anyOf', ways]] })).filter(
    (each) => !isDeleting(each),
  );
  const profiles = found.flatMap((document) => placesIn(document, oid, profile));
  return { grants: found.flatMap(grantIn), profiles: profiles.length > 0 ? profiles : undefined };
}

function grantIn(document: Document): Grant[] {
  const parsed = parseResource(GRANT, document);
  if (!parsed.ok) return [];
  const { name, namespace, environment, spec } = parsed.value;
  return [
    {
      name,
      namespace,
      environment,
      role: spec.role,
      slices: spec.role === 'broker' ? spec.slices : undefined,
    },
  ];
}

function placesIn(document: Document, oid: string, profile: Profile): Place[] {
  const parsed = parseResource(profile, document);
  if (!parsed.ok) return [];
  const { name, namespace, environment, spec } = parsed.value;
  return (['requester', 'approver'] as const)
    .filter((role) => spec[`${role}s`]?.some((each) => each.toLowerCase() === oid.toLowerCase()))
    .map((role) => ({ name, namespace, environment, role }));
}
