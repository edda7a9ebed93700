// What an audit would prune, and which entries it would wake. It writes nothing.
import pMap from 'p-map';
import type { Verdict } from '../../reconcile/status.ts';
import type { RealmSpec } from '../kinds.ts';
import type { Account } from '../ports.ts';
import { forecastPruned, type Forecast } from '../user/forecast.ts';
import { patched } from '../user/plan/patch.ts';
import type { Reach } from '../user/reach.ts';
import { keyOf } from '../user/records.ts';
import { forecastStray } from '../workload/forecast.ts';
import { managerOf, realmsToAudit, unlessMoved, type Subject } from './audit.ts';
import { searchForDrift } from './drift.ts';
import { declaredIn, takeInventory, type Inventory } from './inventory.ts';
import { namesWaiting, pruneMark, type PrunePlan } from './prune-plan.ts';
import { deleteAfterIn, prunedStranger, readPrunePlan, rulesFor } from './prune.ts';
import { realmIn, type Realm } from './server.ts';
import { isClaimed } from './strangers.ts';

export interface Outlook extends Forecast {
  readonly inventory: Inventory;
  /** The ids of the entries and workloads that may have work to do. */
  readonly toPlan: readonly string[];
  /** Why each realm is not open, if it is not. */
  readonly obstacles: readonly (Verdict | undefined)[];
}

interface Options {
  /** Without it, no entry that says it is complete is checked. */
  readonly seeksDrift?: boolean;
  /** Whether a document that is not stored yet declares this user. */
  readonly isDeclared?: (realm: string, username: string) => boolean;
}

export async function outlookOf(
  reach: Reach,
  subject: Subject,
  { seeksDrift, isDeclared }: Options,
): Promise<Outlook> {
  const { stores, clock } = reach.options.runtime;
  const result: Forecast = { changes: [], problems: [] };
  const inventory = await takeInventory(stores, subject);
  const toPlan = new Set(inventory.unsettled);
  const [pruned, opens] = [new Set<string>(), new Set<string>()];
  const obstacles: (Verdict | undefined)[] = [];

  for (const name of realmsToAudit(subject, inventory)) {
    const opened = unlessMoved(await reach.openRealm(managerOf(subject), name), subject, name, inventory);
    const rules = rulesFor(subject, name, opened);
    const report = ({ message, reason }: Verdict): void =>
      void result.problems.push({ realm: name, message, reason });
    let strangers: Account[] = [];
    obstacles.push(opened.type === 'open' ? undefined : opened.obstacle);
    if (opened.type !== 'open') {
      if (subject.spec.realms.some((listed) => listed.name === name)) report(opened.obstacle);
      if (opened.type === 'closed') continue;
    } else opens.add(name);
    if (opened.type === 'open' && (seeksDrift || rules.prune === 'all')) {
      const search = await searchForDrift(reach, opened.realm, subject, rules, inventory);
      const accounts = await search.accounts();
      strangers = accounts.strangers;
      if (seeksDrift) {
        const checked = await pMap(search.checks, (check) => check.run(), { concurrency: 4 });
        for (const id of [...accounts.drifted, ...checked.flat()]) toPlan.add(id);
        if (search.outage) report(search.outage);
      }
    }

    const isUndeclared = ({ username }: { username: string }): boolean => !isDeclared?.(name, username);
    const own = { ...inventory, orphans: inventory.orphans.filter(isUndeclared) };
    strangers = strangers.filter(isUndeclared);
    const pruning = await readPrunePlan(stores, subject, rules, realmIn(opened), own, strangers, clock.now());
    for (const id of await addPruning(result, reach, subject, rules, realmIn(opened), pruning))
      pruned.add(id);
  }

  for (const [id, realm] of declaredIn(inventory))
    if (!opens.has(realm) || (seeksDrift && inventory.workloads.has(id))) toPlan.add(id);
  for (const record of inventory.records.values())
    if (seeksDrift && !record.owner && !opens.has(record.realm)) toPlan.add(keyOf(record));
  return { ...result, inventory, toPlan: [...toPlan].filter((id) => !pruned.has(id)), obstacles };
}

/** Returns the ids of the entries whose accounts are pruned. */
async function addPruning(
  { changes, problems }: Forecast,
  reach: Reach,
  subject: Subject,
  rules: RealmSpec,
  opened: Realm | undefined,
  plan: PrunePlan,
): Promise<string[]> {
  const { overLimit, release, remove, waiting, clients } = plan;
  const { stores, clock } = reach.options.runtime;
  const { name: realm } = rules;
  if (overLimit) {
    const names = namesWaiting(plan);
    const message = `${names.length} undeclared users are more than maxPrune (${rules.maxPrune}), so none is deleted`;
    problems.push({ realm, message });
    for (const username of names) problems.push({ realm, username, message: 'undeclared' });
    return [];
  }
  const when = { deleteAfter: deleteAfterIn(subject, realm), now: clock.now() };
  changes.push(...clients.map(({ record }) => forecastStray(record, when.deleteAfter)));
  const all = [...release, ...remove, ...waiting];
  for (const each of all) {
    const { record, account } = each;
    if (record) {
      const marked = patched(record, pruneMark(record, account, release.includes(each), when));
      changes.push(...(await forecastPruned(reach, marked)));
    } else if (opened && account && !(await isClaimed(stores, subject, realm, account))) {
      const retires = when.deleteAfter !== 0;
      const later = `${retires ? `retire for ${rules.deleteAfter}, ` : ''}once it has been reported for ${rules.pruneAfter}`;
      const stranger = {
        keycloak: subject.name,
        realm,
        username: account.username,
        touches: true,
        details: ['undeclared', later],
      };
      if (waiting.includes(each))
        changes.push({ ...stranger, effect: retires ? 'retire' : 'delete', irreversible: !retires });
      else changes.push(...(await forecastPruned(reach, prunedStranger(subject, opened, account, when.now))));
    }
  }
  return all.flatMap(({ record }) => (record ? keyOf(record) : []));
}
