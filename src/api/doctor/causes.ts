// Counts each cause once. One bad role fails an entry, its action and its Keycloak, and is one problem. Pure.
import { documentId } from '../../reconcile/names.ts';
import { ownerOf } from '../../reconcile/resource.ts';
import type { Troubled } from './troubles.ts';

export interface Cause {
  /** Where the trouble starts. It knows the fix, and it is what is tried again. */
  readonly origin: Troubled;
  /** The document that a person would edit: the origin, or an owner that has failed with it. */
  readonly subject: Troubled;
  /** The others that are in trouble for it. */
  readonly affected: readonly Troubled[];
}

/** Of several that share a cause, the first speaks for all. */
export function causesOf(troubled: readonly Troubled[]): Cause[] {
  const place = ({ kind, document }: Troubled, id = document.id): string =>
    JSON.stringify([kind.container, document.partitionKey, id]);
  const byPlace = new Map(troubled.map((each) => [place(each), each]));
  const sourceOf = new Map(
    troubled.flatMap((each) => (each.trouble.echoedBy ?? []).map((id) => [place(each, id), each] as const)),
  );

  function explanation(resource: Troubled): Troubled | undefined {
    const { blockers = [], isEcho } = resource.trouble;
    const blocker = blockers
      .map((id) => byPlace.get(place(resource, id)))
      .find((other) => other?.detail.state === 'blocked');
    return blocker ?? (isEcho ? sourceOf.get(place(resource)) : undefined);
  }

  function failedOwner(resource: Troubled): Troubled | undefined {
    const ref = ownerOf(resource.document);
    const owner = ref && byPlace.get(place(resource, documentId(ref.kind, ref.name)));
    return owner?.trouble.isEcho && owner.detail.state === 'failed' ? owner : undefined;
  }

  const groups = new Map<Troubled | string, { origin: Troubled; members: Troubled[] }>();
  for (const each of troubled) {
    const origin = endOf(each, explanation);
    const key = origin.trouble.cause ?? origin;
    const group = groups.get(key) ?? { origin, members: [] };
    group.members.push(each);
    groups.set(key, group);
  }
  return [...groups.values()].map(({ origin, members }) => {
    const subject = endOf(origin, failedOwner);
    return { origin, subject, affected: members.filter((each) => each !== subject) };
  });
}

/** Documents can name each other in a circle, so it stops where it would come round. */
function endOf(start: Troubled, step: (from: Troubled) => Troubled | undefined): Troubled {
  const visited = new Set([start]);
  let end = start;
  for (let next = step(end); next && !visited.has(next); next = step(end)) visited.add((end = next));
  return end;
}
