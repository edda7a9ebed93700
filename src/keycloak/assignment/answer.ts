// An approver's answer. It is stored in the assignment's record, where nobody who writes documents can put one.
import type { Origin } from '../../contract/history.ts';
import { Refusal } from '../../kind/refusal.ts';
import { textAt } from '../../reconcile/json.ts';
import { nameInId } from '../../reconcile/names.ts';
import { verdictOf } from '../../runtime/resources.ts';
import type { Document } from '../../runtime/store.ts';
import { requestContext } from '../server/context.ts';
import type { KeycloakOptions } from '../server/servers.ts';
import { boundAccount } from './binding.ts';
import { assignmentId, parseAssignment, saveAssignment } from './record.ts';
import { readOffer, requestIn } from './request.ts';
import {
  advance,
  approved,
  describeEnd,
  ended,
  isAbout,
  isRestored,
  standingOf,
  withdrawnLately,
} from './term.ts';

export interface Answer {
  readonly verb: 'approve' | 'deny';
  readonly by: Origin;
}

/** The assignment's key must run afterwards. Throws `ConflictError` if its record has changed meanwhile. */
export async function answerAssignment(
  options: KeycloakOptions,
  document: Document,
  { verb, by }: Answer,
): Promise<void> {
  const { stores, clock } = options.runtime;
  const { id, partitionKey: namespace } = document;
  const name = `assignment ${nameInId(id)}`;
  const principal = by.principal?.toLowerCase();
  if (principal === undefined)
    throw new Refusal(403, `a function key cannot ${verb}; sign in as one of the profile's approvers`);
  const context = requestContext(options, namespace);
  const request = requestIn(document);
  const { offer, problem } = await readOffer(context, request);
  if (offer === undefined) throw new Refusal(409, `${name} cannot be answered: ${problem}`);
  const { profile } = offer;
  if (!profile?.approvers) throw new Refusal(409, `${name} needs no approval; to end it, delete it`);
  if (!profile.approvers.some((each) => each.toLowerCase() === principal))
    throw new Refusal(403, `you are not among the approvers of profile ${profile.name}`);

  const stored = await stores.state.read(namespace, assignmentId(id));
  const before = parseAssignment(stored);
  if (!before || !isAbout(before, request) || isRestored(before, request))
    throw new Refusal(409, `idsync has yet to look at ${name}; try again in a moment`);
  const facts = { request, offer, now: clock.now() };
  const record = advance(before, facts);
  if (verb === 'deny' && record.end?.why === 'denied') return;
  if (record.end) throw new Refusal(409, `${name} is over: ${describeEnd(record.end)}`);
  if (verb === 'deny') {
    await saveAssignment(stores.state, document, stored, ended(record, 'denied', facts.now, by));
    return;
  }

  const account = await boundAccount(context, id, record);
  const entry = account?.owner && (await context.read(account.owner.entry));
  const names = [request.spec?.username, account?.username, textAt(entry, 'spec', 'email')];
  // The name that comes with a key is not checked, but whoever gave their own has asked.
  const isOwn =
    record.askers.some((each) => each.toLowerCase() === principal) ||
    [...names, record.asked.by?.actor].some((each) => each?.toLowerCase() === by.actor.toLowerCase());
  if (isOwn) throw new Refusal(403, `${name} is your own request, so another approver must approve it`);
  if (withdrawnLately(record, facts.now).some(({ spec }) => spec !== request.hash))
    throw new Refusal(
      409,
      `${name} was another request within the last day, which you may have in mind; have it asked for under another name`,
    );
  const { awaitsApproval, fault } = standingOf(record, facts, account?.username);
  if (fault || !account) {
    const why = fault?.message ?? verdictOf(document)?.message ?? 'its user has yet to be found';
    throw new Refusal(409, `${name} cannot be approved yet: ${why}`);
  }
  if (awaitsApproval) await saveAssignment(stores.state, document, stored, approved(record, by, facts));
}
