import type { Client, Grant, ProfileRules, RealmApi, RealmInfo } from '../ports.ts';

/** What a realm offers its users. Each part is read when it is first needed. */
export interface Catalog {
  readonly info: RealmInfo;
  clients(this: void): Promise<Client[]>;
  roles(client?: Client): Promise<Grant[]>;
  groups(parent?: Grant): Promise<Grant[]>;
  group(path: string): Promise<Grant | undefined>;
  defaultGroups(): Promise<Grant[]>;
  implied(grant: Grant): Promise<Grant[]>;
  profileRules(): Promise<ProfileRules>;
  requiredActions(): Promise<string[]>;
}

/** Reads a key only if it has to. A key must always be asked for with the same type. */
export type Cached = <T>(key: string, read: () => Promise<T>) => Promise<T>;

export function catalogOf(api: RealmApi, info: RealmInfo, cached: Cached): Catalog {
  const clients = (): Promise<Client[]> => cached('clients', () => api.clients());
  return {
    info,
    clients,
    roles: (client) => cached(`roles ${client?.id ?? ''}`, () => api.roles(client)),
    groups: (parent) => cached(`groups ${parent?.id ?? ''}`, () => api.groups(parent)),
    group: (path) => cached(`group ${path}`, () => api.group(path)),
    defaultGroups: () => cached('default groups', () => api.defaultGroups()),
    implied: (grant) => cached(`implied ${grant.id}`, () => api.implied(grant, clients)),
    profileRules: () => cached('profile', () => api.profileRules()),
    requiredActions: () => cached('required actions', () => api.requiredActions()),
  };
}

/** Reads each key once. */
export function newMemo(): Cached {
  const results = new Map<string, Promise<unknown>>();
  return <T>(key: string, read: () => Promise<T>) => {
    if (!results.has(key)) results.set(key, read());
    return results.get(key) as Promise<T>;
  };
}
