import { assignmentStatusOf, isOver } from '../../contract/assignments.ts';
import { ASSIGNMENTS, PROFILES, SLICES } from '../../contract/kinds.ts';
import type { Fact } from '../../contract/replies.ts';
import { defineKind } from '../../kind/define.ts';
import { sameJson, textAt } from '../../reconcile/json.ts';
import { documentId } from '../../reconcile/names.ts';
import { quote } from '../../reconcile/text.ts';
import { after, happeningsIn } from '../../runtime/history.ts';
import { originOf } from '../../runtime/origin.ts';
import { findAll, type Clause, type Document } from '../../runtime/store.ts';
import { factsOf, grantsIn, linkTo, type WithKeycloak } from '../account/kind.ts';
import { KEYCLOAK } from '../kinds.ts';
import { fixFor, isFor } from '../reasons.ts';
import { admitAssignment } from './admission.ts';
import { ASSIGNMENT, type AssignmentSpec } from './spec.ts';

export const assignmentKind = defineKind<AssignmentSpec, WithKeycloak>({
  ...ASSIGNMENTS,
  ...ASSIGNMENT,
  pass: KEYCLOAK.kind,
  carriesOrigin: true,
  readersField: 'slice',
  searchedBy: ['spec.username', 'status.account.username'],
  admit: ({ keycloak }, proposal) => admitAssignment(keycloak, proposal),
  diagnose: (verdict) => ({ ...fixFor(verdict.reason), awaitsChange: isFor(verdict, 'NeverBegan') }),
  review(input, stored) {
    const status = assignmentStatusOf(stored);
    if (!isOver(status) || sameJson(stored?.spec, input.spec)) return { problems: [] };
    const fate = status?.state === 'denied' ? 'was denied' : 'has ended';
    const wayOn = 'for new access apply an assignment with a new name, or run idsync grant';
    return { problems: [], warning: `it ${fate}, and stays so whatever its spec says; ${wayOn}` };
  },
  columns(assignment) {
    const { state, endedAt, expiresAt } = assignmentStatusOf(assignment) ?? {};
    const [profile, slice] = ['profile', 'slice'].map((field) => textAt(assignment, 'spec', field));
    return {
      username: usernameIn(assignment),
      assignment: { profile, slice, state, endsAt: endedAt ?? expiresAt },
    };
  },
  facts: async (_, assignment) => factsOfAssignment(assignment),
  /** Its requests and answers, and the changes that it caused in its account. */
  async history({ runtime }, { partition, name }, since) {
    const id = documentId(ASSIGNMENTS.kind, name);
    const about: Clause<'state'> = [null, 'anyOf', [[['entry', '=', id]], [['holder', '=', id]]]];
    return happeningsIn(
      await findAll(runtime.stores.state, { partition, where: [about, ...after(runtime, since)] }),
    );
  },
  leftBehind: async (_, assignment) =>
    assignmentStatusOf(assignment)?.state === 'active'
      ? [`what it gave user ${quote(usernameIn(assignment) ?? '')}, until idsync has taken that back`]
      : [],
});

function usernameIn(assignment: Document): string | undefined {
  return assignmentStatusOf(assignment)?.account?.username ?? textAt(assignment, 'spec', 'username');
}

function factsOfAssignment(assignment: Document): Fact[] {
  const status = assignmentStatusOf(assignment);
  const asked = (field: string): string | undefined => textAt(assignment, 'spec', field);
  const by = (who?: string, time?: string): string | undefined =>
    [who, time && `at ${time}`].filter(Boolean).join(', ');
  return [
    ...linkTo('Profile', PROFILES, assignment, asked('profile')),
    ...linkTo('Slice', SLICES, assignment, asked('slice')),
    ...factsOf({
      Access: status && `${status.state}${status.awaitsApproval ? ', and awaits approval' : ''}`,
      Gives: grantsIn(status?.gives ?? assignment.spec),
      Realm: status?.account?.realm,
      'Account id': status?.account?.id,
      Reason: asked('reason'),
      'Asked by': by(status?.requestedBy ?? originOf(assignment)?.actor, status?.requestedAt),
      'Approved by': by(status?.approvedBy, status?.approvedAt),
      Lapses: status?.lapsesAt,
      Duration: asked('duration'),
      Starts: status?.startsAt ?? asked('startsAt'),
      Expires: status?.expiresAt ?? asked('expiresAt'),
      Ended: status?.endedAt,
    }),
  ];
}
