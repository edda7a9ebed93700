// What an account should hold, why, and when that next changes. The passes, the previews and the audit all ask here.
import type { Origin } from '../../contract/history.ts';
import { nameInId } from '../../reconcile/names.ts';
import type { SliceLimits } from '../kinds.ts';
import type { Fault } from '../reasons.ts';
import type { Ceiling } from './ceiling.ts';
import { namesIn, sameName, type GrantName, type Lists } from './grants.ts';
import { adminRolesIn, sliceAllows, sliceWithdraws, type Limits } from './limits.ts';

/** A document that gives an account roles and groups. */
export interface Source {
  /** Its id. */
  readonly document: string;
  readonly grants: Lists;
  /** Who asked for it or, once it is over, who ended it. For the history. */
  readonly origin?: Origin;
  /** In milliseconds since 1970. It gives nothing from `ends` on, or before `starts`, which is Infinity if no date is known. */
  readonly starts?: number;
  readonly ends?: number;
  readonly limits?: Limits;
  /** Set for the document that owns the account. Only that one says whether it may sign in, and only its lists are whole. */
  readonly owner?: Pick<Ceiling, 'lockOut' | 'startsAt' | 'expiresAt' | 'identityProviders'> & {
    readonly isValid: boolean;
  };
  /** Set if its grants are a profile's. */
  readonly profile?: {
    readonly name: string;
    readonly conflictsWith: readonly string[];
    readonly signsOut: boolean;
  };
  /** Since when the account's record has it as held. */
  readonly heldSince?: number;
  /** Set for an assignment, which answers for itself: the owner neither fails for it nor is told of it. */
  readonly assigned?: { readonly version: string };
  /** Why it gives less than it asks for. */
  readonly fault?: Fault;
}

/** What the owner and its slice last said while they were valid. */
export interface Accepted {
  readonly expiresAt?: number;
  readonly limits?: SliceLimits;
}

export interface Access {
  /** Those that give now, and the others. */
  readonly inForce: readonly Source[];
  readonly idle: readonly Source[];
  /** Each with the sources that give it. */
  readonly grants: readonly (GrantName & { readonly sources: readonly Source[] })[];
  /** Asked for within a slice that has no list of that type. These stay where they are held, and are not given. */
  readonly withheld: readonly GrantName[];
  /** The owner's. What one of them leaves out goes, whoever gave it, unless another source gives it. */
  readonly lists: Lists;
  readonly links?: readonly string[];
  /** The owner's. */
  readonly limits?: Limits;
  /** The owner says `enabled: false`. */
  readonly isDisabled: boolean;
  readonly startsAt?: number;
  readonly isEarly: boolean;
  readonly expiresAt?: number;
  readonly hasExpired: boolean;
  /** When this changes, if no document does. */
  readonly changesAt?: number;
  /** When some of it next ends. */
  readonly endsAt?: number;
}

export function effective(all: readonly Source[], accepted: Accepted, now: number): Access {
  const known = all.map((source) => withAcceptedLimits(source, accepted));
  const isCurrent = ({ starts = now, ends = Infinity }: Source): boolean => starts <= now && now < ends;
  const {
    owner,
    grants: lists = {},
    limits,
  } = known.find((source) => source.owner && isCurrent(source)) ?? {};
  // A document that is missing or malformed takes no date back.
  const expiresAt = owner?.expiresAt ?? (owner?.isValid ? undefined : accepted.expiresAt);
  const hasExpired = (expiresAt ?? Infinity) <= now;
  const gives = (source: Source): boolean => isCurrent(source) && !(source.assigned && hasExpired);
  const { inForce: sources, refused } = withoutConflicts(known.filter(gives), limits?.type === 'slice');

  const grants: (GrantName & { sources: Source[] })[] = [];
  const withheld: GrantName[] = [];
  for (const source of sources) {
    // A profile's grants are within its slice already.
    const slice = source.limits?.type === 'slice' && !source.profile ? source.limits.lists : undefined;
    for (const name of namesIn(source.grants)) {
      const same = grants.find((each) => sameName(each, name));
      if (slice && !sliceAllows(slice, name)) withheld.push(...(sliceWithdraws(slice, name) ? [] : [name]));
      else if (same === undefined) grants.push({ ...name, sources: [source] });
      else if (!same.sources.includes(source)) same.sources.push(source);
    }
  }

  function next(times: readonly (number | undefined)[]): number | undefined {
    const first = Math.min(...times.flatMap((time = now) => (time > now ? time : [])));
    return first === Infinity ? undefined : first;
  }
  const endsAt = next([expiresAt, ...all.map(({ ends }) => ends)]);
  return {
    inForce: sources,
    idle: [...known.filter((source) => !gives(source)), ...refused],
    grants,
    withheld: withheld.filter((name) => !grants.some((each) => sameName(each, name))),
    lists,
    links: owner?.identityProviders,
    limits,
    isDisabled: owner?.lockOut === true,
    startsAt: owner?.startsAt,
    isEarly: (owner?.startsAt ?? now) > now,
    expiresAt,
    hasExpired,
    changesAt: next([endsAt, owner?.startsAt, ...all.map(({ starts }) => starts)]),
    endsAt,
  };
}

/** Of two that conflict, the one that has been held for longer stays. A tenant is not told of assignments. */
function withoutConflicts(
  sources: readonly Source[],
  isTenants: boolean,
): { inForce: Source[]; refused: Source[] } {
  const since = ({ heldSince = Number.MAX_VALUE }: Source): number => heldSince;
  const clash = ({ profile: a }: Source, { profile: b }: Source): boolean =>
    !!a && !!b && a.name !== b.name && (a.conflictsWith.includes(b.name) || b.conflictsWith.includes(a.name));
  const inForce: Source[] = [];
  const refused: Source[] = [];
  for (const source of sources.toSorted((a, b) => since(a) - since(b) || (a.starts ?? 0) - (b.starts ?? 0))) {
    const earlier = inForce.find((each) => clash(each, source));
    if (earlier === undefined) {
      inForce.push(source);
      continue;
    }
    const through = earlier.assigned ? `assignment ${nameInId(earlier.document)}` : 'their entry';
    const other =
      isTenants && earlier.assigned && !source.assigned
        ? 'other access that the user holds'
        : `profile ${earlier.profile?.name}, which the user holds through ${through}`;
    const message = `profile ${source.profile?.name} conflicts with ${other}`;
    refused.push({ ...source, fault: { reason: 'Conflict', message } });
  }
  return { inForce: sources.filter((each) => inForce.includes(each)), refused };
}

function withAcceptedLimits(source: Source, accepted: Accepted): Source {
  return source.owner ? { ...source, limits: orAccepted(source.limits, accepted) } : source;
}

/** A slip in the owner's slice neither lifts a limit nor takes away what that allowed. */
export function orAccepted(limits: Limits | undefined, accepted: Accepted): Limits | undefined {
  if (limits?.type !== 'slice' || limits.isValid) return limits;
  return { ...limits, lists: { ...accepted.limits, ...limits.lists } };
}

/** What the owner answers for: all but the assignments. */
export function withoutAssigned(access: Access): Access {
  const own = (sources: readonly Source[]): Source[] => sources.filter(({ assigned }) => !assigned);
  const grants = access.grants.map((grant) => ({ ...grant, sources: own(grant.sources) }));
  return {
    ...access,
    inForce: own(access.inForce),
    idle: own(access.idle),
    grants: grants.filter(({ sources }) => sources.length > 0),
  };
}

/** Empty if nothing gives it. */
export function sourcesOf({ grants }: Access, name: GrantName): readonly Source[] {
  return grants.find((each) => sameName(each, name))?.sources ?? [];
}

/** The only administrative roles that may come with this grant. Undefined if any may. */
export function adminRolesWith(access: Access, name: GrantName): GrantName[] | undefined {
  const sources = sourcesOf(access, name);
  const allowed =
    sources.length > 0 ? sources.map((each) => adminRolesOf(access, each)) : [adminRolesIn(access.limits)];
  return allowed.every((each) => each !== undefined) ? allowed.flat() : undefined;
}

/** Likewise for one source. A broker can sign in as its action's user, so that slice's ban holds for assignments too. */
export function adminRolesOf(access: Access, { limits, assigned }: Source): GrantName[] | undefined {
  const own = adminRolesIn(limits);
  const slices = assigned && access.limits?.type === 'slice' ? adminRolesIn(access.limits) : undefined;
  return own && slices ? own.filter((name) => slices.some((each) => sameName(each, name))) : (own ?? slices);
}
