// For `idsync doctor`: the stored documents that an earlier release took, and that need a step of CHANGELOG.md. One whose
// user or name is in dispute fails, and so is named anyway.
import type { Check } from '../../contract/replies.ts';
import { failed } from '../../kind/checks.ts';
import { at, listAt } from '../../reconcile/json.ts';
import { nameInId } from '../../reconcile/names.ts';
import { firstFew, quote } from '../../reconcile/text.ts';
import { findAll, scan, type Document, type Stores } from '../../runtime/store.ts';
import { ceilingOf } from '../access/ceiling.ts';
import { namesIn } from '../access/grants.ts';
import { isOurAction } from '../action/rules.ts';
import { ACTION, KEYCLOAK, SLICE } from '../kinds.ts';

const FIELDS = { allowedRoles: 'role', allowedClientRoles: 'clientRole' };

export async function stepsToTake({ services }: Stores): Promise<Check[]> {
  const checks: Check[] = [];
  const title = (kind: string, { partitionKey, id }: Document): string =>
    `upgrade of ${kind} ${partitionKey}/${nameInId(id)}`;
  for await (const keycloak of scan(services, { where: [['kind', '=', KEYCLOAK.kind]] })) {
    if (listAt(keycloak, 'spec', 'realms').some((realm) => at(realm, 'keepReplaced') !== undefined))
      checks.push(
        failed(
          title('keycloak', keycloak),
          'it has keepReplaced, which is ignored',
          'take keepReplaced out, and apply it again',
        ),
      );
  }
  for await (const slice of scan(services, { where: [['kind', '=', SLICE.kind]] })) {
    const lacking = Object.entries(FIELDS).filter(([field]) => at(slice, 'spec', field) === undefined);
    const where = [
      ['spec.slice', '=', nameInId(slice.id)],
      ['kind', '=', ACTION.kind],
    ] as const;
    const actions =
      lacking.length > 0 && isOurAction(slice)
        ? await findAll(services, { partition: slice.partitionKey, where })
        : [];
    const asked = actions.flatMap((action) => namesIn(ceilingOf(action)));
    for (const [field, type] of lacking) {
      const names = [
        ...new Set(asked.flatMap((each) => (each.type === type ? quote(each.name) : []))),
      ].sort();
      if (names.length > 0)
        checks.push(
          failed(
            title('slice', slice),
            `it has no ${field}, and its actions ask for ${firstFew(names, 10)}`,
            `list in ${field} what they may have, or ["*"]`,
          ),
        );
    }
  }
  return checks;
}
