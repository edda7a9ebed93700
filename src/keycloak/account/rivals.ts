// How the entries of one preview bear on each other: one takes another's account, or waits for its name or its email.
import type { Planned, Rivals } from '../engine/reconciler.ts';
import { USER } from '../kinds.ts';
import { sameUser } from '../names.ts';
import { isFor } from '../reasons.ts';
import type { AccountDocuments, Accounts } from './documents.ts';
import { accountIn } from './observe.ts';
import { asOwner, documentOf } from './plan/ownership.ts';
import { recordAfter, type Step } from './plan/steps.ts';

export const rivals: Rivals<Accounts> = {
  noun: USER.kind,
  claimable: 'name or email',
  about({ facts: { entry, known } }) {
    const isOwnerless = entry.type === 'nobody';
    const { realm = '', username = '' } = isOwnerless ? (known?.record ?? {}) : entry.ceiling;
    return { realm, username, document: isOwnerless ? undefined : documentOf(asOwner(entry)) };
  },
  claimsOf(planned) {
    const { keycloak, realm } = planned.facts.entry.ceiling;
    return newClaimsOf(planned).map((claim) => JSON.stringify([keycloak, realm, claim]));
  },
  inTurn,
};

/** Plans again those keys that come after others: one whose account is taken, and one that waits for a name or an email. */
async function inTurn(
  first: readonly Planned<Accounts>[],
  plan: (documents: AccountDocuments, deleted: ReadonlySet<string>) => Promise<Planned<Accounts>>,
): Promise<Planned<Accounts>[]> {
  const taken = first.flatMap(({ steps }) => steps.filter(({ note }) => TAKING.includes(note?.reason ?? '')));
  const isTaken = ({ facts: { known, takes }, steps }: Planned<Accounts>): boolean =>
    known !== undefined &&
    !takes &&
    taken.some((step) => !steps.includes(step) && sameUser(step.subject, known.record));
  const waits = ({ verdict }: Planned<Accounts>): boolean =>
    isFor(verdict, 'WaitingForName', 'NameReserved', 'EmailTaken', 'LinkTaken');

  const settled = first.filter((each) => !isTaken(each));
  const deleted = new Set(
    settled.flatMap(
      ({ steps, facts }) =>
        (steps.some(({ write }) => write?.type === 'delete') && accountIn(facts)?.account.id) || [],
    ),
  );
  function again({ documents }: Planned<Accounts>, steps: readonly Step[]): Promise<Planned<Accounts>> {
    const records = documents.records
      .filter(
        ({ record }) => !steps.some(({ subject, done }) => done === 'drop' && sameUser(subject, record)),
      )
      .map((each) => ({ ...each, record: recordAfter(each.record, steps) }));
    return plan({ ...documents, records }, deleted);
  }
  const leaving = settled.filter(
    ({ facts }) => facts.wanted === undefined || facts.known?.record.life.id === undefined,
  );
  const freeing = leaving.flatMap(({ steps }) => (steps.some(({ record }) => record) ? [] : steps));
  const plans: Planned<Accounts>[] = [];
  for (const each of first) {
    if (isTaken(each)) plans.push(await again(each, taken));
    else if (!waits(each)) plans.push(each);
  }
  // Those that wait come last, since their steps follow the ones that free them.
  for (const each of settled.filter(waits)) {
    const own = isFor(each.verdict, 'WaitingForName') ? each.steps : [];
    const next = await again(each, [
      ...new Set([...freeing.filter((step) => !each.steps.includes(step)), ...own]),
    ]);
    plans.push({ ...next, steps: [...own, ...next.steps] });
  }
  return plans;
}

const TAKING = ['Moved', 'Restored', 'Adopted'];

/** The username, and the email, that the steps would be the first to give the entry. */
function newClaimsOf({ facts: { entry, known, takes, wanted }, steps }: Planned<Accounts>): string[] {
  if (entry.type !== 'declared' || wanted?.type !== 'reachable') return [];
  const hasName = known && !takes && sameUser(known.record, entry.spec);
  const takesName =
    !hasName && steps.some(({ record, intent }) => (record ?? intent)?.owner?.entry === entry.id);
  const emails = steps.flatMap(({ write }) => (write?.type === 'create' && write.profile.email) || []);
  return [...(takesName ? [entry.spec.username] : []), ...(wanted.info.duplicateEmails ? [] : emails)];
}
