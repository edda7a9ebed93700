// What `apply` refuses of an assignment that is valid by itself: to part it from its account.
import type { Proposal } from '../../kind/kind.ts';
import { Refusal } from '../../kind/refusal.ts';
import { textAt } from '../../reconcile/json.ts';
import { requestContext } from '../server/context.ts';
import type { KeycloakOptions } from '../server/servers.ts';
import { boundAccount } from './binding.ts';
import { assignmentId, parseAssignment } from './record.ts';
import { requestIn } from './request.ts';
import { boundElsewhere, isAbout } from './term.ts';

/** It reads nothing unless the username changes. That is fine for a rename, and until an account has been found. */
export async function admitAssignment(options: KeycloakOptions, { draft, stored }: Proposal): Promise<void> {
  const usernameIn = (document: unknown): string | undefined =>
    textAt(document, 'spec', 'username')?.toLowerCase();
  if (stored === undefined || usernameIn(draft) === usernameIn(stored)) return;
  const context = requestContext(options, draft.partitionKey);
  const record = parseAssignment(await context.stores.state.read(draft.partitionKey, assignmentId(draft.id)));
  if (!record?.account || record.end || !isAbout(record, requestIn(stored))) return;
  const account = await boundAccount(context, draft.id, record);
  const entry = account?.owner && (await context.read(account.owner.entry));
  if ([record.account.username, account?.username, usernameIn(entry)].includes(usernameIn(draft))) return;
  const { message } = boundElsewhere({
    ...record.account,
    username: account?.username ?? record.account.username,
  });
  throw new Refusal(409, `spec.username: ${message}; after a rename, apply the user's document first`);
}
