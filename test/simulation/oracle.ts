// What the documents ask for, worked out as a person would. It imports nothing from the product.

export const ROLES = ['viewer', 'editor', 'auditor'];
const PARAMS =
  'ActionType username email firstName enabled emailVerified roles clientRoles groups attributes requiredActions password passwordRevision adopt deletionPolicy identityProviders invite inviteRevision renamedFrom movedFrom expiresAt'.split(
    ' ',
  );
const ENTRY_FIELDS = ['keycloak', 'realm', ...PARAMS.slice(1)];

export interface Wish {
  /** The document's id. */
  id: string;
  isAction: boolean;
  environment: string;
  slice?: string;
  /** REALM/USERNAME, if the document says who is meant. */
  name?: string;
  fields: any;
  /** The whole spec, as text. */
  spec: string;
  /** The id of the document whose account it asks to have. */
  movedFrom?: string;
  /** The roles and groups that it lists. */
  grants: string[];
  /** Those that it leaves out of a list that it has. */
  dropped: string[];
  /** Those that its slice lets it be given. */
  allowed: string[];
  /** Those that its slice leaves out of a list that it has. */
  withdrawn: string[];
  deleting: boolean;
  /** Nothing in the documents keeps it from coming true. */
  sound: boolean;
}

export interface Wishes {
  wishes: Wish[];
  /** What each slice leaves out of a list that it has. */
  leftOut: Record<string, string[]>;
  /** Each listed realm's rules, with the durations in milliseconds. */
  realms: Record<string, any>;
  /** Whether the Keycloak `sso` is there to audit its realms. */
  audits: boolean;
  suspended: boolean;
}

const seconds = (text) =>
  Number.parseInt(text) * (text.endsWith('d') ? 86_400_000 : text.endsWith('m') ? 60_000 : 1000);
const hasOnly = (object, fields) => Object.keys(object).every((field) => fields.includes(field));
const ALL = [...ROLES, 'read', '/staff'];

/** Of all that there is, what three lists name, and what they leave out. A list that is not there does neither. */
function sorted(roles, clientRoles, groups): { named: string[]; leftOut: string[] } {
  const ofApp = Array.isArray(clientRoles) ? clientRoles : clientRoles && (clientRoles.app ?? []);
  const listOf = (grant) => (grant === 'read' ? ofApp : grant === '/staff' ? groups : roles);
  const named = ALL.filter((grant) => listOf(grant)?.includes(grant) || listOf(grant)?.includes('*'));
  return { named, leftOut: ALL.filter((grant) => listOf(grant) && !named.includes(grant)) };
}

export function wishesOf(documents): Wishes {
  const find = (kind, name, environment) =>
    documents.find(
      ({ id, metadata }) => id === `${kind}:${name}` && metadata.labels.environment === environment,
    );
  const realms = {};
  for (const { kind, spec } of documents) {
    for (const rules of (kind === 'Keycloak' && spec.realms) || []) {
      const { maxPrune = 10, pruneAfter = '5m', deleteAfter = '7d' } = rules;
      realms[rules.name] = {
        ...rules,
        maxPrune,
        pruneAfter: seconds(pruneAfter),
        deleteAfter: seconds(deleteAfter),
      };
    }
  }

  const wishes = documents.flatMap(({ id, kind, spec, metadata }): Wish[] => {
    const isAction = kind === 'SharedServiceAction';
    if (!isAction && (kind !== 'KeycloakUser' || metadata.owner)) return [];
    const { environment } = metadata.labels;
    const fields = (isAction ? spec.params : spec) ?? {};
    const place = isAction ? find('SharedServiceSlice', spec.slice, environment)?.spec : spec;
    const keycloak = find('Keycloak', place?.keycloak, environment);
    const { roles = [], clientRoles = {}, groups = [], username } = fields;
    const grants = [...roles, ...Object.values<string[]>(clientRoles).flat(), ...groups];
    const limits = isAction
      ? sorted(place?.allowedRoles, place?.allowedClientRoles, place?.allowedGroups)
      : { named: ALL, leftOut: [] };
    const sound =
      hasOnly(fields, isAction ? PARAMS : ENTRY_FIELDS) &&
      (!isAction ||
        (hasOnly(spec, ['serviceType', 'slice', 'params']) &&
          !keycloak?.metadata.deletionTimestamp &&
          (!fields.groups || place?.allowedGroups) &&
          (!fields.adopt || place?.allowAdopt))) &&
      keycloak?.spec.realms?.some(({ name }) => name === place.realm) === true &&
      !keycloak.spec.suspend &&
      grants.every((grant) => limits.named.includes(grant));
    const deleting = Boolean(metadata.deletionTimestamp);
    return [
      {
        id,
        isAction,
        environment,
        slice: spec.slice,
        name: username && place?.realm && `${place.realm}/${username}`,
        fields,
        spec: JSON.stringify(spec),
        movedFrom: fields.movedFrom
          ?.replace('user/', 'KeycloakUser:')
          .replace('action/', 'SharedServiceAction:'),
        grants,
        dropped: sorted(fields.roles, fields.clientRoles, fields.groups).leftOut,
        allowed: limits.named,
        withdrawn: limits.leftOut,
        deleting,
        sound: Boolean(sound) && !deleting,
      },
    ];
  });
  const sso = find('Keycloak', 'sso', 'dev');
  const suspended = sso?.spec.suspend === true;
  const audits = sso?.spec.realms?.length === 2 && !suspended && !sso.metadata.deletionTimestamp;
  const leftOut = Object.fromEntries(
    documents
      .filter(({ kind }) => kind === 'SharedServiceSlice')
      .map(({ metadata, spec }) => [
        metadata.name,
        sorted(spec.allowedRoles, spec.allowedClientRoles, spec.allowedGroups).leftOut,
      ]),
  );
  return { wishes, realms, audits, suspended, leftOut };
}

export const endsAccess = ({ enabled, expiresAt }: any, now) =>
  enabled === false || Date.parse(expiresAt) <= now;

/** How an account differs from a wish. `grants` are the names of its roles and groups, but for the default. */
export function differences({ fields }: Wish, user, grants: string[], now): string[] {
  const among = (all) => grants.filter((each) => all.includes(each)).sort();
  // What an administrator has disabled stays so, whatever the document says.
  const enabled = user.story.disabledByHand ? undefined : fields.enabled;
  const pairs = {
    email: [fields.email, user.email],
    firstName: [fields.firstName, user.firstName],
    enabled: [endsAccess(fields, now) ? false : enabled, user.enabled],
    link: [
      fields.identityProviders && (fields.identityProviders.entra?.userId ?? null),
      user.links[0]?.userId ?? null,
    ],
    invitation: [(fields.invite && user.enabled) || undefined, user.invitations > 0],
    roles: [fields.roles?.toSorted(), among(ROLES)],
    clientRoles: [fields.clientRoles && (fields.clientRoles.app ?? []), among(['read'])],
    groups: [fields.groups, among(['/staff'])],
    team: [fields.attributes && [fields.attributes.team ?? []].flat(), user.attributes.team ?? []],
    password: [
      fields.adopt || fields.movedFrom ? undefined : fields.password !== 'none' && !fields.invite,
      user.password !== undefined,
    ],
  };
  return Object.entries(pairs)
    .filter(
      ([, [wanted, actual]]) => wanted !== undefined && JSON.stringify(wanted) !== JSON.stringify(actual),
    )
    .map(([field]) => field);
}
