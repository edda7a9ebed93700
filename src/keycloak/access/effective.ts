// What an account should hold, why, and when that next changes. The passes, the previews and the audit all ask here.
import type { Origin } from '../../contract/history.ts';
import type { SliceLimits } from '../kinds.ts';
import type { Ceiling } from './ceiling.ts';
import { namesIn, sameName, type GrantName, type Lists } from './grants.ts';
import { adminRolesIn, sliceAllows, sliceWithdraws, type Limits } from './limits.ts';

/** A document that gives an account roles and groups. */
export interface Source {
  /** Its id. */
  readonly document: string;
  readonly grants: Lists;
  /** Who asked for it, for the history. */
  readonly origin?: Origin;
  /** In milliseconds since 1970. It gives nothing before `starts`, or from `ends` on. */
  readonly starts?: number;
  readonly ends?: number;
  readonly limits?: Limits;
  /** Set for the document that owns the account. Only that one says whether it may sign in, and only its lists are whole. */
  readonly owner?: Pick<Ceiling, 'lockOut' | 'expiresAt' | 'identityProviders'> & {
    readonly isValid: boolean;
  };
}

/** What the owner and its slice last said while they were valid. */
export interface Accepted {
  readonly expiresAt?: number;
  readonly limits?: SliceLimits;
}

export interface Access {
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
  readonly expiresAt?: number;
  readonly hasExpired: boolean;
  /** When this changes, if no document does. */
  readonly changesAt?: number;
}

export function effective(all: readonly Source[], accepted: Accepted, now: number): Access {
  const sources = all
    .filter(({ starts = now, ends = Infinity }) => starts <= now && now < ends)
    .map((source) => withAcceptedLimits(source, accepted));
  const grants: (GrantName & { sources: Source[] })[] = [];
  const withheld: GrantName[] = [];
  for (const source of sources) {
    const slice = source.limits?.type === 'slice' ? source.limits.lists : undefined;
    for (const name of namesIn(source.grants)) {
      const known = grants.find((each) => sameName(each, name));
      if (slice && !sliceAllows(slice, name)) withheld.push(...(sliceWithdraws(slice, name) ? [] : [name]));
      else if (known === undefined) grants.push({ ...name, sources: [source] });
      else if (!known.sources.includes(source)) known.sources.push(source);
    }
  }

  const { owner, grants: lists = {}, limits } = sources.find((source) => source.owner) ?? {};
  // A document that is missing or malformed takes no date back.
  const expiresAt = owner?.expiresAt ?? (owner?.isValid ? undefined : accepted.expiresAt);
  const times = [expiresAt, ...all.flatMap(({ starts, ends }) => [starts, ends])];
  const coming = times.flatMap((time = now) => (time > now ? time : []));
  return {
    grants,
    withheld: withheld.filter((name) => !grants.some((each) => sameName(each, name))),
    lists,
    links: owner?.identityProviders,
    limits,
    isDisabled: owner?.lockOut === true,
    expiresAt,
    hasExpired: (expiresAt ?? Infinity) <= now,
    changesAt: coming.length > 0 ? Math.min(...coming) : undefined,
  };
}

/** A slip in the owner's slice neither lifts a limit nor takes away what that allowed. */
function withAcceptedLimits(source: Source, accepted: Accepted): Source {
  const { owner, limits } = source;
  if (!owner || limits?.type !== 'slice' || limits.isValid) return source;
  return { ...source, limits: { ...limits, lists: { ...accepted.limits, ...limits.lists } } };
}

/** Empty if nothing gives it. */
export function sourcesOf({ grants }: Access, name: GrantName): readonly Source[] {
  return grants.find((each) => sameName(each, name))?.sources ?? [];
}

/** The only administrative roles that may come with this grant. Undefined if any may. */
export function adminRolesWith(access: Access, name: GrantName): GrantName[] | undefined {
  const sources = sourcesOf(access, name);
  const allowed = (sources.length > 0 ? sources : [access]).map(({ limits }) => adminRolesIn(limits));
  return allowed.every((each) => each !== undefined) ? allowed.flat() : undefined;
}
