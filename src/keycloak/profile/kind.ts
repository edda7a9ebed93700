import { ASSIGNMENTS, BUILT_IN_KINDS, KEYCLOAKS, kindNamed, PROFILES } from '../../contract/kinds.ts';
import type { Fact } from '../../contract/replies.ts';
import { defineKind } from '../../kind/define.ts';
import { Refusal } from '../../kind/refusal.ts';
import { at, textAt } from '../../reconcile/json.ts';
import { nameInId } from '../../reconcile/names.ts';
import { firstFew } from '../../reconcile/text.ts';
import { parseResource } from '../../runtime/resources.ts';
import type { Document, Stores } from '../../runtime/store.ts';
import { factsOf, grantsIn, linkTo, type WithKeycloak } from '../account/kind.ts';
import { KEYCLOAK } from '../kinds.ts';
import { fixFor } from '../reasons.ts';
import { holdersOf } from './holders.ts';
import { rulesOf } from './source.ts';
import { PROFILE, type ProfileSpec } from './spec.ts';

export const profileKind = defineKind<ProfileSpec, WithKeycloak>({
  ...PROFILES,
  ...PROFILE,
  pass: KEYCLOAK.kind,
  carriesOrigin: true,
  diagnose: ({ reason }) => fixFor(reason),
  dependants: ({ id }) => [{ kind: ASSIGNMENTS.kind, where: ['spec.profile', '=', nameInId(id)] }],
  columns: (profile) => ({ realm: textAt(profile, 'spec', 'realm') }),
  facts: async (_, profile) => [
    ...linkTo('Keycloak', KEYCLOAKS, profile, textAt(profile, 'spec', 'keycloak')),
    ...declaredIn(profile),
  ],
  usedBy: ({ runtime }, profile) => holdersNamed(runtime.stores, profile),
  async admitRemoval({ runtime }, profile) {
    const holders = await holdersNamed(runtime.stores, profile);
    if (holders.length === 0) return;
    const rule = at(profile, 'spec', 'members') === undefined ? '' : ', take members out of it';
    throw new Refusal(
      409,
      `profile ${nameInId(profile.id)} is in use by ${firstFew(holders, 5)}; first delete its assignments${rule}, and take it out of each list of profiles; or delete it with --force, which takes its access from them all`,
    );
  },
});

/** As the command line names them. */
async function holdersNamed(stores: Stores, profile: Document): Promise<string[]> {
  const ids = await holdersOf(stores, profile);
  return ids
    .map((id) => `${kindNamed(BUILT_IN_KINDS, id.split(':')[0] ?? '')?.singular}/${nameInId(id)}`)
    .sort();
}

function declaredIn(profile: Document): Fact[] {
  const parsed = parseResource(PROFILE, profile);
  if (!parsed.ok) return [];
  const { spec, name } = parsed.value;
  const rule = Object.entries(spec.members ?? {}).map(
    ([attribute, values]) => `${attribute} is ${[values].flat().join(' or ')}`,
  );
  return factsOf({
    Gives: grantsIn(spec) || 'nothing',
    Members: rule.join(', and '),
    Requesters: spec.requesters?.join(', '),
    Approvers: spec.approvers?.join(', '),
    'At most': spec.maxDuration,
    'Conflicts with': spec.conflictsWith?.join(', '),
    'Signs out': rulesOf({ ...spec, name })?.signsOut && 'whoever loses it',
  });
}
