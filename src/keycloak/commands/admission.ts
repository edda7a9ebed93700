// What `apply` refuses of a document that is valid by itself: to part it from its account, or to take another's.
import type { Proposal } from '../../kind/kind.ts';
import { Refusal } from '../../kind/refusal.ts';
import { sameJson, textAt } from '../../reconcile/json.ts';
import { documentId, nameInId } from '../../reconcile/names.ts';
import { environmentOf } from '../../reconcile/resource.ts';
import { counted, quote } from '../../reconcile/text.ts';
import type { Draft } from '../../runtime/store.ts';
import { ceilingOf, readCeiling, type Ceiling } from '../access/ceiling.ts';
import { effective } from '../access/effective.ts';
import { nobodyAt } from '../account/entry.ts';
import { lookUp, unknown } from '../account/lookup.ts';
import { changed, documentOf, means } from '../account/plan/ownership.ts';
import { isInUse } from '../account/plan/patch.ts';
import { findRecords, ofDocuments, type StoredRecord } from '../account/records.ts';
import { SLICE, USER } from '../kinds.ts';
import { sameRealm } from '../names.ts';
import { requestContext } from '../server/context.ts';
import type { KeycloakOptions } from '../server/servers.ts';

/** For an entry or an action. It reads nothing unless the edit is about who the user is. */
export async function admitUser(
  options: KeycloakOptions,
  { draft, stored, mayTake }: Proposal,
): Promise<void> {
  const { stores } = options.runtime;
  const { partitionKey: namespace, id } = draft;
  const said = saidBy(draft);
  if (stored ? sameJson(said, saidBy(stored)) : said.movedFrom === undefined) return;
  const slice =
    said.slice === undefined
      ? undefined
      : await stores.services.read(namespace, documentId(SLICE.kind, said.slice));
  const { keycloak, realm } = draft.kind === USER.kind ? said : readCeiling(slice?.spec);
  const { username, renamedFrom, movedFrom } = said;

  const records = await findRecords(stores, namespace, ofDocuments(...new Set([id, movedFrom ?? id])));
  const own = records.find(
    (each) =>
      each.owner &&
      [each.owner.entry, documentOf(each.owner)].includes(id) &&
      isInUse(each) &&
      each.life.id &&
      !each.underWay.renameTo,
  );
  const asker = { ceiling: { ...said, keycloak, realm, lockOut: false }, environment: environmentOf(draft) };
  const taken = records.find(
    (each) => documentOf(each.owner ?? each.formerOwner ?? { entry: '' }) === movedFrom && means(asker, each),
  );
  // An account that is not there yet could turn out to be anybody's.
  const anybodys = { id: '', partitionKey: namespace, type: 'user', environment: asker.environment };
  if (movedFrom !== undefined && (taken || !own) && !mayTake(movedFrom, taken?.stored ?? anybodys))
    throw new Refusal(
      403,
      'movedFrom: names no document of yours that has this user; correct it or take it out, or ask an admin',
    );
  if (own === undefined) return;

  // What is missing or mistyped fails the document, and asks for no other account.
  const asks = {
    keycloak: keycloak ?? own.keycloak,
    realm: realm ?? own.realm,
    username: username ?? own.username,
    renamedFrom,
  };
  const isSame = [asks.username, renamedFrom].includes(own.username);
  if (sameRealm(own, asks) && (isSame || (await nameOnServer(options, own)) === username)) return;
  throw new Refusal(409, changed(own, asks).message);
}

function saidBy(document: Draft): Omit<Ceiling, 'lockOut'> & { slice?: string } {
  const { keycloak, realm, username, renamedFrom, movedFrom } = ceilingOf(document);
  return { keycloak, realm, username, renamedFrom, movedFrom, slice: textAt(document, 'spec', 'slice') };
}

/** An administrator may have renamed the account already. While that cannot be found out, `renamedFrom` still serves. */
async function nameOnServer(options: KeycloakOptions, record: StoredRecord): Promise<string | undefined> {
  const context = requestContext(options, record.stored.partitionKey);
  const { opened } = await context.open(record, record);
  if (opened.type === 'closed' || opened.type === 'missing') return undefined;
  const seen = await lookUp(
    context,
    { entry: nobodyAt(''), access: effective([], {}, 0) },
    record,
    opened,
    {},
  ).catch(unknown);
  return seen.type === 'found' ? seen.account.username : undefined;
}

/** A slice's accounts cannot follow it to another realm. */
export async function admitSlice(
  { runtime: { stores } }: KeycloakOptions,
  { draft, stored }: Proposal,
): Promise<void> {
  const placeOf = (slice: Draft): { keycloak: string; realm: string } => ({
    keycloak: textAt(slice, 'spec', 'keycloak') ?? '',
    realm: textAt(slice, 'spec', 'realm') ?? '',
  });
  if (stored === undefined || sameRealm(placeOf(draft), placeOf(stored))) return;
  const records = await findRecords(stores, draft.partitionKey, ['slice', '=', nameInId(draft.id)]);
  const [first, ...others] = records.filter(
    (each) => each.owner && each.life.id && isInUse(each) && !sameRealm(each, placeOf(draft)),
  );
  if (first === undefined) return;
  const whose = `its actions have ${counted(others.length + 1, 'user')} in realm ${quote(first.realm)} of Keycloak ${first.keycloak}`;
  throw new Refusal(
    409,
    `${whose}, and no account can change its realm or Keycloak; put that back, and for another realm apply a new document`,
  );
}
