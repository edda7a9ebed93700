import { quote } from '../../reconcile/text.ts';
import type { AccountSpec } from '../kinds.ts';
import type { Grant } from '../ports.ts';
import type { Fault, Reason } from '../user/plan/verdicts.ts';
import type { Catalog } from './catalog.ts';

/** The roles that a document names, each once, and a fault for each name that the realm does not have. */
export async function resolveRoles(
  spec: Pick<AccountSpec, 'roles' | 'clientRoles'>,
  catalog: Catalog,
): Promise<{ roles: Grant[]; faults: Fault[] }> {
  const roles = new Set<Grant>();
  const faults: Fault[] = [];
  const unknown = (reason: Reason, thing: string): number => faults.push(lacking(catalog, reason, thing));

  for (const name of spec.roles ?? []) {
    const role = (await catalog.roles()).find((each) => each.name === name);
    if (role) roles.add(role);
    else unknown('UnknownRole', `role ${quote(name)}`);
  }
  for (const [clientName, names] of Object.entries(spec.clientRoles ?? {})) {
    const client = (await catalog.clients()).find((each) => each.name === clientName);
    if (client === undefined) unknown('UnknownClient', `client ${quote(clientName)}`);
    for (const name of client ? names : []) {
      const role = (await catalog.roles(client)).find((each) => each.name === name);
      if (role) roles.add(role);
      else unknown('UnknownRole', `role ${quote(name)} of client ${quote(clientName)}`);
    }
  }
  return { roles: [...roles], faults };
}

export function lacking({ info }: Catalog, reason: Reason, thing: string): Fault {
  return { reason, message: `${thing} does not exist in realm ${quote(info.name)}` };
}
