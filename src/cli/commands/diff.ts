// Finds out what `apply` would do. The API plans a hundred people at a time, so that no request takes long.
import type { Diff, DiffRequest, FieldChange } from '../../contract/batches.ts';
import {
  ACTIONS,
  ASSIGNMENTS,
  BUILT_IN_KINDS,
  KEYCLOAKS,
  kindNamed,
  PROFILES,
  SLICES,
  USERS,
} from '../../contract/kinds.ts';
import { textAt } from '../../reconcile/json.ts';
import { documentId } from '../../reconcile/names.ts';
import { counted } from '../../reconcile/text.ts';
import { connect, type Client } from '../api/client.ts';
import { printReport, reportOf, type Format, type Report } from '../output/report.ts';
import { kindsAt } from '../api/kinds.ts';
import { labelAt, readInput, type Manifest } from '../files/manifests.ts';
import { withMoves } from '../sets/moves.ts';
import { personIn } from '../files/accounts.ts';
import { inBatches, refusalsIn, review, type Reviewed } from '../api/review.ts';
import { membershipOf, pruningOf, type SetOptions } from '../sets/prune.ts';
import { progress, tell } from '../output/terminal.ts';

interface Options extends SetOptions {
  readonly output?: Format;
  readonly exitCode?: boolean;
}

/** A document that is to be written or deleted, or whose work is unfinished. */
type Edit = Manifest &
  Pick<Reviewed, 'fields' | 'unsettled'> & { readonly result: Reviewed['result'] | 'deleted' };

const PEOPLE_AT_ONCE = 100;

export async function diff(options: Options): Promise<void> {
  const membership = membershipOf(options);
  const input = await readInput(options);
  const client = connect(options);
  const reviewed = await review(client, input.manifests, membership);
  const pruning = await pruningOf(client, input, reviewed, options);
  const edits: Edit[] = [
    ...withMoves(reviewed, pruning.moves).filter(
      ({ result, unsettled }) => result !== 'refused' && (result !== 'unchanged' || unsettled),
    ),
    ...pruning.leaving.map((each) => ({ ...each, result: 'deleted' as const, fields: [] })),
  ];

  const report: Report = {
    refusals: [...refusalsIn(reviewed), ...pruning.refusals],
    changes: [],
    problems: [],
    documents: edits.flatMap(({ address, result, fields }) =>
      result === 'unchanged'
        ? []
        : { document: labelAt(address), namespace: address.partition, result, fields },
    ),
    notes: edits.flatMap(({ address, result }) =>
      result === 'unchanged' || address.kind.inDiff || kindNamed(BUILT_IN_KINDS, address.kind.kind)
        ? []
        : `what the controller of ${labelAt(address)} would do is not shown`,
    ),
  };
  const planned = edits.filter(isPlanned);
  const kinds = planned.length > 0 ? await kindsAt(client) : [];
  for (const namespace of new Set(planned.map(({ address }) => address.partition))) {
    const here = planned.filter(({ address }) => address.partition === namespace);
    const own = new Set(
      [...reviewed, ...here].filter(({ address }) => address.partition === namespace).map(idOf),
    );
    for await (const reply of eachAccountOnce(plansOf(client, namespace, here))) {
      // What fails already is no consequence of the files, unless it is in them.
      const caused = reply.problems.filter(({ already, document = '' }) => !already || own.has(document));
      const { changes, problems, notes } = reportOf({ ...reply, problems: caused }, namespace, kinds);
      report.changes.push(...changes);
      report.problems.push(...problems);
      report.notes.push(...notes.filter((note) => !report.notes.includes(note)));
    }
  }

  await printReport(report, options.output);
  const unknown = report.problems.filter((each) => each.unknown).length;
  if (unknown > 0)
    tell(`error: the diff is not whole: a service failed for ${counted(unknown, 'part')} of it`);
  const differs = report.documents.length + report.changes.length > 0;
  if (report.problems.length + report.refusals.length > 0 || (options.exitCode && differs))
    process.exitCode = 1;
}

const isOf = ({ address }: Edit, ...kinds: { kind: string }[]): boolean =>
  kinds.some(({ kind }) => kind === address.kind.kind);
const idOf = ({ address }: Manifest): string => documentId(address.kind.kind, address.name);

/** A new label changes nobody. A Keycloak is unsettled whenever one of its people is, and that is theirs to tell. */
function isPlanned(edit: Edit): boolean {
  const { result, fields, unsettled } = edit;
  const isEdited =
    result === 'created' ||
    result === 'deleted' ||
    fields.some(({ field }) => !/^metadata\.(labels|annotations)/.test(field));
  return isOf(edit, USERS, ACTIONS, ASSIGNMENTS) || edit.address.kind.inDiff
    ? isEdited || unsettled === true
    : isOf(edit, KEYCLOAKS, PROFILES, SLICES) && isEdited;
}

/** The Keycloaks, the profiles and the slices go along with every request, since they bear on everybody. */
async function* plansOf(client: Client, namespace: string, edits: readonly Edit[]): AsyncGenerator<Diff> {
  const shared = edits.filter((edit) => isOf(edit, KEYCLOAKS, PROFILES, SLICES));
  const people = edits.filter((edit) => isOf(edit, USERS, ACTIONS, ASSIGNMENTS));
  function ask(own: readonly Edit[], plan: string[], declared?: DiffRequest['declared']): Promise<Diff> {
    const all = [...shared, ...own];
    const apply = all.flatMap(({ result, content }) =>
      result === 'created' || result === 'changed' ? [content] : [],
    );
    const request = {
      apply,
      delete: all.filter(({ result }) => result === 'deleted').map(idOf),
      plan,
      declared,
    };
    return client.call<Diff>('POST', `diff/${encodeURIComponent(namespace)}`, {}, request);
  }

  const others = edits.filter(({ address }) => address.kind.inDiff);
  const affected = new Set(others.map(idOf));
  const declared = people.flatMap((edit) => {
    const { username, keycloak, realm, slice } = personIn(edit) ?? {};
    return username === undefined || edit.result === 'deleted' ? [] : { username, keycloak, realm, slice };
  });
  for (const edit of shared) {
    const reply = await ask([], [idOf(edit)], isOf(edit, KEYCLOAKS) ? declared : undefined);
    for (const id of reply.next) affected.add(id);
    yield reply;
  }
  for (const edit of people) affected.delete(idOf(edit));

  const report = progress('planned', people.length + affected.size);
  let done = 0;
  /** What comes back and was not asked for is affected in its turn. */
  async function* planAll(own: readonly Edit[], ids: string[]): AsyncGenerator<Diff> {
    for (let plan = ids; plan.length > 0;) {
      const hasAssignments = plan.some((id) => id.startsWith(documentId(ASSIGNMENTS.kind, '')));
      // The files' own assignments come with their people, but a stored one may be for a joiner too.
      const reply = await ask(own, plan, hasAssignments && own === others ? declared : undefined);
      const left = plan.filter((id) => reply.next.includes(id));
      for (const id of reply.next) if (!left.includes(id)) affected.add(id);
      report((done += plan.length - left.length));
      plan = left;
      yield reply;
    }
  }
  for (const circles of inBatches(circlesOf(people), PEOPLE_AT_ONCE, (circle) =>
    circle.map(({ content }) => content),
  ))
    yield* planAll(circles.flat(), circles.flat().map(idOf));
  // The other kinds may refer to each other, so all of them go along.
  for (let first = 0; first < affected.size;) {
    const ids = [...affected].slice(first, first + PEOPLE_AT_ONCE);
    first += ids.length;
    yield* planAll(others, ids);
  }
}

/** Several documents can lead to one account. The first reply that has it was planned with the files' edits of it. */
async function* eachAccountOnce(replies: AsyncIterable<Diff>): AsyncGenerator<Diff> {
  const shown = new Set<string>();
  const accountIn = ({ keycloak, realm, username, isClient }: Diff['changes'][number]): string =>
    JSON.stringify([keycloak, realm, username, isClient]);
  for await (const reply of replies) {
    yield { ...reply, changes: reply.changes.filter((change) => !shown.has(accountIn(change))) };
    for (const change of reply.changes) shown.add(accountIn(change));
  }
}

/** Documents that have, had or want one username or email can only be planned together. */
function circlesOf(people: readonly Edit[]): Edit[][] {
  const isName = ({ field }: FieldChange): boolean => /\.(username|email)$/i.test(field);
  const circles = new Map<string, { edits: Edit[]; names: string[] }>();
  for (const edit of people) {
    const { username, renamedFrom, email } = personIn(edit) ?? {};
    const earlier = edit.fields
      .filter(isName)
      .map(({ from }) => (typeof from === 'string' ? from.toLowerCase() : ''));
    const assignee = isOf(edit, ASSIGNMENTS)
      ? textAt(edit.content, 'spec', 'username')?.toLowerCase()
      : undefined;
    const names = [idOf(edit), assignee, username, renamedFrom, email, ...earlier].flatMap(
      (name) => name || [],
    );
    const joined = [...new Set(names.flatMap((name) => circles.get(name) ?? []))];
    const circle = {
      edits: [...joined.flatMap((each) => each.edits), edit],
      names: [...joined.flatMap((each) => each.names), ...names],
    };
    for (const name of circle.names) circles.set(name, circle);
  }
  return [...new Set(circles.values())].map(({ edits }) => edits);
}
