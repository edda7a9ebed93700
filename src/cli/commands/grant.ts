// `grant`, `revoke`, `approve` and `deny`. Each waits until Keycloak agrees, and says what the person then has.
import { pathOf } from '../../contract/address.ts';
import { assignmentStatusOf, isOver } from '../../contract/assignments.ts';
import { ASSIGNMENTS, PROFILES, type KindNames } from '../../contract/kinds.ts';
import type { Revocation, Summary } from '../../contract/replies.ts';
import { describeName, namesIn } from '../../keycloak/access/grants.ts';
import { textAt, type JsonObject } from '../../reconcile/json.ts';
import { quote } from '../../reconcile/text.ts';
import { connect, type Client } from '../api/client.ts';
import { DEFAULT_NAMESPACE, summaryAt } from '../api/lookup.ts';
import { GRACE, pollUntil } from '../api/polling.ts';
import type { Common } from '../options.ts';
import { print, tell } from '../output/terminal.ts';

interface Options extends Common {
  readonly for?: string;
  readonly from?: string;
  readonly until?: string;
  readonly reason?: string;
  readonly timeout: number;
}

const pathTo = (kind: KindNames, name: string, { namespace }: Common): string =>
  pathOf({ kind, partition: namespace ?? DEFAULT_NAMESPACE, name });

export async function grant(username: string, profile: string, options: Options): Promise<void> {
  const client = connect(options);
  const { for: duration, from: startsAt, until: expiresAt, reason } = options;
  const query = { username, duration, startsAt, expiresAt, reason };
  const made = await client.call<JsonObject>('POST', `grant/${pathTo(PROFILES, profile, options)}`, query);
  const name = textAt(made, 'metadata', 'name') ?? '';
  print(`assignment/${name} created`);
  await report(client, name, options, { isForAccess: true });
}

export async function answer(verb: 'approve' | 'deny', name: string, options: Options): Promise<void> {
  const client = connect(options);
  if (client.signsInWith === 'key')
    throw new Error(
      `a function key cannot ${verb}; sign in as one of the profile's approvers, with IDSYNC_AUDIENCE or, for idsync dev, --as`,
    );
  await client.call('POST', `${verb}/${pathTo(ASSIGNMENTS, name, options)}`, { reason: options.reason });
  print(`assignment/${name} ${verb === 'approve' ? 'approved' : 'denied'}`);
  await report(client, name, options, { isForAccess: verb === 'approve' });
}

export async function revoke(username: string, profile: string, options: Options): Promise<void> {
  const client = connect(options);
  const deadline = Date.now() + options.timeout;
  const path = `revoke/${pathTo(PROFILES, profile, options)}`;
  const { items, warning } = await client.call<Revocation>('POST', path, {
    username,
    reason: options.reason,
  });
  for (const { name, path: each } of items) {
    let last: Summary | undefined;
    const isGone = async (): Promise<boolean> => (last = await summaryAt(client, each)) === undefined;
    if (await pollUntil(isGone, () => deadline)) print(`assignment/${name} deleted`);
    else {
      tell(
        `error: ${quote(username)} may still have what assignment/${name} gave: ${last?.message}; its deletion is on record, and idsync keeps trying`,
      );
      process.exitCode = 1;
    }
  }
  if (warning) tell(`warning: ${warning}`);
}

/** Throws unless the assignment comes to be complete, and with `isForAccess` also if it is over by then. */
async function report(
  client: Client,
  name: string,
  options: Options,
  { isForAccess }: { isForAccess: boolean },
): Promise<void> {
  const path = pathTo(ASSIGNMENTS, name, options);
  const start = Date.now();
  let summary: Summary | undefined;
  async function isSettled(): Promise<boolean> {
    summary = await client.call<Summary>('GET', path, { view: 'summary' });
    const isStuck = summary.state === 'failed' || summary.state === 'blocked';
    return summary.state === 'complete' || (isStuck && Date.now() - start >= GRACE);
  }
  await pollUntil(isSettled, () => start + options.timeout);
  if (summary?.state !== 'complete')
    throw new Error(
      `assignment/${name} is ${summary?.state}: ${summary?.message}; it stays on record, and idsync keeps trying until you run: idsync delete assignment ${name}${options.namespace ? ` -n ${options.namespace}` : ''}`,
    );
  const assignment = await client.call<JsonObject>('GET', path);
  if (isForAccess && isOver(assignmentStatusOf(assignment)))
    throw new Error(`assignment/${name} gives nothing: ${summary.message}`);
  for (const line of outcomeOf(assignment, name, options)) print(line);
}

function outcomeOf(assignment: JsonObject, name: string, { namespace }: Common): string[] {
  const status = assignmentStatusOf(assignment);
  const { state, account, gives = {}, startsAt, expiresAt, lapsesAt } = status ?? {};
  const asked = (field: string): string | undefined => textAt(assignment, 'spec', field);
  const who = `user ${quote(account?.username ?? asked('username') ?? '')}${account ? ` in realm ${quote(account.realm)}` : ''}`;
  const what = `profile ${asked('profile')} (${namesIn(gives).map(describeName).join(', ') || 'nothing'})`;
  const end = expiresAt ?? asked('expiresAt');
  const term = end ? `until ${end}` : asked('duration') ? `for ${asked('duration')}` : 'until it is revoked';
  if (isOver(status)) return [`${state}: it gives ${who} nothing`];
  if (state === 'active') return [`active: ${who} has ${what} ${term}`];
  if (state === 'scheduled') return [`scheduled: ${who} will have ${what} from ${startsAt} ${term}`];
  return [
    `pending: ${who} would have ${what} ${term}`,
    `an approver must run this${lapsesAt ? ` before ${lapsesAt}` : ''}: idsync approve assignment ${name}${namespace ? ` -n ${namespace}` : ''}`,
  ];
}
