// Run it with `node team.test.js`. It needs no cloud, and no time passes.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { testController } from 'idsync/testing';

// team.js also registers the handler, which reads this setting and calls nobody.
process.env.COSMOS = 'AccountEndpoint=http://127.0.0.1:1/;AccountKey=a2V5';
const { team } = await import('./team.js');

const OPS = { kind: 'Team', name: 'ops' };
const ops = (...members) => ({ ...OPS, spec: { slice: 'shop', members } });
const actions = (app) => app.list('SharedServiceAction').map(({ metadata }) => metadata.name);

await test('a team is complete once each member has a user', async () => {
  const app = testController(team);
  await app.apply(ops('ann'));
  await app.advance('10m');
  assert.equal(app.get(OPS).status.phase, 'in-progress');

  const action = { kind: 'SharedServiceAction', name: 'ops-ann' };
  assert.equal(app.get(action).metadata.labels.team, 'ops');
  await app.report(action, { phase: 'complete', reason: 'UserReady', message: 'done' });
  assert.equal(app.get(OPS).status.phase, 'complete');
});

await test('a member who leaves loses their action', async () => {
  const app = testController(team);
  await app.apply(ops('ann', 'bob'));
  await app.apply(ops('bob'));
  assert.deepEqual(actions(app), ['ops-bob']);
});

await test('a team that grows too large is blocked, and keeps its members', async () => {
  const app = testController(team);
  await app.apply(ops('ann'));
  const { status } = await app.apply(ops(...Array.from({ length: 26 }, (_, n) => `user${n}`)));
  assert.match(status.message, /at most 25 members/);
  assert.deepEqual(actions(app), ['ops-ann']);
});

await test('deleting a team deletes its actions', async () => {
  const app = testController(team);
  await app.apply(ops('ann', 'bob'));
  await app.delete(OPS);
  assert.deepEqual([app.get(OPS), actions(app)], [undefined, []]);
});
