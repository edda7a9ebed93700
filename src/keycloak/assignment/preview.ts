// What an assignment that has been applied or deleted in a rehearsal comes to.
import type { Diff } from '../../contract/batches.ts';
import { nameInId } from '../../reconcile/names.ts';
import { quote } from '../../reconcile/text.ts';
import { timestamp } from '../../reconcile/time.ts';
import { describeName, namesIn } from '../access/grants.ts';
import { keyOf } from '../account/records.ts';
import type { Forecast } from '../engine/preview.ts';
import { isFor } from '../reasons.ts';
import type { Context } from '../server/context.ts';
import { settle, type Settled } from './settle.ts';
import { statusOf } from './status.ts';
import type { Standing } from './term.ts';

interface Asker {
  readonly isBroker: boolean;
  /** Whether a document that is not in the rehearsal declares this username. */
  isDeclared(this: void, username: string): boolean;
}

/** `account` is the key whose plan has the rest. A broker gets none, and is told only what the assignment itself gives. */
export async function previewAssignment(
  context: Context,
  id: string,
  { isBroker, isDeclared }: Asker,
): Promise<Partial<Forecast & Pick<Diff, 'notes'>> & { account?: string }> {
  const settled = await settle(context, id, await context.stores.services.read(context.namespace, id));
  if (settled === undefined) return {};
  const { record, request, offer, obstacle, account } = settled;
  // What is left for the account's key is in that key's plan.
  const { verdict, standing } = statusOf(id, { ...settled, account: undefined });
  const { keycloak = '', realm = '' } = record.account ?? offer ?? {};
  const username = account?.username ?? request?.spec?.username ?? '';
  const isComing =
    isFor(obstacle, 'WaitingForUser') || (isFor(obstacle, 'UnknownUser') && isDeclared(username));
  const { phase, reason, message } = verdict;
  const isSound = phase === 'complete' || isComing;

  const details = isBroker || isComing ? ownChanges(settled, standing, isComing) : [];
  const change = { effect: 'update' as const, irreversible: false, keycloak, realm, username, touches: true };
  const news = isComing ? `it waits for user ${quote(username)} to be ready` : message;
  return {
    account: account && !isBroker ? keyOf(account) : undefined,
    changes: details.length > 0 ? [{ ...change, details }] : [],
    problems: isSound ? [] : [{ realm, username, document: id, message, reason }],
    notes: isSound && isNews(settled, standing) ? [`assignment ${nameInId(id)}: ${news}`] : [],
  };
}

/** How what it gives would differ from what its status says, with no look at what the account holds. */
function ownChanges({ request, offer }: Settled, { state, gives }: Standing, isComing: boolean): string[] {
  const { told, spec } = request ?? {};
  const beginsAtOnce = isComing && !offer?.profile?.approvers && spec?.startsAt === undefined;
  const before = namesIn((told?.state === 'active' && told.gives) || {}).map(describeName);
  const after = namesIn(((state === 'active' || beginsAtOnce) && gives) || {}).map(describeName);
  return [
    ...before.filter((each) => !after.includes(each)).map((each) => `no longer assign ${each}`),
    ...after.filter((each) => !before.includes(each)).map((each) => `${isComing ? 'add' : 'assign'} ${each}`),
  ];
}

/** Its state, its end or its need of an approval may change with no step to show for it. */
function isNews(
  { record: { term }, request }: Settled,
  { state, awaitsApproval = false }: Standing,
): boolean {
  if (request === undefined || request.isDeleting) return false;
  const { told } = request;
  const ends = term?.ends === undefined ? undefined : timestamp(term.ends);
  return state !== told?.state || ends !== told.expiresAt || (awaitsApproval && !told.awaitsApproval);
}
