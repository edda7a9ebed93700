// What an assignment that has been applied or deleted in a rehearsal comes to.
import type { Diff } from '../../contract/batches.ts';
import { nameInId } from '../../reconcile/names.ts';
import { quote } from '../../reconcile/text.ts';
import { timestamp } from '../../reconcile/time.ts';
import { describeName, namesIn, type Lists } from '../access/grants.ts';
import { keyOf } from '../account/records.ts';
import type { Forecast } from '../engine/preview.ts';
import { isFor } from '../reasons.ts';
import type { Context } from '../server/context.ts';
import { settle } from './settle.ts';
import { statusOf } from './status.ts';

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
  const { verdict, standing } = statusOf(id, { ...settled, account: undefined });
  const { keycloak = '', realm = '' } = record.account ?? offer ?? {};
  const username = account?.username ?? request?.spec?.username ?? '';
  const isComing =
    isFor(obstacle, 'WaitingForUser') || (isFor(obstacle, 'UnknownUser') && isDeclared(username));
  const { told } = request ?? {};
  const described = (state: string | undefined, gives: Lists = {}): string[] =>
    state === 'active' ? namesIn(gives).map(describeName) : [];
  const waits = offer?.profile?.approvers !== undefined || request?.spec?.startsAt !== undefined;
  const [before, after] = [
    described(told?.state, told?.gives),
    described(isComing && !waits ? 'active' : standing.state, standing.gives),
  ];
  const details = [
    ...before.filter((each) => !after.includes(each)).map((each) => `no longer assign ${each}`),
    ...after.filter((each) => !before.includes(each)).map((each) => `${isComing ? 'add' : 'assign'} ${each}`),
  ];
  const change = {
    effect: 'update' as const,
    irreversible: false,
    keycloak,
    realm,
    username,
    details,
    touches: true,
  };

  const { phase, reason, message } = verdict;
  const isNews =
    standing.state !== told?.state ||
    (standing.awaitsApproval && !told.awaitsApproval) ||
    (record.term?.ends === undefined ? undefined : timestamp(record.term.ends)) !== told.expiresAt;
  const news = isComing ? `it waits for user ${quote(username)} to be ready` : message;
  return {
    account: account && !isBroker ? keyOf(account) : undefined,
    changes: (isBroker || isComing) && details.length > 0 ? [change] : [],
    problems: phase === 'complete' || isComing ? [] : [{ realm, username, document: id, message, reason }],
    notes:
      (phase === 'complete' || isComing) && isNews && request && !request.isDeleting
        ? [`assignment ${nameInId(id)}: ${news}`]
        : [],
  };
}
