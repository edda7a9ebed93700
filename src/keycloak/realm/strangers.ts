// Whether an account that one Keycloak resource does not know is nobody's. Deleting it cannot be undone.
import { at, textAt } from '../../reconcile/json.ts';
import { documentId } from '../../reconcile/names.ts';
import { verdictOf } from '../../runtime/resources.ts';
import { scan, type Document, type Stores } from '../../runtime/store.ts';
import { ACTION, SLICE, USER } from '../kinds.ts';
import type { Account } from '../ports.ts';
import { namesakes } from '../user/documents.ts';
import { ceilingOf } from '../user/plan/ceiling.ts';
import { isFor, isMisplaced } from '../user/plan/verdicts.ts';
import type { Subject } from './audit.ts';
import { newMemo } from './catalog.ts';

const IDS_PER_QUERY = 100;

/** Leaves out those that are on record in any namespace, and those that a document with a slip in it may mean. */
export async function unclaimed(
  stores: Stores,
  subject: Subject,
  realm: string,
  accounts: readonly Account[],
): Promise<Account[]> {
  if (accounts.length === 0) return [];
  const meant = await namesInStuckDocuments(stores, subject, realm);
  const recorded = new Set<unknown>();
  for (let first = 0; first < accounts.length; first += IDS_PER_QUERY) {
    const ids = accounts.slice(first, first + IDS_PER_QUERY).map(({ id }) => id);
    for await (const { userId } of scan(stores.state, { where: [['userId', 'in', ids]] }))
      recorded.add(userId);
  }
  return accounts.filter(({ id, username }) => !recorded.has(id) && !meant.has(username));
}

/** The last look before a deletion: whether any document or record may be this account's, read afresh. */
export async function isClaimed(
  stores: Stores,
  subject: Subject,
  realm: string,
  account: Account,
): Promise<boolean> {
  if ((await unclaimed(stores, subject, realm, [account])).length === 0) return true;
  const user = { keycloak: subject.name, realm, username: account.username };
  return (await namesakes(stores, subject.namespace, user)).length > 0;
}

/** A refused action has no entry, and a mistyped slice, Keycloak or realm hides where a document's user is. */
async function namesInStuckDocuments(
  { services }: Stores,
  { namespace, name }: Subject,
  realm: string,
): Promise<Set<string | undefined>> {
  const once = newMemo();
  const isHere = (place: unknown): boolean => at(place, 'keycloak') === name && at(place, 'realm') === realm;
  async function mayBeHere(document: Document): Promise<boolean> {
    const verdict = verdictOf(document);
    if (isFor(verdict, 'AlreadyDeclared')) return false;
    if (verdict?.phase !== 'failed' || isMisplaced(verdict)) return true;
    if (document.kind === USER.kind) return isHere(document.spec);
    const id = documentId(SLICE.kind, textAt(document, 'spec', 'slice') ?? '');
    const slice = await once(id, () => services.read(namespace, id));
    return slice === undefined || isHere(slice.spec);
  }

  const names = new Set<string | undefined>();
  const where = [
    ['status.phase', 'in', ['blocked', 'failed']],
    ['kind', 'in', [ACTION.kind, USER.kind]],
  ] as const;
  for await (const document of scan(services, { partition: namespace, where })) {
    if (await mayBeHere(document)) names.add(ceilingOf(document).username);
    // After a restore of `state`, the status is all that tells of the account.
    const account = at(document, 'status', 'account');
    if (isHere(account)) names.add(textAt(account, 'username'));
  }
  return names;
}
