import { pathOf } from '../../contract/address.ts';
import type { Diff } from '../../contract/batches.ts';
import { ACTIONS, BUILT_IN_KINDS, KEYCLOAKS, SLICES } from '../../contract/kinds.ts';
import { textAt } from '../../reconcile/json.ts';
import { firstFew } from '../../reconcile/text.ts';
import { connect, type Client } from '../api/client.ts';
import { kindsAt } from '../api/kinds.ts';
import { DEFAULT_NAMESPACE, listPath } from '../api/lookup.ts';
import { labelAt, readManifests, type Manifest } from '../files/manifests.ts';
import type { Common } from '../options.ts';
import { printReport, reportOf, type Format } from '../output/report.ts';

interface Options extends Common {
  readonly filename?: string;
  readonly output?: Format;
  readonly exitCode?: boolean;
}

export async function plan(name: string, options: Options): Promise<void> {
  const client = connect(options);
  const proposed =
    options.filename === undefined ? undefined : await keycloakIn(client, options.filename, name, options);
  const address = proposed?.address ?? {
    kind: KEYCLOAKS,
    partition: options.namespace ?? DEFAULT_NAMESPACE,
    name,
  };
  const reply = await client.call<Diff>('POST', `plan/${pathOf(address)}`, {}, proposed?.content);
  await printReport(reportOf(reply, address.partition, BUILT_IN_KINDS), options.output);
  if (options.exitCode && reply.changes.length + reply.problems.length > 0) process.exitCode = 1;
}

async function keycloakIn(
  client: Client,
  file: string,
  name: string,
  { namespace }: Options,
): Promise<Manifest> {
  const manifests = await readManifests([file], namespace, () => kindsAt(client));
  const [found, ...others] = manifests.filter(
    ({ address }) => address.kind.kind === KEYCLOAKS.kind && address.name === name,
  );
  if (found === undefined) throw new Error(`${file} declares no Keycloak named ${name}`);
  if (others.length > 0)
    throw new Error(`${file} declares Keycloak ${name} in several namespaces; give a file with one`);

  const unplanned: string[] = [];
  for (const each of manifests.filter(({ address }) => address.partition === found.address.partition))
    if (await wouldChangeUsers(client, each)) unplanned.push(labelAt(each.address));
  if (unplanned.length > 0) {
    throw new Error(
      `${file} would also change ${firstFew(unplanned, 5)}, and plan takes only the Keycloak from a file; idsync diff takes them all`,
    );
  }
  return found;
}

async function wouldChangeUsers(client: Client, { address, path, content }: Manifest): Promise<boolean> {
  const { kind, container } = address.kind;
  // A controller's own kind may ask for users too.
  if (container === 'clusters' || kind === KEYCLOAKS.kind) return false;
  const result = (await client.send('PUT', path, { dryRun: true }, content)).headers.get('idsync-result');
  if (kind !== SLICES.kind || result !== 'created') return result !== 'unchanged';
  // A new slice matters only to the actions that are waiting for it.
  const actions = await client.list(listPath(ACTIONS, address.partition), { view: 'document' });
  return actions.some((action) => textAt(action, 'spec', 'slice') === address.name);
}
