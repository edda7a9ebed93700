// The benchmark's exact counts, at a size that is quick. `npm run bench -- realm` has them at 10,000 users.
import { expect, test } from 'vitest';
import { findAll } from '../../src/runtime/store.ts';
import { control } from '../support/cloud.ts';
import { useKeycloakApp } from '../support/keycloak-app.ts';

const app = useKeycloakApp({ manual: true });

async function settle() {
  for (let delivered = 1; delivered > 0;) {
    delivered = (await app.host.invoke('SharedServiceActionFeed')) + (await app.host.invoke('KeycloakFeed'));
  }
}

async function costOfOneMore(others, allowedRoles) {
  const t = await app.tenant({}, { slice: { allowedRoles } });
  for (let index = 0; index < others; index++)
    await t.action(`user-${index}`, { roles: 'viewer', password: 'none' });
  await settle();
  expect(await t.usernames()).toHaveLength(others);

  await t.action('alice', { roles: ['viewer', 'editor'] });
  await control(app, 'DELETE', '/requests');
  const before = t.gate.calls.length;
  await settle();
  const { cosmosReads, cosmosQueries, cosmosWrites } = await control(app, 'GET', '/requests');
  const admin = t.gate.calls.slice(before).filter((call) => call.includes('/admin/')).length;
  await t.reaches('action', 'alice', 'complete');
  const history = await findAll(app.state, { partition: t.namespace, where: [['type', '=', 'history']] });
  expect(history.filter(({ action }) => action === 'alice')).toHaveLength(2);
  return { admin, cosmos: cosmosReads + cosmosQueries + cosmosWrites };
}

test.each([
  [9, ['viewer', 'editor']],
  // It asks whether fine-grained permissions may make a role administrative.
  [10, ['*']],
])(
  'one more user takes %i admin calls and 28 Cosmos operations, whoever else is in the realm, where the slice allows %j',
  async (admin, allowedRoles) => {
    for (const others of [0, 15])
      expect(await costOfOneMore(others, allowedRoles)).toEqual({ admin, cosmos: 28 });
  },
);
