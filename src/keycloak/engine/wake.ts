import type { Runtime } from '../../runtime/pass.ts';
import { requestRun } from '../../runtime/records.ts';
import { KEYCLOAK } from '../kinds.ts';

/** A change to a record shows in no feed, so whoever makes one has its key run. */
export function wakeEntry(runtime: Runtime, namespace: string, id: string): Promise<void> {
  return requestRun(runtime, KEYCLOAK.kind, { partition: namespace, name: id }, { force: false });
}
