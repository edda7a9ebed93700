// How a document in `services` is doing, from the document alone. Pure.
import { at, textAt } from '../reconcile/json.ts';
import { environmentOf, finalizersOf, isDeleting } from '../reconcile/resource.ts';
import { timestamp } from '../reconcile/time.ts';
import { parseResource, verdictOf } from '../runtime/resources.ts';
import type { Document } from '../runtime/store.ts';
import { pathOf } from './address.ts';
import { isIgnored, SPECS } from './declare-resource.ts';
import { addressOf } from './find.ts';
import { SLICES, USERS, type ServiceKind } from './kinds.ts';
import type { Summary } from './replies.ts';

export type Standing = Pick<Summary, 'state' | 'message' | 'observed'>;

export function resourceSummary(kind: ServiceKind, document: Document): Summary {
  const address = addressOf(kind, document);
  const isMisfiled = address.name === document.id;
  return {
    kind: kind.kind,
    name: (isMisfiled && textAt(document, 'metadata', 'name')) || address.name,
    path: pathOf(address),
    namespace: address.partition,
    environment: environmentOf(document),
    ...(kind === USERS && {
      realm: textAt(document, 'spec', 'realm'),
      username: textAt(document, 'spec', 'username'),
    }),
    secretName: textAt(document, 'status', 'secretName'),
    ...standingOf(kind, document),
    createdAt: textAt(document, 'metadata', 'creationTimestamp'),
    changedAt: timestamp(document._ts * 1000),
  };
}

function standingOf(kind: ServiceKind, document: Document): Standing {
  const verdict = verdictOf(document);
  if (isDeleting(document)) {
    const finalizers = `waiting for the finalizers ${JSON.stringify(finalizersOf(document))}`;
    const message = verdict && verdict.phase !== 'complete' ? verdict.message : finalizers;
    return { state: 'deleting', message, observed: true };
  }
  if (isIgnored(kind, document)) {
    return { state: 'ignored', message: 'it is for another service type', observed: true };
  }
  const parsed = parseResource(SPECS[kind.kind], document);
  if (!parsed.ok) {
    return {
      state: 'blocked',
      message: parsed.message,
      observed: kind === SLICES || verdict?.phase === 'blocked',
    };
  }
  if (kind === SLICES) {
    const [keycloak, realm] = ['keycloak', 'realm'].map((field) => textAt(document, 'spec', field));
    return { state: 'complete', message: `realm ${realm} of keycloak ${keycloak}`, observed: true };
  }
  if (verdict === undefined)
    return { state: 'in-progress', message: 'waiting for its pass', observed: false };
  if (verdict.phase === 'complete' && at(document, 'status', 'phase') === 'modified') {
    return { state: 'in-progress', message: 'its users have changed', observed: true };
  }
  return { state: verdict.phase, message: verdict.message, observed: true };
}
