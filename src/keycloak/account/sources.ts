// The kinds of document that give an account access, and how each is read. A new kind of source is one more value in
// `SOURCES`: the pass, the previews and the audit then give what it lists, take that back, and wake when it changes.
import { at } from '../../reconcile/json.ts';
import { documentId, nameInId } from '../../reconcile/names.ts';
import { environmentOf } from '../../reconcile/resource.ts';
import { originOf } from '../../runtime/origin.ts';
import { nameSchema } from '../../runtime/resources.ts';
import type { Clause, Document, Draft } from '../../runtime/store.ts';
import type { Source } from '../access/effective.ts';
import type { Limits } from '../access/limits.ts';
import { SLICE, sliceLimitsSchema } from '../kinds.ts';
import type { Context } from '../server/context.ts';
import type { Entry } from './entry.ts';
import { asOwner, documentOf } from './plan/ownership.ts';
import type { UserRecord } from './record.ts';

/** The account that sources are sought for. */
export interface Holder {
  readonly entry: Entry;
  readonly record: UserRecord | undefined;
}

export interface SourceKind {
  /** Read through the context, which reads each document once in a run or an audit. */
  read(context: Pick<Context, 'read'>, holder: Holder): Promise<Source[]>;
  /** A change to the spec of a document of this kind wakes the entries that the clause selects. */
  readonly watches?: { readonly kind: string; entriesOf(this: void, document: Document): Clause<'services'> };
}

/** The lists of a KeycloakUser that somebody has applied. */
const plainEntry: SourceKind = {
  async read(_, { entry, record }) {
    const isPlain = asOwner(entry, record?.owner).action === undefined;
    return isPlain ? [ownerSource(entry, entry.id, entry.ownLimits)] : [];
  },
};

/** The lists of an action, which its entry carries, within the limits that its slice has now. */
const actionInSlice: SourceKind = {
  async read({ read }, { entry, record }) {
    const owner = asOwner(entry, record?.owner);
    // A missing document asks for nothing, and takes nothing away.
    if (owner.action === undefined || entry.type === 'missing') return [];
    const slice = nameSchema.safeParse(owner.slice).success
      ? await read(documentId(SLICE.kind, owner.slice ?? ''))
      : undefined;
    const isVisible = environmentOf(slice) === (record?.environment ?? entry.environment);
    return [ownerSource(entry, documentOf(owner), limitsOf(isVisible ? slice : undefined))];
  },
  watches: { kind: SLICE.kind, entriesOf: ({ id }) => ['metadata.labels.slice', '=', nameInId(id)] },
};

export const SOURCES: readonly SourceKind[] = [plainEntry, actionInSlice];

export async function readSources(context: Pick<Context, 'read'>, holder: Holder): Promise<Source[]> {
  return (await Promise.all(SOURCES.map((kind) => kind.read(context, holder)))).flat();
}

export function ownerSource({ type, ceiling }: Entry, document: string, limits: Limits | undefined): Source {
  return { document, grants: ceiling, limits, owner: { ...ceiling, isValid: type === 'declared' } };
}

function limitsOf(slice: Draft | undefined): Limits {
  const spec = at(slice, 'spec');
  const lists = sliceLimitsSchema.safeParse(spec).data ?? {};
  return { type: 'slice', lists, isValid: SLICE.spec.safeParse(spec).success, origin: originOf(slice) };
}
