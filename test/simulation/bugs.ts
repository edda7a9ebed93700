// Bugs to plant in a copy of src/keycloak, to show that the checks would notice them.
import { readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { build } from 'esbuild';

const SOURCE = resolve(import.meta.dirname, '../../src/keycloak');
const PLANTED = join(import.meta.dirname, '.planted');

/** Each is a list of [file, what it says, what it says instead]. */
export const BUGS: Record<string, [string, string, string][]> = {
  'enable-first': [['account/plan/converge.ts', '...(isLast ?', '...enabled.steps.splice(0), ...(isLast ?']],
  'prune-unread': [
    ['realm/prune.ts', 'if (await isClaimed(stores, audit, realm.name, account)) return false;', ''],
  ],
  'delete-unread': [['account/send.ts', 'await round.confirmEntry();', ';']],
  'no-max-prune': [['realm/prune-plan.ts', 'candidates.length + clients.length > realm.maxPrune', 'false']],
  'no-prune-after': [['realm/prune-plan.ts', 'parseDuration(realm.pruneAfter)', '0']],
  'never-prune': [['realm/prune.ts', 'const each of plan.remove', 'const each of []']],
  'ignore-disabled': [['account/plan/lock-out.ts', 'if (facts.entry.ceiling.lockOut)', 'if (false)']],
  'ignore-lock': [['account/plan/lock-out.ts', 'facts.known?.record.lock ||', '']],
  'ignore-expiry': [['account/plan/lock-out.ts', '(expiryOf(facts) ?? Infinity) <= facts.now', 'false']],
  'tell-afterwards': [['account/ledger.ts', 'this.journalOf(user).pending(line.record)', '[]']],

  // One account, one owner.
  'rename-unasked': [['account/plan/establish.ts', 'if (isRenamed && !mayRename)', 'if (false)']],
  'forget-refusal': [
    ['account/entry.ts', 'if (document === undefined) return undefined;', 'return undefined;'],
  ],
  'adopt-unasked': [['account/plan/ownership.ts', 'spec.adopt && sameUser', 'sameUser']],
  'adopt-across-slices': [
    ['account/plan/ownership.ts', '(isAnybodys || mayKnow(entry, formerOwner))', 'true'],
  ],
  'forget-server': [['server/servers.ts', "if (url === undefined || opened.type === 'closed')", 'if (true)']],

  // Nothing is destroyed at once.
  'no-delete-after': [['account/plan/leaving.ts', 'isDated && grace === 0', 'isDated']],
  'delete-adopted': [['account/plan/leaving.ts', "!record.isAdopted || policy === 'delete'", 'true']],
  'ignore-retain': [['account/plan/leaving.ts', "if (policy === 'retain')", 'if (false)']],
  'revoke-renamed': [['account/plan/grants.ts', '(isFree ? [earlier] : [])', '[]']],
  'delete-from-directory': [['account/plan/home.ts', 'return home.made &&', 'return true ||']],

  // Access ends when asked, and stays ended.
  'enable-anybody': [['account/plan/lock-out.ts', 'if (!isOurs) return', 'if (!isOurs && !declared) return']],
  'suspend-locks': [['account/plan/plan.ts', ', ...heldOut(facts, known)]', ']']],
  'no-repair': [['account/plan/lock-out.ts', 'rules && repairsOf(account, rules, refusals)', 'undefined']],
  'delete-signed-in': [
    [
      'account/plan/leaving.ts',
      "steps: [...first, { user, intent: marked, write: { type: 'delete' } }",
      "steps: [{ user, intent: marked, write: { type: 'delete' } }",
    ],
  ],
  'keep-paused-sessions': [['account/plan/upkeep.ts', 'afterAdministrator(known)', '[]']],
  'keep-old-sessions': [['account/plan/credentials.ts', '(owesSignOut ? [signOut] : [])', '[]']],

  // Nothing is given that nobody allowed.
  'allow-unlisted': [['access/ceiling.ts', 'each === ANY) === true', 'each === ANY) !== false']],
  'withdraw-unlisted': [['access/ceiling.ts', 'listFor(limits, grant) !== undefined &&', '']],
};

/** Those that a run with workloads shows. */
export const WORKLOAD_BUGS: typeof BUGS = {
  'ignore-gone': [
    ['client/plan.ts', "return identity?.type === 'unknown' &&", "return identity?.type !== 'unknown' ||"],
  ],
  'disable-unknown': [['client/plan.ts', "identity?.type === 'unknown' &&", 'false &&']],
  'keep-defaults': [
    ['client/plan.ts', '(grant) => mustLose(', "(grant) => grant.name !== 'default' && mustLose("],
  ],
  'share-identity': [
    ['client/facts.ts', 'identity?.resource;', 'undefined;'],
    ['client/facts.ts', 'sharer: trusting', 'sharer: []'],
    ['client/record.ts', 'resource ?? entry', 'entry'],
  ],
  'take-namesake': [
    [
      'client/plan.ts',
      "if (client === undefined) steps.push({ type: 'create'",
      "if (desired.namesake) steps.push({ type: 'disable', place: { ...place, client: desired.namesake } });\nif (client === undefined) steps.push({ type: 'create'",
    ],
  ],
};

/** The Keycloak passes with one bug in them. All else is shared with the sound code, the error classes too. */
export async function plant(bug: string) {
  const pending = new Set(BUGS[bug] ?? WORKLOAD_BUGS[bug]);
  const outfile = join(PLANTED, `${bug}.js`);
  await build({
    entryPoints: [join(SOURCE, 'passes.ts')],
    outfile,
    bundle: true,
    format: 'esm',
    platform: 'node',
    packages: 'external',
    logLevel: 'error',
    plugins: [
      {
        name: 'plant',
        setup(bundler) {
          bundler.onResolve({ filter: /^\./ }, ({ path, resolveDir }) => {
            const file = resolve(resolveDir, path);
            const isShared = !file.startsWith(SOURCE) || file === join(SOURCE, 'ports.ts');
            return { path: file, external: isShared };
          });
          bundler.onLoad({ filter: /\.ts$/ }, ({ path }) => {
            let contents = readFileSync(path, 'utf8');
            for (const edit of pending) {
              const [file, sound, broken] = edit;
              if (path !== join(SOURCE, file) || contents.split(sound).length !== 2) continue;
              contents = contents.replace(sound, broken);
              pending.delete(edit);
            }
            return { contents, loader: 'ts' };
          });
        },
      },
    ],
  });
  for (const [file, sound] of pending) throw new Error(`${file} no longer says, just once: ${sound}`);
  return { keycloakPasses: (await import(outfile)).keycloakPasses };
}
