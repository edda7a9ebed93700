// What an account's plan is made of, and how it reads.
import type * as engine from '../../engine/plan.ts';
import { quote } from '../../../reconcile/text.ts';
import { describeGrant } from '../../access/grants.ts';
import { sameUser } from '../../names.ts';
import type { Grant, Invitation, Profile, ProviderLink } from '../../ports.ts';
import type { SecretPlace, UserRecord } from '../record.ts';
import { changes, patched, type Patch } from './patch.ts';

export type Plan = engine.Plan<UserRecord, Patch, Write>;
export type Step = engine.Step<UserRecord, Patch, Write>;
export type Sent = engine.Sent<UserRecord, Patch, Write>;

export interface ProfileChange {
  readonly fields: Partial<Pick<Profile, 'username' | 'email' | 'firstName' | 'lastName' | 'emailVerified'>>;
  /** No values remove the attribute. */
  readonly attributes: readonly (readonly [string, readonly string[]])[];
  /** Required actions to add. */
  readonly ask: readonly string[];
}

/**
 * Keycloak will not disable an account whose profile breaks the realm's rules. So each field that it refuses gets the
 * nearest value that it takes. Only the server knows all of its rules, so a further refusal gets the next nearest.
 */
export interface Repair {
  readonly name: string;
  readonly from: readonly string[];
  readonly to: readonly string[];
}

/** A new password, or the one in a version of a secret. A plan never holds the password itself. */
export type PasswordSource = 'new' | (SecretPlace & { readonly version: string });

/** One call that changes Keycloak or Key Vault. */
export type Write =
  | {
      readonly type: 'create';
      readonly profile: Profile;
      readonly password?: PasswordSource;
      readonly temporary: boolean;
      /** Where a directory's filter shows only their members. */
      readonly groups?: readonly Grant[];
    }
  | { readonly type: 'disable'; readonly repairs?: readonly Repair[] }
  | { readonly type: 'enable' | 'signOut' | 'delete' | 'removePassword' }
  /** A directory's password cannot be removed, so it is replaced with one that nobody knows. */
  | { readonly type: 'spoilPassword' }
  | { readonly type: 'grant' | 'revoke'; readonly grants: readonly Grant[] }
  | { readonly type: 'link' | 'unlink'; readonly link: ProviderLink }
  | { readonly type: 'invite'; readonly invitation: Invitation }
  | { readonly type: 'update'; readonly change: ProfileChange }
  /** With `confirms`, the realm then has the password that was last stored, so that secret's version is recorded. */
  | { readonly type: 'setPassword'; readonly temporary: boolean; readonly confirms?: true }
  /** `place` is for a move. Else it is where the record has the secret. */
  | {
      readonly type: 'storeSecret';
      readonly password: PasswordSource;
      readonly place?: SecretPlace;
      readonly confirms?: true;
    }
  | { readonly type: 'deleteSecret'; readonly place?: SecretPlace };

/** A step that only changes the record, unless the record says so already. */
export function note(record: UserRecord, intent: Patch, more?: Partial<Step>): Step[] {
  return changes(record, intent) ? [{ subject: record, intent, ...more }] : [];
}

/** The record once these steps are taken, if they do not drop it. */
export function recordAfter(record: UserRecord, steps: readonly Step[]): UserRecord {
  return steps
    .filter(({ subject }) => sameUser(subject, record))
    .reduce(
      (before, { intent, done, ...step }) =>
        patched(step.record ?? before, intent, typeof done === 'object' ? done : undefined),
      record,
    );
}

export function isToServer({ type }: Write): boolean {
  return type !== 'storeSecret' && type !== 'deleteSecret';
}

export function describeRepair({ name, from, to }: Repair): string {
  const shown = (values: readonly string[]): string => values.map(quote).join(', ') || 'nothing';
  return `set ${name} to ${shown(to)}, since the realm refuses ${shown(from)}`;
}

export function changedFields({ fields, attributes, ask }: ProfileChange): string[] {
  return [
    ...Object.entries(fields).flatMap(([field, value]) => (value === undefined ? [] : field)),
    ...attributes.map(([name]) => `attribute ${quote(name)}`),
    ...ask.map((action) => `required action ${quote(action)}`),
  ];
}

/** The lines that `idsync plan` prints for a write. */
export function describeWrite(write: Write): string[] {
  switch (write.type) {
    case 'create': {
      const { attributes, requiredActions: ask = [], username: _, enabled: __, ...fields } = write.profile;
      const change = { fields, attributes: Object.entries(attributes), ask };
      const state = write.profile.enabled ? '' : ' disabled and';
      return [
        `create,${state} with ${write.password ? 'a' : 'no'} password`,
        ...describeWrite({ type: 'update', change }),
        ...describeWrite({ type: 'grant', grants: write.groups ?? [] }),
      ];
    }
    case 'update': {
      const { fields, attributes, ask } = write.change;
      return [
        ...Object.entries(fields).flatMap(([field, value]) =>
          value === undefined ? [] : `set ${field} to ${JSON.stringify(value)}`,
        ),
        ...attributes.map(
          ([name, values]) => `${values.length > 0 ? 'set' : 'remove'} attribute ${quote(name)}`,
        ),
        ...ask.map((action) => `ask for required action ${quote(action)}`),
      ];
    }
    case 'grant':
    case 'revoke':
      return write.grants.map(
        (each) => `${write.type === 'grant' ? 'add' : 'remove'} ${describeGrant(each)}`,
      );
    case 'link':
    case 'unlink':
      return [`${write.type} ${quote(write.link.userId)} of identity provider ${quote(write.link.alias)}`];
    case 'invite':
      return [`send an invitation to ${write.invitation.actions.map(quote).join(', ')}`];
    case 'disable':
      return ['disable', ...(write.repairs ?? []).map(describeRepair)];
    case 'storeSecret':
      return [write.place ? `copy the secret to ${describeSecret(write.place)}` : 'store the secret'];
    case 'deleteSecret':
      return [`delete the secret${write.place ? ` ${describeSecret(write.place)}` : ''}`];
    default:
      return [PLAIN[write.type]];
  }
}

function describeSecret({ name, vault }: SecretPlace): string {
  return `${name} in ${vault ? `vault ${quote(vault)}` : 'the shared vault'}`;
}

const PLAIN = {
  enable: 'enable',
  signOut: 'sign out',
  delete: 'delete',
  setPassword: 'set a password',
  removePassword: 'remove the password',
  spoilPassword: 'replace the password with one that nobody knows',
};
