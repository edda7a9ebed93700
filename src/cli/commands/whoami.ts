import type { Caller } from '../../contract/caller.ts';
import { connect } from '../api/client.ts';
import type { Common } from '../options.ts';
import { print, printData, printTable } from '../output/terminal.ts';

export async function whoami(options: Common & { output?: 'json' | 'yaml' }): Promise<void> {
  const client = connect(options);
  if (client.signsInWith === 'key')
    throw new Error(
      "a function key says nothing of who holds it; set IDSYNC_AUDIENCE to the app's API_AUDIENCE",
    );
  const caller = await client.call<Caller>('GET', 'whoami');
  if (options.output) return printData(caller, options.output);

  const { oid, username, isApiAdmin, grants, profiles = [] } = caller;
  print(`object id ${oid}${username ? `, ${username}` : ''}`);
  if (isApiAdmin) print('API_ADMINS lists you, so you may do everything');
  else if (grants.length + profiles.length === 0) print('no AccessGrant lists you, so you have no access');
  if (grants.length > 0)
    printTable([
      ['GRANT', 'NAMESPACE', 'ENVIRONMENT', 'ROLE', 'SLICES'],
      ...grants.map(({ name, namespace, environment, role, slices }) => [
        name,
        namespace,
        environment,
        role,
        slices?.join(',') || '-',
      ]),
    ]);
  if (profiles.length > 0)
    printTable([
      ['PROFILE', 'NAMESPACE', 'ENVIRONMENT', 'ROLE'],
      ...profiles.map(({ name, namespace, environment, role }) => [name, namespace, environment, role]),
    ]);
}
