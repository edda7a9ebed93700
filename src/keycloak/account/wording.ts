// How an account's steps read in the history, in the status and in a preview.
import type { Effect } from '../../contract/batches.ts';
import { nameInId } from '../../reconcile/names.ts';
import type { Subject, Wording } from '../engine/reconciler.ts';
import { ACTION, USER } from '../kinds.ts';
import type { Accounts } from './documents.ts';
import { accountIn, madeIn } from './observe.ts';
import { originOfStep } from './plan/origins.ts';
import { repairsOf } from './plan/profile.ts';
import { describeRepair, describeWrite, isToServer, type Write } from './plan/steps.ts';
import type { UserRecord } from './record.ts';

const EVENTS: Partial<Record<Write['type'], string>> = {
  create: 'Created',
  disable: 'LockedOut',
  delete: 'Deleted',
  setPassword: 'PasswordSet',
  removePassword: 'PasswordRemoved',
  spoilPassword: 'PasswordRemoved',
  enable: 'Updated',
  update: 'Updated',
  grant: 'Updated',
  revoke: 'Updated',
  link: 'Updated',
  unlink: 'Updated',
  invite: 'Invited',
};

/** By the type of a step's write, or the reason of its note. */
const EFFECT_OF: Partial<Record<string, Effect>> = {
  create: 'create',
  delete: 'delete',
  disable: 'lock out',
  spoilPassword: 'lock out',
  Retired: 'retire',
  Retained: 'release',
  Released: 'release',
  Restored: 'restore',
  Adopted: 'adopt',
};
const IRREVERSIBLE = ['delete', 'setPassword', 'removePassword', 'spoilPassword'];

export const wording: Wording<Accounts> = {
  describe: describeWrite,
  isToServer,
  originOf: originOfStep,
  subjectOf,
  // A key has one account at a time.
  nameOf: ({ keycloak, realm, username }) => ({ keycloak, realm, username, place: '' }),
  eventOf({ life }, { type }, sent) {
    const isPartOfCreation = type !== 'create' && life.stage === 'creating' && madeIn(sent) === life.id;
    return isPartOfCreation ? undefined : EVENTS[type];
  },
  effectOf({ write, note }, { steps, facts }) {
    const staysEnabled = note?.reason === 'Adopted' && !steps.some((step) => step.write?.type === 'disable');
    const seen = staysEnabled ? accountIn(facts) : undefined;
    const repairs = seen?.rules ? repairsOf(seen.account, seen.rules, facts.refusals) : [];
    return {
      effect: EFFECT_OF[write?.type ?? note?.reason ?? ''],
      irreversible: IRREVERSIBLE.includes(write?.type ?? ''),
      remarks: repairs.map((repair) => `to disable them, idsync will ${describeRepair(repair)}`),
    };
  },
};

/** The history finds an account's happenings by the document that has it, or had it last. */
export function subjectOf(namespace: string, record: UserRecord): Subject {
  const { keycloak, realm, username, environment, life } = record;
  const { entry, action, slice } = record.owner ?? record.formerOwner ?? {};
  const own = entry === undefined ? undefined : { kind: USER.kind, name: nameInId(entry) };
  const document = action === undefined ? own : { kind: ACTION.kind, name: action };
  const about = { namespace, document, account: { keycloak, realm, username, id: life.id } };
  return { entry, action, slice, environment, about };
}
