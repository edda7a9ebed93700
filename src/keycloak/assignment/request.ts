// An Assignment document as its rules see it, and what its profile or its slice has to offer.
import * as z from 'zod';
import { assignmentStatusSchema } from '../../contract/assignments.ts';
import type { Origin } from '../../contract/history.ts';
import { documentId } from '../../reconcile/names.ts';
import { environmentOf, isDeleting } from '../../reconcile/resource.ts';
import { quote } from '../../reconcile/text.ts';
import { originOf } from '../../runtime/origin.ts';
import { parseResource, specHash } from '../../runtime/resources.ts';
import type { Document } from '../../runtime/store.ts';
import { describeName, listsOf, namesIn, type Lists } from '../access/grants.ts';
import { sliceAllows, type Limits } from '../access/limits.ts';
import { SLICE } from '../kinds.ts';
import { readProfile, type Profile } from '../profile/source.ts';
import type { Fault } from '../reasons.ts';
import type { Context } from '../server/context.ts';
import { endingSchema } from './record.ts';
import { ASSIGNMENT, type AssignmentSpec } from './spec.ts';

/** `record` is idsync's note to itself. Any writer can forge a status, so it is believed only where it ends access. */
const toldSchema = assignmentStatusSchema.extend({
  record: z.object({
    of: z.string(),
    revision: z.number(),
    bornAt: z.number(),
    ending: endingSchema.optional(),
    /** Its account holds something for it, or may before this is next written. */
    isHeld: z.boolean().optional(),
    /** The digest of what the account's record said of it, and until when the clock alone leaves the status true. */
    holding: z.string(),
    until: z.number().optional(),
  }),
});

export type Told = z.infer<typeof toldSchema>;

export interface Request {
  readonly rid: string;
  readonly environment: string;
  readonly isDeleting: boolean;
  /** Who wrote it as it is now, if that came through the API. */
  readonly origin?: Origin;
  readonly hash: string;
  /** If there is none, `problem` says why. */
  readonly spec?: AssignmentSpec;
  readonly problem?: string;
  /** What its status says. */
  readonly told?: Told;
}

export function requestIn(document: Document): Request {
  const parsed = parseResource(ASSIGNMENT, document);
  const told = toldSchema.safeParse(document.status).data;
  return {
    rid: document._rid,
    environment: environmentOf(document) ?? '',
    isDeleting: isDeleting(document),
    origin: originOf(document),
    hash: specHash(document),
    ...(parsed.ok
      ? { spec: { ...parsed.value.spec, username: parsed.value.spec.username.toLowerCase() } }
      : { problem: parsed.message }),
    told: told?.record.of === document.id ? told : undefined,
  };
}

export interface Offer {
  readonly keycloak: string;
  readonly realm: string;
  readonly grants: Required<Lists>;
  readonly profile?: Profile;
  readonly limits?: Limits;
  /** Why the slice gives less than is asked for. */
  readonly fault?: Fault;
}

/** With no offer, `problem` says what is missing or malformed. */
export interface Offered {
  readonly offer?: Offer;
  readonly problem?: string;
}

export async function readOffer(context: Context, request: Request | undefined): Promise<Offered> {
  const { spec, environment = '', problem } = request ?? {};
  if (spec?.profile !== undefined) {
    const profile = await readProfile(context, spec.profile, environment);
    if (!('name' in profile)) return { problem: profile.message };
    const { keycloak, realm } = profile;
    return { offer: { keycloak, realm, grants: listsOf(namesIn(profile)), profile } };
  }
  if (spec?.slice === undefined) return { problem };

  const document = await context.read(documentId(SLICE.kind, spec.slice));
  const what = `${SLICE.kind} ${spec.slice}`;
  if (document === undefined || environmentOf(document) !== environment || isDeleting(document))
    return {
      problem: `there is no ${what} in namespace ${quote(context.namespace)} and environment ${quote(environment)}`,
    };
  const parsed = await context.once(what, async () => parseResource(SLICE, document));
  if (!parsed.ok) return { problem: `${what} is malformed: ${parsed.message}` };
  const { spec: slice } = parsed.value;
  const beyond = namesIn(spec).filter((name) => !sliceAllows(slice, name));
  const message = `slice ${spec.slice} does not allow ${beyond.map(describeName).join(', ')}`;
  return {
    offer: {
      keycloak: slice.keycloak,
      realm: slice.realm,
      grants: listsOf(namesIn(spec).filter((name) => sliceAllows(slice, name))),
      limits: { type: 'slice', lists: slice, isValid: true },
      fault: beyond.length > 0 ? { reason: 'NotAllowed', message } : undefined,
    },
  };
}
