// What the run that a changed document wakes will read, so that one query can fetch it.
import { at, textAt } from '../reconcile/json.ts';
import { documentId, nameInId } from '../reconcile/names.ts';
import { environmentOf, generationOf, isDeleting, ownerOf } from '../reconcile/resource.ts';
import { ownedBy } from '../runtime/janitor-client.ts';
import type { PassWake } from '../runtime/pass.ts';
import { verdictOf } from '../runtime/resources.ts';
import type { Document } from '../runtime/store.ts';
import { ACTION, KEYCLOAK, SLICE, USER } from './kinds.ts';
import { entryName, SLICE_LABEL } from './names.ts';
import { unsettledOf } from './realm/pass.ts';
import { isFor } from './reasons.ts';

type Guess = Pick<PassWake, 'expects' | 'isFirst'>;

/** For the run of an action, from the action itself or from its entry. */
export function ofActionRun(document: Document): Guess {
  const isAction = document.kind === ACTION.kind;
  const name = isAction ? nameInId(document.id) : ownerOf(document)?.name;
  if (name === undefined) return {};
  const ids = [
    ...idOf(ACTION, name),
    ...(isAction
      ? [...idOf(SLICE, textAt(document, 'spec', 'slice')), ...idOf(USER, entryName(name))]
      : namedBy(document)),
  ];
  return {
    expects: { ids, queries: [ownedBy({ kind: ACTION.kind, name })] },
    isFirst: isAction && at(document, 'status', 'phase') === undefined && generationOf(document) === 1,
  };
}

export function ofEntryRun(entry: Document): Guess {
  const isFirst = generationOf(entry) === 1 && !isDeleting(entry) && isFor(verdictOf(entry), 'Queued');
  // Two point reads cost less than a query.
  return { expects: ownerOf(entry) && { ids: [entry.id, ...namedBy(entry)] }, isFirst };
}

/** An action marks it when few entries are under way, and its run then counts those. */
export function ofKeycloakRun(keycloak: Document): Guess {
  if (at(keycloak, 'status', 'phase') !== 'modified') return {};
  const { id, partitionKey: namespace } = keycloak;
  const { where } = unsettledOf({
    namespace,
    name: nameInId(id),
    environment: environmentOf(keycloak) ?? '',
  });
  return { expects: { ids: [id], queries: [where] } };
}

function namedBy(entry: Document): string[] {
  return [
    ...idOf(SLICE, textAt(entry, ...SLICE_LABEL)),
    ...idOf(KEYCLOAK, textAt(entry, 'spec', 'keycloak')),
  ];
}

function idOf({ kind }: { kind: string }, name: string | undefined): string[] {
  return name === undefined ? [] : [documentId(kind, name)];
}
