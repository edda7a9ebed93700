import { expect, test } from 'vitest';
import { setLock } from '../../src/keycloak/commands/lock.ts';
import { addClients } from './clients.ts';
import { setUp, SSO } from './workload.ts';
import { newWorld } from './world.ts';
import { identityId } from './writers.ts';

test.each([false, true])(
  'suspending the Keycloak that a workload has left holds back nothing on its own; locked: %s',
  async (isLocked) => {
    const world = newWorld(1, { wellFormed: false, hasWorkloads: true });
    const { all } = addClients(world.keycloak, () => {});
    const [shop, lab] = SSO.realms.map((realm) => ({ ...SSO, realms: [{ ...realm, deleteAfter: '7d' }] }));
    const writers = setUp(world, shop);
    const ask = async (keycloak, realm, roles) => {
      writers.apply('KeycloakWorkload', 'pay', {
        keycloak,
        realm,
        roles,
        clientId: 'pay',
        identity: 'pay',
        identityProvider: 'entra',
      });
      await world.clock.advance(15_000);
    };
    writers.apply('Keycloak', 'old', lab);
    writers.apply('ManagedIdentity', 'pay', { resourceId: identityId('pay') });
    await ask('old', 'lab', ['viewer']);
    await ask('sso', 'shop', ['viewer']);
    writers.apply('Keycloak', 'old', { ...lab, suspend: true });
    const document = world.stores.services.get('default', 'KeycloakWorkload:pay');
    if (isLocked) await setLock(world, { namespace: 'default', document } as any, 'lock', { actor: 'ops' });

    await ask('sso', 'shop', ['editor']);
    expect(all().map(({ realm, enabled, roles }) => [realm, enabled, [...roles]])).toEqual([
      ['lab', false, ['role-viewer']],
      ['shop', !isLocked, ['role-editor']],
    ]);
  },
);
