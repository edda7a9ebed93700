// A sync only makes keys due. The timers run them.
import pMap from 'p-map';
import { keyOf } from '../identity/documents.ts';
import { IDENTITY_PASSES } from '../identity/passes.ts';
import type { Key } from '../reconcile/wakes.ts';
import type { Runtime } from '../runtime/pass.ts';
import { requestRun } from '../runtime/records.ts';
import type { Document } from '../runtime/store.ts';
import { isIgnored } from './declare-resource.ts';
import type { ApiKind } from './kinds.ts';
import { ACTION_PASS, actionsOfSlice, entriesOfAction, KEYCLOAK_PASS, ownKey } from './related.ts';

const AT_ONCE = { concurrency: 10 };

/** With `checkUsers`, an action's user is checked against the server too. An audit checks them all at less cost. */
export async function requestSync(
  runtime: Runtime,
  kind: ApiKind,
  documents: readonly Document[],
  { checkUsers }: { checkUsers: boolean },
): Promise<void> {
  const force = (pass: string, key: Key): Promise<void> => requestRun(runtime, pass, key, { force: true });
  async function syncAction(action: Document): Promise<void> {
    const entries = checkUsers ? await entriesOfAction(runtime.stores, action) : [];
    for (const entry of entries) await force(KEYCLOAK_PASS, ownKey(entry));
    await force(ACTION_PASS, ownKey(action));
  }
  async function sync(document: Document): Promise<unknown> {
    if (isIgnored(kind, document)) return undefined;
    switch (kind.kind) {
      case 'Cluster':
      case 'ServiceProviderCluster': {
        const key = keyOf(document);
        return key && Promise.all(IDENTITY_PASSES.map((pass) => force(pass, key)));
      }
      case 'Keycloak':
      case 'KeycloakUser':
        return force(KEYCLOAK_PASS, ownKey(document));
      case 'SharedServiceSlice':
        return pMap(await actionsOfSlice(runtime.stores, document), syncAction, AT_ONCE);
      case 'SharedServiceAction':
        return syncAction(document);
    }
  }
  await pMap(documents, sync, AT_ONCE);
}
