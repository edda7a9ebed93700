// A KeycloakUser document as the planner sees it.
import * as z from 'zod';
import type { Origin } from '../../contract/history.ts';
import { at, textAt, type JsonObject } from '../../reconcile/json.ts';
import { environmentOf, isDeleting, ownerOf } from '../../reconcile/resource.ts';
import type { Verdict } from '../../reconcile/status.ts';
import { originOf } from '../../runtime/origin.ts';
import { parseResource, specHash, verdictOf } from '../../runtime/resources.ts';
import type { Document } from '../../runtime/store.ts';
import { readCeiling, type Ceiling } from '../access/ceiling.ts';
import type { Limits } from '../access/limits.ts';
import { ACTION, sliceLimitsSchema, USER, type UserSpec } from '../kinds.ts';
import { SLICE_LABEL, type UserRef } from '../names.ts';
import { isFor } from '../reasons.ts';

export type Entry = {
  readonly id: string;
  readonly environment?: string;
  /** The action that owns it, and that action's slice. */
  readonly action?: string;
  readonly slice?: string;
  /** Who asked for it as it is now, if that came through the API. */
  readonly origin?: Origin;
  readonly ceiling: Ceiling;
  /** Those that it states itself. They count only if no action owns it. */
  readonly ownLimits?: Limits;
  /** What its status says of the spec as it is now. */
  readonly verdict?: Verdict;
  /** It was refused another's name, and has not been edited since. */
  readonly refusal?: Verdict;
  /** The account that its status says it has. It outlives a record that a restore has lost. */
  readonly account?: UserRef;
} & (
  | { readonly type: 'declared'; readonly spec: UserSpec; readonly environment: string }
  | { readonly type: 'malformed'; readonly message: string }
  | { readonly type: 'deleting'; readonly policy: Policy | undefined }
  | { readonly type: 'missing' }
  /** The key is that of an account which has no owner. */
  | { readonly type: 'nobody' }
);

/** What a document says of its account's deletion. `default`: it is valid, and says nothing. */
export type Policy = 'delete' | 'retain' | 'default';

export type Declared = Extract<Entry, { type: 'declared' }>;

const userRefSchema = z.object({
  keycloak: z.string(),
  realm: z.string(),
  username: z.string().toLowerCase(),
});

export function entryOf(id: string, document: Document | undefined): Entry {
  if (document === undefined) return { type: 'missing', id, ceiling: { lockOut: false } };
  const owner = ownerOf(document);
  const action = owner?.kind === ACTION.kind ? owner.name : undefined;
  const verdict = verdictOf(document);

  // A status of format 1 names no account, but shows that there was one.
  const hadAccount = verdict?.phase === 'complete' || textAt(document, 'status', 'secretName') !== undefined;
  const account = at(document, 'status', 'account') ?? (hadAccount ? document.spec : undefined);
  const common = {
    id,
    environment: environmentOf(document),
    action,
    slice: action && textAt(document, ...SLICE_LABEL),
    origin: originOf(document),
    ceiling: readCeiling(document.spec),
    ownLimits: limitsIn(document.spec),
    refusal: standingRefusal(document),
    verdict,
    account: account === undefined ? undefined : userRefSchema.safeParse(account).data,
  };
  if (isDeleting(document)) {
    // What cannot be read is not taken for leave to delete.
    const said = at(document, 'spec', 'deletionPolicy');
    const silence = USER.spec.safeParse(document.spec).success ? 'default' : undefined;
    return {
      ...common,
      type: 'deleting',
      policy: said === undefined ? silence : said === 'delete' ? said : 'retain',
    };
  }
  const parsed = parseResource(USER, document);
  if (!parsed.ok) return { ...common, type: 'malformed', message: parsed.message };
  const { spec, environment } = parsed.value;
  const username = spec.username.toLowerCase();
  return { ...common, type: 'declared', environment, spec: { ...spec, username } };
}

function limitsIn(spec: unknown): Limits | undefined {
  const [lists, adminRoles] = [at(spec, 'sliceLimits'), at(spec, 'allowedAdminRoles')];
  if ((lists ?? adminRoles) === undefined) return undefined;
  return {
    type: 'entry',
    lists: sliceLimitsSchema.safeParse(lists).data ?? {},
    adminRoles: adminRoles === undefined ? undefined : readCeiling(adminRoles),
  };
}

/** For the key of an account that has no owner. */
export function nobodyAt(id: string): Entry {
  return { type: 'nobody', id, ceiling: { lockOut: false } };
}

const memoSchema = z.object({ refused: z.object({ spec: z.string(), message: z.string() }) });

/**
 * A request that was refused another document's name stays refused until its spec is edited. The status says so, and
 * the key's memo too, since other writers need not keep a status.
 */
export function standingRefusal(document: JsonObject | undefined, memo?: unknown): Verdict | undefined {
  if (document === undefined) return undefined;
  const { refused } = (memo ? memoSchema.safeParse(memo).data : undefined) ?? {};
  if (refused?.spec === specHash(document))
    return { phase: 'failed', reason: 'AlreadyDeclared', message: refused.message };
  return [verdictOf(document)].find((verdict) => isFor(verdict, 'AlreadyDeclared'));
}

/** Any other verdict, or none, ends the refusal of an earlier spec. */
export function refusalMemo(
  document: JsonObject | undefined,
  verdict: Verdict | undefined,
): z.infer<typeof memoSchema> | undefined {
  const isRefused = document && verdict && isFor(verdict, 'AlreadyDeclared');
  return isRefused ? { refused: { spec: specHash(document), message: verdict.message } } : undefined;
}
