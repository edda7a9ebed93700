import { isObject, sameJson } from '../reconcile/json.ts';
import { nameSchema } from '../runtime/resources.ts';
import { save, type Draft, type Store } from '../runtime/store.ts';
import { validate } from '../runtime/validation.ts';
import { clusterAddress, clusterIdAt, type Address } from './address.ts';
import type { Backend } from './backend.ts';
import { declareCluster } from './declare-cluster.ts';
import { declareResource } from './declare-resource.ts';
import { placeOf } from './find.ts';
import { checkPreconditions, untilWritten, type Preconditions } from './preconditions.ts';
import { accepted, Refusal } from './problem.ts';

export interface Applied {
  readonly result: 'created' | 'changed' | 'unchanged';
  readonly document: Draft;
  readonly warning?: string;
}

export async function put(
  backend: Backend,
  address: Address,
  input: unknown,
  options: Preconditions & { readonly dryRun: boolean },
): Promise<Applied> {
  const { stores, clock } = backend.runtime;
  const { kind } = address;
  checkWritable(backend, address);
  checkAddress(address);
  if (!isObject(input)) throw new Refusal(422, 'the body must be one JSON object');
  const store: Store<'clusters'> | Store<'services'> = stores[kind.container];
  const { partition, id } = placeOf(address);

  return untilWritten(async () => {
    const stored = await store.read(partition, id);
    checkPreconditions(options, stored);
    const { draft, warning } =
      kind.container === 'clusters'
        ? declareCluster(address, input, stored)
        : declareResource({ ...address, kind }, input, stored, clock.now());
    const result = !stored ? 'created' : sameJson(stored, draft) ? 'unchanged' : 'changed';
    const document = options.dryRun ? draft : await save<never>(store, stored, draft);
    return { result, document, warning };
  });
}

export function checkWritable({ ownsClusters }: Backend, { kind }: Address): void {
  if (kind.container === 'clusters' && !ownsClusters) {
    throw new Refusal(
      403,
      "the clusters container is another service's (CLUSTERS_* is set); make the change there",
    );
  }
}

function checkAddress(address: Address): void {
  if (address.kind.container === 'services') {
    accepted(validate(nameSchema, address.name, 'metadata', 'name'));
    accepted(validate(nameSchema, address.partition, 'metadata', 'namespace'));
  } else if (address.resourceGroup === undefined || !clusterAddress(address.kind, clusterIdAt(address))) {
    throw new Refusal(
      422,
      'the path must name a subscription, a resource group and a cluster, as ARM spells them',
    );
  }
}
