import { randomUUID } from 'node:crypto';
import { refusal } from '../refusal.ts';
import { conflict } from './errors.ts';
import type { Profile, UserInput } from './inputs.ts';
import { withPassword } from './passwords.ts';
import { defaultRole, groupAt, type Client, type Realm } from './realm.ts';
import type { User } from './store.ts';

/** Whether each is enabled. */
export const REQUIRED_ACTIONS: Record<string, boolean> = {
  TERMS_AND_CONDITIONS: false,
  UPDATE_PROFILE: true,
  VERIFY_EMAIL: true,
  CONFIGURE_TOTP: true,
  UPDATE_PASSWORD: true,
  delete_account: false,
  UPDATE_EMAIL: false,
  'webauthn-register': true,
  'webauthn-register-passwordless': true,
  VERIFY_PROFILE: true,
  delete_credential: true,
  idp_link: true,
  CONFIGURE_RECOVERY_AUTHN_CODES: true,
  update_user_locale: true,
};

const FIELDS = ['username', 'email', 'firstName', 'lastName'] as const;

const PERSON_NAME = { length: { max: 255 }, 'person-name-prohibited-characters': {} };
/** As Keycloak declares them. The stand-in checks these whatever a realm's profile says, and no others. */
const VALIDATIONS = {
  username: { length: { min: 3, max: 255 }, 'username-prohibited-characters': {} },
  email: { email: {}, length: { max: 255 } },
  firstName: PERSON_NAME,
  lastName: PERSON_NAME,
};

export const DEFAULT_PROFILE: Profile = {
  attributes: FIELDS.map((name) => ({
    name,
    required: name === 'username' ? undefined : { roles: ['user'] },
    permissions: { view: ['admin', 'user'], edit: ['admin', 'user'] },
    validations: VALIDATIONS[name],
    multivalued: false,
  })),
};

export function newUser(realm: Realm, input: UserInput): User {
  const blank: User = {
    id: randomUUID(),
    realmId: realm.id,
    username: '',
    enabled: false,
    emailVerified: false,
    createdTimestamp: Date.now(),
    requiredActions: [],
    roles: [defaultRole(realm).id],
    groups: [...realm.defaultGroups, ...(input.groups ?? []).map((path) => groupId(realm, path))],
  };
  return updatedUser(realm, blank, input);
}

export function serviceAccount(realm: Realm, client: Client): User {
  const username = `service-account-${client.clientId}`;
  const user = newUser({ ...realm, settings: {}, profile: DEFAULT_PROFILE }, { username, enabled: true });
  return { ...user, serviceAccountOf: client.id };
}

export function updatedUser(realm: Realm, user: User, input: UserInput): User {
  // With `attributes` the profile is replaced; without, what is left out stays.
  const kept = input.attributes ? undefined : user;
  const email = (input.email ?? kept?.email)?.toLowerCase() || undefined;
  const { registrationEmailAsUsername, editUsernameAllowed, passwordPolicy } = realm.settings;
  if (registrationEmailAsUsername && !email) invalid('email', 'error-user-attribute-required');
  const username = (registrationEmailAsUsername ? email : input.username?.toLowerCase()) ?? user.username;
  if (user.username && username !== user.username && !editUsernameAllowed && !registrationEmailAsUsername) {
    invalid('username', 'error-user-attribute-read-only');
  }

  const updated: User = {
    ...user,
    username,
    email,
    firstName: (input.firstName ?? kept?.firstName) || undefined,
    lastName: (input.lastName ?? kept?.lastName) || undefined,
    attributes: input.attributes ? storable(realm.profile, input.attributes) : user.attributes,
    enabled: input.enabled ?? user.enabled,
    emailVerified: input.emailVerified ?? user.emailVerified,
    requiredActions:
      input.requiredActions?.filter((alias) => Object.hasOwn(REQUIRED_ACTIONS, alias)) ??
      user.requiredActions,
  };
  validate(realm, updated);
  return (input.credentials ?? []).reduce(
    (so, credential) => withPassword(so, credential, passwordPolicy),
    updated,
  );
}

export function checkUnique(realm: Realm, users: readonly User[], { id, email, username }: User): void {
  const { duplicateEmailsAllowed, loginWithEmailAllowed } = realm.settings;
  const isTaken = (field: 'username' | 'email', value: string): boolean =>
    users.some(
      (other) =>
        other.id !== id &&
        (loginWithEmailAllowed ? [other.username, other.email].includes(value) : other[field] === value),
    );
  if (email && !duplicateEmailsAllowed && isTaken('email', email)) conflict('User exists with same email');
  if (isTaken('username', username)) conflict('User exists with same username');
}

/** The first attribute that the profile requires of this party, and that the user lacks. */
export function missingAttribute(realm: Realm, user: User, party: 'user' | 'admin'): string | undefined {
  return realm.profile.attributes.find(({ name, required }) => {
    const field = FIELDS.find((candidate) => candidate === name);
    const value = field ? user[field] : user.attributes?.[name]?.[0];
    return required && (!required.roles?.length || required.roles.includes(party)) && !value;
  })?.name;
}

function validate(realm: Realm, user: User): void {
  const { username, email } = user;
  if (!username) throw refusal(400, { errorMessage: 'User name is missing' });
  if (username.length < 3 || username.length > 255) invalid('username', 'error-invalid-length', 3, 255);
  if (/[<>&"'\s$%!#?§,;:*~/\\|^=[\]{}()`\p{Cc}]/u.test(username) && username !== email) {
    invalid('username', 'error-username-invalid-character');
  }
  if (email && !/^[^\s@]+@[^\s@]+$/.test(email)) invalid('email', 'error-invalid-email', email);
  for (const field of ['firstName', 'lastName'] as const) {
    const name = user[field] ?? '';
    if (name.length > 255) invalid(field, 'error-invalid-length-too-long', null, 255);
    if (/[<>&"$%!#?§;*~/\\|^=[\]{}()\p{Cc}]/u.test(name))
      invalid(field, 'error-person-name-invalid-character');
  }
  const missing = missingAttribute(realm, user, 'admin');
  if (missing) invalid(missing, 'error-user-attribute-required');
}

/** Attributes that the profile does not allow are dropped without a word. */
function storable(profile: Profile, attributes: Record<string, string[]>): User['attributes'] {
  const open = ['ENABLED', 'ADMIN_EDIT'].includes(profile.unmanagedAttributePolicy ?? '');
  const entries = Object.entries(attributes).filter(
    ([name, values]) =>
      values.length > 0 && (open || profile.attributes.some((known) => known.name === name)),
  );
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}

function groupId(realm: Realm, path: string): string {
  const group = groupAt(realm, path);
  if (group) return group.id;
  throw refusal(500, {
    error: 'unknown_error',
    error_description: 'For more on this error consult the server log.',
  });
}

function invalid(field: string, errorMessage: string, ...params: unknown[]): never {
  throw refusal(400, { field, errorMessage, params: [field, ...params] });
}
