// What `grant` creates, and what `revoke` deletes.
import type { Address } from '../../contract/address.ts';
import { ASSIGNMENTS, PROFILES, USERS } from '../../contract/kinds.ts';
import { isStorable } from '../../kind/find.ts';
import { accepted, Refusal } from '../../kind/refusal.ts';
import { listAt, type JsonObject } from '../../reconcile/json.ts';
import { documentId, nameInId } from '../../reconcile/names.ts';
import { API_VERSION, isDeleting, ownerOf } from '../../reconcile/resource.ts';
import { quote } from '../../reconcile/text.ts';
import { parseDuration, parseTime } from '../../reconcile/time.ts';
import { parseResource } from '../../runtime/resources.ts';
import { findAll, type Document, type Stores } from '../../runtime/store.ts';
import { validate } from '../../runtime/validation.ts';
import { ASSIGNMENT, type AssignmentSpec } from '../assignment/spec.ts';
import { holdersOf } from '../profile/holders.ts';
import { PROFILE } from '../profile/spec.ts';
import { assignmentsFor } from './assignments.ts';

export type Asked = Pick<AssignmentSpec, 'username' | 'duration' | 'startsAt' | 'expiresAt' | 'reason'>;

/** The document to apply. Refuses what could never give anything. Pure. */
export function assignmentFor(stored: Document, name: string, asked: Asked, now: number): JsonObject {
  const parsed = parseResource(PROFILE, stored);
  const label = `profile ${nameInId(stored.id)}`;
  if (!parsed.ok) throw new Refusal(409, `${label} is malformed, and gives nothing: ${parsed.message}`);
  if (isDeleting(stored)) throw new Refusal(409, `${label} is being deleted`);
  const {
    environment,
    spec: { maxDuration },
    name: profile,
  } = parsed.value;

  const spec = accepted(validate(ASSIGNMENT.spec, JSON.parse(JSON.stringify({ ...asked, profile }))));
  const start = parseTime(spec.startsAt ?? '') ?? now;
  const end = spec.duration
    ? start + parseDuration(spec.duration)
    : (parseTime(spec.expiresAt ?? '') ?? Infinity);
  if (end <= now) throw new Refusal(422, 'its end has passed; give a later one');
  if (maxDuration && end - start > parseDuration(maxDuration)) {
    const wayOn = end === Infinity ? 'give an end, with --for or --until' : 'ask for less';
    throw new Refusal(422, `${label} is given for at most ${maxDuration}; ${wayOn}`);
  }
  return {
    apiVersion: API_VERSION,
    kind: ASSIGNMENTS.kind,
    metadata: { name, labels: { environment } },
    spec,
  };
}

/** The profile need not exist any more. */
export async function toRevoke(
  stores: Stores,
  { partition, name }: Address,
  username: string,
): Promise<Document[]> {
  return isStorable('-', partition)
    ? assignmentsFor(stores, partition, username, ['spec.profile', '=', name])
    : [];
}

/** Says how the person holds the profile with no assignment, if they do. */
export async function heldOtherwise(
  stores: Stores,
  { partition, name }: Address,
  username: string,
): Promise<string | undefined> {
  const id = documentId(PROFILES.kind, name);
  const profile = isStorable(id, partition) ? await stores.services.read(partition, id) : undefined;
  if (profile === undefined) return undefined;
  const where = [
    ['spec.username', 'equalsIgnoringCase', username],
    ['kind', '=', USERS.kind],
  ] as const;
  const entries = await findAll(stores.services, { partition, where });
  const holders = new Set(entries.length > 0 ? await holdersOf(stores, profile) : []);
  const ways = entries.flatMap((entry) => {
    const owner = ownerOf(entry);
    if (!holders.has(entry.id) && !(owner && holders.has(documentId(owner.kind, owner.name)))) return [];
    const label = owner ? `action/${owner.name}` : `user/${nameInId(entry.id)}`;
    return listAt(entry, 'spec', 'profiles').includes(name)
      ? `${label} lists it in profiles`
      : `the attributes of ${label} match its members`;
  });
  return ways.length > 0
    ? `${quote(username)} still holds profile ${name}, since ${ways.join(', and ')}`
    : undefined;
}
