import { ASSIGNMENTS } from '../../contract/kinds.ts';
import { defineKind } from '../../kind/define.ts';
import type { WithKeycloak } from '../account/kind.ts';
import { KEYCLOAK } from '../kinds.ts';
import { fixFor } from '../reasons.ts';
import { ASSIGNMENT, type AssignmentSpec } from './spec.ts';

export const assignmentKind = defineKind<AssignmentSpec, WithKeycloak>({
  ...ASSIGNMENTS,
  ...ASSIGNMENT,
  pass: KEYCLOAK.kind,
  carriesOrigin: true,
  readersField: 'slice',
  searchedBy: ['spec.username'],
  diagnose: ({ reason }) => fixFor(reason),
});
