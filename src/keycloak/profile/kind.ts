import { KEYCLOAKS, PROFILES } from '../../contract/kinds.ts';
import { defineKind } from '../../kind/define.ts';
import { textAt } from '../../reconcile/json.ts';
import { linkTo, type WithKeycloak } from '../account/kind.ts';
import { KEYCLOAK } from '../kinds.ts';
import { fixFor } from '../reasons.ts';
import { PROFILE, type ProfileSpec } from './spec.ts';

export const profileKind = defineKind<ProfileSpec, WithKeycloak>({
  ...PROFILES,
  ...PROFILE,
  pass: KEYCLOAK.kind,
  carriesOrigin: true,
  diagnose: ({ reason }) => fixFor(reason),
  facts: async (_, profile) => linkTo('Keycloak', KEYCLOAKS, profile, textAt(profile, 'spec', 'keycloak')),
});
