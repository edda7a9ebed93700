import { describe, expect, test } from 'vitest';
import { RetryableWithDelayError } from '../../src/reconcile/errors.ts';
import { IDENTITY_URL, identityId, keyFor } from '../support/cluster-documents.ts';
import { identityApp, idsFor, MOCK_IDS } from '../support/identity-app.ts';
import { drain } from '../support/memory-app.ts';

const [ingress, kms, service] = ['Ingress', 'Kms', 'Service'].map((name) => identityId(name));
const entry = (id, ids: any = idsFor(id)) => ({ resourceId: id, ...ids });
const resolved = {
  controlPlaneOperatorsIdentities: {
    [ingress.toLowerCase()]: entry(ingress),
    [kms.toLowerCase()]: entry(kms),
  },
  serviceManagedIdentity: entry(service),
  earliestRecheckTime: expect.stringMatching(/^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ$/),
};

async function fetched(app, cluster?) {
  app.declare(cluster);
  await drain(app.msi);
  return app.msi.record(keyFor());
}

describe('with the data plane', () => {
  test('one request resolves the control-plane and service identities', async () => {
    const app = identityApp();
    await fetched(app);
    expect(app.msiSection()).toEqual(resolved);
    expect(app.calls).toMatchObject([
      { operation: 'describe', url: IDENTITY_URL, ids: [ingress, kms, service] },
    ]);
  });

  test('an id is asked for once, also when it is the service identity in another casing', async () => {
    const app = identityApp();
    await fetched(app, { control: { a: ingress, b: ingress.toUpperCase() }, service: ingress.toLowerCase() });
    expect(app.calls[0].ids).toHaveLength(1);
    expect(Object.keys(app.msiSection().controlPlaneOperatorsIdentities)).toEqual([ingress.toLowerCase()]);
    expect(app.msiSection().serviceManagedIdentity).toMatchObject(idsFor(ingress));
  });

  test('answers are matched in any order and casing', async () => {
    const app = identityApp();
    app.azure.describe = (ids) => ids.map((id) => entry(id.toUpperCase())).reverse();
    await fetched(app);
    expect(app.msiSection()).toEqual(resolved);
  });

  test.each([{}, { clientId: '', principalId: '' }])(
    'an answer with ids %j is stored without any',
    async (ids) => {
      const app = identityApp();
      app.azure.describe = (asked) => asked.map((id) => entry(id, ids));
      expect(await fetched(app)).toMatchObject({ state: 'succeeded' });
      expect(app.msiSection().serviceManagedIdentity).toStrictEqual({ resourceId: service });
    },
  );

  test.each([
    ['an answer with no resource id', [entry(ingress), entry(kms), idsFor(service)], /no resource id/],
    ['a missing answer', [entry(ingress), entry(kms), entry(kms)], /no answer for .*Service/],
    ['too few answers', [entry(ingress)], /1 answers for 3/],
    ['too many answers', [ingress, kms, service, service].map((id) => entry(id)), /4 answers for 3/],
  ])('%s fails the pass, and nothing is written', async (_, answers, message) => {
    const app = identityApp();
    app.azure.describe = () => answers;
    expect(await fetched(app)).toMatchObject({ state: 'failing', message: expect.stringMatching(message) });
    expect(app.spc()).toBeUndefined();
  });

  test('an identity that is no longer wanted is dropped', async () => {
    const app = identityApp();
    await fetched(app);
    await fetched(app, { control: { kms } });
    expect(Object.keys(app.msiSection().controlPlaneOperatorsIdentities)).toEqual([kms.toLowerCase()]);
  });

  test.each([
    ['a missing service identity', { service: null }, 'serviceManagedIdentity: is required'],
    ['a malformed service identity', { service: 'nonsense' }, 'serviceManagedIdentity: must have the form'],
    ['a malformed operator identity', { control: { kms: 7 } }, 'controlPlaneOperators.kms: must be text'],
    [
      'a URL on another host',
      { url: 'https://example.invalid/?sig=SIGNED' },
      'IdentityURL: must be an https',
    ],
  ])('%s is Blocked with the field named', async (_, cluster, message) => {
    const app = identityApp();
    const record = await fetched(app, cluster);
    expect(record).toMatchObject({
      state: 'blocked',
      dueAt: null,
      message: expect.stringContaining(message),
    });
    expect(JSON.stringify(app.state.all())).not.toContain('SIGNED');
    expect(app.calls).toEqual([]);
    expect(await fetched(app)).toMatchObject({ state: 'succeeded' });
  });
});

test.each(['dataplane', 'mock'])(
  'the %s source does nothing until there is an identity URL',
  async (source) => {
    const app = identityApp({ source });
    expect(await fetched(app, { url: null })).toMatchObject({ state: 'waiting', failures: 0 });
    expect([app.spc(), app.calls]).toEqual([undefined, []]);
    expect(await fetched(app)).toMatchObject({ state: 'succeeded' });
  },
);

test('the mock identity answers for every id', async () => {
  const app = identityApp({ source: 'mock' });
  await fetched(app);
  expect(app.msiSection().serviceManagedIdentity).toEqual(entry(service, MOCK_IDS));
  expect(app.msiSection().controlPlaneOperatorsIdentities[kms.toLowerCase()]).toEqual(entry(kms, MOCK_IDS));
  expect(app.calls).toEqual([]);
});

describe('with ARM', () => {
  test('no identity URL is needed, and only what the listing lacks is fetched singly', async () => {
    const app = identityApp({ source: 'arm' });
    app.azure.list = () => [entry(ingress.toLowerCase()), entry(kms), entry(identityId('Other'))];
    await fetched(app, { url: null });
    expect(app.msiSection()).toEqual(resolved);
    expect(app.calls).toMatchObject([
      { operation: 'list' },
      { operation: 'get', id: service, caller: 'app' },
    ]);
  });

  test('a refused listing falls back to a Get for each identity', async () => {
    const app = identityApp({ source: 'arm' });
    app.azure.list = () => Promise.reject(new Error('403 AuthorizationFailed'));
    await fetched(app);
    expect(app.msiSection()).toEqual(resolved);
  });

  test('a throttled listing is not followed by Gets', async () => {
    const app = identityApp({ source: 'arm' });
    app.azure.list = () => Promise.reject(new RetryableWithDelayError('429', 9000));
    expect(await fetched(app)).toMatchObject({ dueAt: app.clock.now() + 9000 });
    expect(app.called('get')).toEqual([]);
  });

  test('ResourceNotFound stores no ids', async () => {
    const app = identityApp({ source: 'arm' });
    app.azure.get = () => ({ type: 'missing', message: '404 ResourceNotFound' });
    expect(await fetched(app)).toMatchObject({ state: 'succeeded' });
    expect(app.msiSection().serviceManagedIdentity).toStrictEqual({ resourceId: service });
  });
});
