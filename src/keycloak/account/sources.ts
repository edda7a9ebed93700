// The kinds of document that give an account access, and how each is read. A new kind of source is one more value in
// `SOURCES`: the pass, the previews and the audit then give what it lists, take that back, and wake when it changes.
import { nameInId } from '../../reconcile/names.ts';
import type { Clause, Document } from '../../runtime/store.ts';
import { effective, type Access, type Source } from '../access/effective.ts';
import { assignmentSources, type Assigned } from '../assignment/source.ts';
import { SLICE } from '../kinds.ts';
import { profileSources } from '../profile/source.ts';
import type { Context } from '../server/context.ts';
import { ownerLimits, type Holder } from './holder.ts';
import { asOwner, documentOf } from './plan/ownership.ts';

type WithAssigned = Holder & { readonly assigned?: readonly Assigned[] };

export interface SourceKind {
  /** Read through the context, which reads each document once in a run or an audit. */
  read(context: Context, holder: WithAssigned): Promise<Source[]>;
  /** A change to the spec of a document of this kind wakes the entries that the clause selects. */
  readonly watches?: { readonly kind: string; entriesOf(this: void, document: Document): Clause<'services'> };
}

/** The lists of a KeycloakUser. An action's entry carries the action's, within the limits that its slice has now. */
const ownLists: SourceKind = {
  async read(context, holder) {
    const { entry, record } = holder;
    const { type, ceiling } = entry;
    const owner = asOwner(entry, record?.owner);
    // A missing document asks for nothing, and takes nothing away.
    if (owner.action !== undefined && type === 'missing') return [];
    const limits = await ownerLimits(context, holder);
    return [
      {
        document: documentOf(owner),
        grants: ceiling,
        limits,
        owner: { ...ceiling, isValid: type === 'declared' },
      },
    ];
  },
  watches: { kind: SLICE.kind, entriesOf: ({ id }) => ['metadata.labels.slice', '=', nameInId(id)] },
};

export const SOURCES: readonly SourceKind[] = [
  ownLists,
  { read: profileSources },
  { read: assignmentSources },
];

export async function readAccess(context: Context, holder: WithAssigned): Promise<Access> {
  const sources = await Promise.all(SOURCES.map((kind) => kind.read(context, holder)));
  return effective(sources.flat(), holder.record?.accepted ?? {}, holder.now);
}
