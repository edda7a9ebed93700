import { pathOf } from '../../contract/address.ts';
import { USERS } from '../../contract/kinds.ts';
import type { LockProgress } from '../../contract/replies.ts';
import { quote } from '../../reconcile/text.ts';
import { connect } from '../api/client.ts';
import { DEFAULT_NAMESPACE } from '../api/lookup.ts';
import type { Common } from '../options.ts';
import { pollUntil } from '../api/polling.ts';
import { print, tell } from '../output/terminal.ts';

interface Options extends Common {
  readonly all?: boolean;
  readonly realm?: string;
  readonly reason?: string;
  readonly timeout: number;
}

export async function lock(
  verb: 'lock' | 'unlock',
  kind: string,
  name: string,
  options: Options,
): Promise<void> {
  const isWorkload = kind.startsWith('workload');
  if (isWorkload && (options.all || options.realm !== undefined))
    throw new Error('--all and --realm are for users; a lock on a workload covers all its clients');
  const client = connect(options);
  const deadline = Date.now() + options.timeout;
  const path = `${verb}/${pathOf({ kind: isWorkload ? { ...USERS, plural: 'workloads' } : USERS, partition: options.namespace ?? DEFAULT_NAMESPACE, name })}`;
  const choice = { all: options.all, realm: options.realm };
  let progress = await client.call<LockProgress>('POST', path, { ...choice, reason: options.reason });
  const { unsearched = [] } = progress;
  if (!progress.done && !progress.stuck) {
    tell(`waiting: ${progress.message}`);
    await pollUntil(
      async () => {
        progress = await client.call<LockProgress>('GET', path, choice);
        return progress.done || progress.stuck;
      },
      () => deadline,
    );
  }

  const who = progress.accounts
    .map(
      ({ username, realm, isClient }) =>
        `${isClient ? 'client' : 'user'} ${quote(username)}${realm && ` in realm ${quote(realm)}`}`,
    )
    .join(' and ');
  if (!progress.done) {
    const state = verb === 'lock' ? 'may still sign in' : 'may still be disabled';
    const isOnRecord = progress.locked === (verb === 'lock');
    const next = isOnRecord ? `; the ${verb} is on record, and idsync keeps trying` : '';
    throw new Error(`${who} ${state}: ${progress.message}${next}`);
  }
  const outcome = isWorkload
    ? 'disabled; the tokens that it has work until they expire'
    : progress.accounts.every(({ isPending }) => isPending)
      ? 'they have no account yet, and it will be made disabled'
      : 'disabled and signed out';
  print(verb === 'lock' ? `${who} locked: ${outcome}` : `${who} unlocked: ${progress.message}`);
  for (const each of unsearched) tell(`${options.all ? 'error' : 'warning'}: ${each}`);
  if (options.all && unsearched.length > 0) process.exitCode = 1;
}
