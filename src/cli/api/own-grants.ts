// Whoever changes or deletes the grant that they work under must do that last, or the rest would be refused.
import type { Caller } from '../../contract/caller.ts';
import { GRANTS } from '../../contract/kinds.ts';
import type { Client } from './client.ts';
import type { Manifest } from '../files/manifests.ts';

export async function ownGrantsAmong(client: Client, manifests: readonly Manifest[]): Promise<Set<Manifest>> {
  const declared = manifests.filter(({ address }) => address.kind.kind === GRANTS.kind);
  if (client.signsInWith === 'key' || declared.length === 0) return new Set();
  const { grants } = await client.call<Caller>('GET', 'whoami');
  return new Set(
    declared.filter(({ address }) =>
      grants.some(
        ({ role, name, namespace }) =>
          role === 'admin' && name === address.name && namespace === address.partition,
      ),
    ),
  );
}
