// What the documents say about profiles, read by the rules in docs/profiles.md. It shares no code with the product.

export const [USER, ACTION, SLICE] = ['KeycloakUser', 'SharedServiceAction', 'SharedServiceSlice'];
export const [PROFILE, ASSIGNMENT] = ['AccessProfile', 'Assignment'];
export const ADMINISTRATIVE = 'manage-users';

const UNITS = { s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };
export const lengthOf = (text?: string): number =>
  text === undefined ? Infinity : parseInt(text) * UNITS[text.at(-1)!];
export const timeOf = (text: string | undefined, otherwise: number) => (text ? Date.parse(text) : otherwise);

/** No two grants of the realm have one name. */
export const grantsIn = ({ roles = [], clientRoles = {}, groups = [] }: any = {}): string[] => [
  ...roles,
  ...Object.values<string[]>(clientRoles).flat(),
  ...groups,
];

export const isGarbled = (spec) => spec.nonsense === true;

export interface Profile {
  name: string;
  spec: any;
  grants: string[];
  longest: number;
  isByAssignment: boolean;
  signsOut: boolean;
}

export interface Documents {
  from: number;
  /** The valid ones that can reach the shop. */
  profiles: Map<string, Profile>;
  slices: Map<string, any>;
  /** By the name of the document: its spec or params, with `slice` for an action, and `isLeaving`. */
  people: Map<string, any>;
  isSuspended: boolean;
}

export function readDocuments(all, from: number): Documents {
  const ours = all.filter(
    ({ partitionKey, metadata }) =>
      partitionKey === 'default' && metadata.labels.environment === 'dev' && !metadata.owner,
  );
  const named = (kinds: string[], read) =>
    new Map<string, any>(
      ours
        .filter(({ kind }) => kinds.includes(kind))
        .map((document) => [document.metadata.name, read(document)] as const)
        .filter(([, value]) => value),
    );
  return {
    from,
    profiles: named([PROFILE], readProfile),
    slices: named([SLICE], ({ spec }) => spec),
    people: named([USER, ACTION], ({ spec, metadata }) => ({
      ...spec,
      ...spec.params,
      isLeaving: metadata.deletionTimestamp !== undefined,
    })),
    isSuspended: ours.some(({ spec }) => spec.suspend),
  };
}

function readProfile({ spec, metadata }): Profile | undefined {
  if (spec.realm !== 'shop' || metadata.deletionTimestamp) return undefined;
  const isByAssignment = Boolean(spec.approvers ?? spec.maxDuration);
  return {
    name: metadata.name,
    spec,
    grants: grantsIn(spec),
    longest: lengthOf(spec.maxDuration),
    isByAssignment,
    signsOut: spec.signOut ?? isByAssignment,
  };
}

export const conflict = (a: Profile, b: Profile): boolean =>
  Boolean(a.spec.conflictsWith?.includes(b.name) || b.spec.conflictsWith?.includes(a.name));

/** `unlisted` is the answer where the slice has no list for that type of grant. */
export function allows(slice, grant: string, unlisted: boolean): boolean {
  if (!slice) return false;
  const byClient = slice.allowedClientRoles;
  const clientRoles = Array.isArray(byClient) ? byClient : byClient && Object.values(byClient).flat();
  if (grant === ADMINISTRATIVE) return clientRoles?.includes(grant) ?? false;
  const list = grant.startsWith('/')
    ? slice.allowedGroups
    : grant === 'read'
      ? clientRoles
      : slice.allowedRoles;
  return list ? list.includes(grant) || list.includes('*') : unlisted;
}

/** The profiles that an entry or an action holds, but for conflicts, each with those of its grants that get through. */
export function profilesOf(person, { profiles, slices }: Documents) {
  const slice = slices.get(person.slice);
  const isNamed = ({ name, spec }: Profile) =>
    person.profiles?.includes(name) || spec.members?.team.includes(person.attributes?.team);
  return [...profiles.values()]
    .filter((profile) => isNamed(profile) && !profile.isByAssignment)
    .filter(({ name }) => !slice || slice.allowedProfiles?.includes(name))
    .map((profile) => ({
      profile,
      grants: profile.grants.filter((grant) => !slice || allows(slice, grant, true)),
    }));
}

/** Whether it asks for nothing that it cannot have, but for conflicts. */
export function isSound(person, documents: Documents): boolean {
  if (!person || isGarbled(person) || person.isLeaving) return false;
  const held = profilesOf(person, documents);
  return (
    held.every(({ profile, grants }) => grants.length === profile.grants.length) &&
    (person.profiles ?? []).every((name) => held.some(({ profile }) => profile.name === name))
  );
}
