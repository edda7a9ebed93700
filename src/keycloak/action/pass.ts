// An action finds its slice, keeps one entry, and reports what becomes of that.
import { at, objectAt, sameJson, textAt } from '../../reconcile/json.ts';
import { documentId, nameInId } from '../../reconcile/names.ts';
import { deletingSince, environmentOf, isDeleting, type Resource } from '../../reconcile/resource.ts';
import { blocked, type Verdict } from '../../reconcile/status.ts';
import { quote } from '../../reconcile/text.ts';
import { patience } from '../../reconcile/time.ts';
import { digest } from '../../runtime/digest.ts';
import type { Handler, Remains, RunContext } from '../../runtime/handler.ts';
import type { Runtime } from '../../runtime/pass.ts';
import { parseResource, specHash, verdictOf, type Shape } from '../../runtime/resources.ts';
import type { Document, Draft } from '../../runtime/store.ts';
import { readCeiling } from '../access/ceiling.ts';
import { refusalMemo, standingRefusal } from '../account/entry.ts';
import { secretIn } from '../account/kind.ts';
import { changed } from '../account/plan/ownership.ts';
import { isInUse } from '../account/plan/patch.ts';
import { readLock } from '../engine/document-lock.ts';
import { wakeEntry } from '../engine/wake.ts';
import { ACTION, KEYCLOAK, SLICE, USER, type ActionSpec, type UserSpec } from '../kinds.ts';
import { entryName, sameRealm, SLICE_LABEL } from '../names.ts';
import { inProgress } from '../reasons.ts';
import { notListed } from '../server/servers.ts';
import { declare, discard, entryFor, markModified, recover } from './entries.ts';
import { sliceKind } from './kind.ts';
import { deletionPolicyOf, parseParams } from './params.ts';
import {
  actionVerdict,
  beyondSlice,
  detailOf,
  isOurAction,
  WAITING,
  withinAnySlice,
  withinCeiling,
  withinSlice,
  withListsOf,
  withPending,
  withPolicy,
} from './rules.ts';

type Request = { readonly spec: UserSpec; readonly keycloak: Document } | { readonly refusal: Verdict };

export function actionHandler(runtime: Runtime): Handler<ActionSpec, RunContext> {
  const { clock, settings } = runtime;

  async function createOrUpdate(action: Resource<ActionSpec>, context: RunContext): Promise<Verdict> {
    const { client, event, run } = context;
    client.skipSweep();
    const children = await client.children();
    // The entry may have been refused since this spec was last looked at, and an edit of the slice must not ask again.
    const waited = context.document && verdictOf(context.document)?.reason === WAITING ? children : [];
    const standing =
      standingRefusal(context.document, run.memo) ??
      waited.map((each) => standingRefusal(each)).find(Boolean);
    await run.remember(refusalMemo(context.document, standing));
    const refuse = async (verdict: Verdict): Promise<Verdict> =>
      refused(verdict, await withdraw(action, action.spec, context));
    const request = standing ? { refusal: standing } : await requestOf(action, context);
    if ('refusal' in request) return refuse(request.refusal);

    const { spec, keycloak } = request;
    const [remembered] = client.childIds;
    const isNew = remembered === undefined && action.status.phase === undefined;
    const isInPlace = children.every((each) =>
      sameJson([at(each.spec, 'keycloak'), at(each.spec, 'realm')], [spec.keycloak, spec.realm]),
    );
    const { entries, lost, account } =
      isInPlace && (children.length > 0 || isNew)
        ? { entries: children, lost: [] }
        : await recover(runtime, action, context);
    if (account && isInUse(account) && !sameRealm(account, spec) && !entries.some(isDeleting))
      return refuse({ phase: 'failed', ...changed(account, spec) });
    // Format 1 made a second entry for a new name. The one that stays takes over the other's records.
    const live = entries.filter((entry) => !isDeleting(entry));
    const kept = live.find((entry) => textAt(entry, 'spec', 'username') === spec.username) ?? live[0];
    const extra = live.filter((entry) => entry !== kept);
    for (const entry of extra) await run.store.remove(entry);
    const leaving = entries.filter(isDeleting);
    if (kept === undefined && leaving.length > 0) return waitingToGo(leaving);

    const id = kept?.id ?? lost[0]?.owner.entry;
    const name = id === undefined ? entryName(action.name) : nameInId(id);
    const entry = await declare(runtime, context, name, spec, action.spec.slice);
    if (client.changed) {
      event('Declared', `declared user ${quote(spec.username)} as KeycloakUser ${name}`);
      await markModified(runtime, keycloak);
    }
    // The audit forces a run when it finds a record of this action whose entry is gone.
    const hasLostEntry = run.forced && !isNew && (await recover(runtime, action, context)).lost.length > 0;
    if (extra.length > 0 || hasLostEntry) await wakeEntry(runtime, action.namespace, entry.id);

    const verdict = actionVerdict(verdictOf(entry), spec.keycloak);
    await run.remember(refusalMemo(context.document, verdict));
    if (verdict.phase === 'complete' && leaving.length > 0) return waitingToGo(leaving);
    const fields = secretIn(entry);
    // The entry's changes wake the action, so looking again is only for an entry that is removed outright.
    return { ...verdict, fields, after: verdict.phase === 'in-progress' ? settings.maxBackoff : undefined };
  }

  /** Passes on a lock-out, and whatever the params or the slice no longer allow. Returns the entries. */
  async function withdraw(
    action: Omit<Remains, 'document'>,
    spec: unknown,
    context: RunContext,
  ): Promise<Draft[]> {
    const { client } = context;
    const ceiling = readCeiling(at(spec, 'params'));
    const sliceSpec = async (name: string | undefined): Promise<unknown> =>
      name === undefined ? undefined : (await client.get({ kind: SLICE.kind, name }))?.spec;
    const { entries, lost, account } = await recover(runtime, action, context);
    const live: Draft[] = entries.filter((each) => !isDeleting(each));
    // An entry that was removed outright comes back, with no more than the account is known to have been given.
    const record = lost.find(
      (each) => each === account && (each.life.stage === 'live' || (isInUse(each) && ceiling.lockOut)),
    );
    if (entries.length === 0 && record) live.push(entryFor(record, action, ceiling));
    const written: Draft[] = [];
    for (const entry of live) {
      const name = nameInId(entry.id);
      // Any edit of an entry that was refused a name would ask for it again.
      const isRefused =
        (standingRefusal(entry) ?? standingRefusal(context.document, context.run.memo)) !== undefined;
      if (isRefused && !account) continue;
      const parsed = parseResource(USER, entry);
      if (!parsed.ok) {
        // Its pass reads a lock-out from a malformed entry too.
        if (ceiling.lockOut)
          await client.apply({ kind: USER.kind, name, spec: { ...objectAt(entry, 'spec'), enabled: false } });
        continue;
      }
      const before = parsed.value.spec;
      const [own, named] = [textAt(entry, ...SLICE_LABEL), textAt(spec, 'slice')];
      const asked = await sliceSpec(named);
      // Another slice of the same realm has the same user, and so its limits hold from now on.
      const moves =
        named === own || (at(asked, 'keycloak') === before.keycloak && at(asked, 'realm') === before.realm);
      const [label, slice] = moves ? [named, asked] : [own, await sliceSpec(own)];
      const listed = withListsOf(before, ceiling, account);
      const narrowed = withPolicy(
        withinCeiling(withinAnySlice(listed, slice), ceiling),
        deletionPolicyOf(spec),
      );
      const after = isRefused ? { ...narrowed, renamedFrom: undefined } : narrowed;
      const isSame = entries.length > 0 && sameJson(after, before) && label === own;
      written.push(isSame ? entry : await declare(runtime, context, name, after, label));
    }
    return written;
  }

  async function remove(action: Remains, context: RunContext): Promise<Verdict | undefined> {
    const { client, run } = context;
    client.skipSweep();
    const { entries, lost } = await recover(runtime, action, context);
    if (entries.length + lost.length === 0) {
      // Else the next action of this name would get the lock, for whomever it asks.
      const lock = await readLock(
        runtime.stores.state,
        action.namespace,
        documentId(ACTION.kind, action.name),
      );
      if (lock) await runtime.stores.state.remove(lock.stored);
      return undefined;
    }
    if (action.document === undefined) {
      const successor = await run.store.read(action.namespace, documentId(ACTION.kind, action.name));
      // A restore looks just like this, so it is pruning that deletes the user, within maxPrune.
      if (successor === undefined || environmentOf(successor) === action.environment) {
        const message = 'the action is missing; an audit will prune its user';
        const after = successor ? 0 : settings.requeueAfter;
        return { phase: 'in-progress', reason: 'Missing', message, after };
      }
    }

    const policy = deletionPolicyOf(action.document?.spec);
    // An account that is to stay must first lose what the action no longer gives it.
    const retains =
      action.document &&
      entries.some(
        (entry) => !isDeleting(entry) && (policy ?? at(entry, 'spec', 'deletionPolicy')) === 'retain',
      );
    if (retains) await withdraw(action, action.document?.spec, context);
    const leaving: Document[] = [];
    for (const entry of await client.children())
      leaving.push(await discard(runtime, context, entry, entry, policy));
    // Any entry of the action takes over the records of those that are gone.
    if (lost[0] && entries.length === 0)
      leaving.push(await discard(runtime, context, entryFor(lost[0], action), undefined, policy));
    if (!entries.every(isDeleting)) {
      const keycloak = await client.get({
        kind: KEYCLOAK.kind,
        name: textAt(leaving[0], 'spec', 'keycloak') ?? '',
      });
      if (keycloak) await markModified(runtime, keycloak);
    }
    return waitingToGo(leaving);
  }

  function waitingToGo(entries: readonly Document[]): Verdict {
    const users = entries.map(
      (entry) => `user ${quote(textAt(entry, 'spec', 'username') ?? nameInId(entry.id))}`,
    );
    const detail = entries.map((entry) => detailOf(verdictOf(entry))).find(Boolean) ?? '';
    const after = patience(Math.max(...entries.map(deletingSince)), clock.now());
    return inProgress('Deleting', `waiting for ${users.join(' and ')} to be removed${detail}`, after);
  }

  return {
    ...ACTION,
    owns: [USER.kind],
    reads: [sliceKind, KEYCLOAK],
    // A Keycloak's status changes with every user. Neither that nor a slice's is anything to an action.
    fingerprint: (document) =>
      document.kind === KEYCLOAK.kind || document.kind === SLICE.kind
        ? digest(document._rid, specHash(document), isDeleting(document))
        : document._etag,
    accepts: isOurAction,
    createOrUpdate,
    delete: remove,
    async whileMalformed(action, verdict, context) {
      const entries = await withdraw(action, action.document?.spec, context);
      return refused(verdict, entries);
    },
  };
}

/** Its user lives on, and their secret can move. */
function refused(verdict: Verdict, entries: readonly Draft[]): Verdict {
  return { ...withPending(verdict, entries.map(verdictOf)), fields: entries[0] && secretIn(entries[0]) };
}

/** The entry that the action asks for, or why it cannot have it. */
async function requestOf(action: Resource<ActionSpec>, context: RunContext): Promise<Request> {
  const account = parseParams(action.spec.params);
  if (!account.ok) return { refusal: { phase: 'failed', reason: 'BadParams', message: account.message } };
  const slice = await lookUp(SLICE, action.spec.slice, action, context);
  if ('refusal' in slice) return slice;
  const { keycloak: name, realm } = slice.spec;
  const keycloak = await lookUp(KEYCLOAK, name, action, context);
  if ('refusal' in keycloak) return keycloak;
  if (!keycloak.spec.realms.some((each) => each.name === realm))
    return { refusal: blocked(notListed(name, realm).message) };

  const beyond = beyondSlice(account.value, slice.spec);
  if (beyond.length > 0) {
    const message = `slice ${action.spec.slice} does not allow ${beyond.join(', ')}`;
    return { refusal: { phase: 'failed', reason: 'NotAllowed', message } };
  }
  return {
    spec: withinSlice({ keycloak: name, realm, ...account.value }, slice.spec),
    keycloak: keycloak.document,
  };
}

async function lookUp<Spec>(
  kind: Shape<Spec>,
  name: string,
  { namespace, environment }: Resource<ActionSpec>,
  { run }: RunContext,
): Promise<{ spec: Spec; document: Document } | { refusal: Verdict }> {
  const document = await run.store.read(namespace, documentId(kind.kind, name));
  const what = `${kind.kind} ${name}`;
  if (document === undefined || environmentOf(document) !== environment) {
    const where = document ? `environment ${quote(environment)}` : `namespace ${quote(namespace)}`;
    return { refusal: blocked(`waiting for ${what}, which is not in ${where}`) };
  }
  if (isDeleting(document)) return { refusal: blocked(`${what} is being deleted`) };
  const parsed = parseResource(kind, document);
  return parsed.ok
    ? { spec: parsed.value.spec, document }
    : { refusal: blocked(`${what} is malformed: ${parsed.message}`) };
}
