// A document has one account for its life, and an account has at most one owner.
import { describe, expect, test } from 'vitest';
import {
  accountOf,
  addStranger,
  brokerFor,
  declare,
  editInCosmos,
  expectSignsIn,
  grantsOf,
  KINDS,
  lockedOut,
  made,
  openSessions,
  reachesFor,
  retiredIn,
  says,
  specOf,
  twoRealms,
} from '../support/keycloak-accounts.ts';
import { useKeycloakApp } from '../support/keycloak-app.ts';
import { cliFor } from '../support/keycloak-cli.ts';
import { openGate } from '../support/keycloak-gate.ts';
import { named, newRealm, person } from '../support/keycloak-realm.ts';
import { documentsIn, eventually } from '../support/keycloak-tenant.ts';
import { folderFor } from '../support/people-folder.ts';

const app = useKeycloakApp();

const MAY_RENAME = { editUsernameAllowed: true };
const MAY_ADOPT = { slice: { allowAdopt: true } };
const BOTH_TOKENS = ['refresh', 'offline'];
const PAIRS = KINDS.flatMap((from) => KINDS.map((to) => [from, to]));
const WAYS_ON = ['renamedFrom', 'a new document'];

const failsFor = (t, kind, name, ...rest: [string, ...string[]]) =>
  reachesFor(t, kind, name, 'failed', ...rest);

async function expectConflict(applying, ...parts) {
  for (const part of ['gave 409', ...parts]) await expect(applying).rejects.toThrow(part);
}

// doctor looks at every namespace, so this runs first and alone.
test('keepReplaced is refused, and a stored one is ignored and named by doctor', async () => {
  const t = await app.tenant();
  await expect(t.keycloak({ keepReplaced: '7d' })).rejects.toThrow(/keepReplaced.*deleteAfter/);

  const realms = [{ name: t.realm, prune: 'owned', keepReplaced: '0s' }];
  await t.write('keycloak', 'sso', { connectionSecret: t.namespace, realms });
  const ann = await made(t, 'user', 'ann');
  await t.remove('user', 'ann');
  expect(await t.audit()).toMatchObject({ phase: 'complete' });
  await lockedOut(t, ann);
  const { checks } = JSON.parse(await cliFor(app, t).exits(1, 'doctor -o json'));
  expect(JSON.stringify(checks.filter(({ ok }) => !ok))).toContain('keepReplaced');
});

describe.concurrent('a changed username', () => {
  test.for(KINDS)('is refused with both ways on, and the account is untouched: %s', async (kind) => {
    const t = await app.tenant();
    const ann = await made(t, kind, 'ann');
    const working = await openSessions(app, ann);
    await expectConflict(declare(t, kind, 'ann', { username: 'annn' }), ...WAYS_ON);

    const file = [t.manifest(kind, 'ann', specOf(t, kind, 'ann', { username: 'annn' }))];
    for (const command of ['diff', 'apply']) {
      const { code, stdout, stderr } = await cliFor(app, t).run(`${command} -f -`, file);
      expect([code, stdout + stderr]).toEqual([1, expect.stringContaining('renamedFrom')]);
    }
    expect(await accountOf(t, kind, 'ann')).toEqual(ann);
    expect([await t.usernames(), await working()]).toEqual([['ann'], BOTH_TOKENS]);
  });

  test.for(KINDS)('that is written straight to Cosmos fails, until it is put back: %s', async (kind) => {
    const t = await app.tenant({}, { rules: { prune: 'all', pruneAfter: '0s', deleteAfter: '0s' } });
    const ann = await made(t, kind, 'ann');
    const working = await openSessions(app, ann);
    await editInCosmos(t, kind, 'ann', person('annn'));
    await failsFor(t, kind, 'ann', 'AccountChanged', ...WAYS_ON);
    await t.audit();
    expect([await t.usernames(), await working()]).toEqual([['ann'], BOTH_TOKENS]);
    expect(await t.user('ann')).toMatchObject(person('ann'));
    expect(await made(t, kind, 'ann')).toEqual(ann);
  });

  test.for(KINDS)('does not keep access from ending meanwhile: %s', async (kind) => {
    const realm = { roles: { client: { 'shop-app': named('buy') } }, groups: named('staff') };
    const t = await app.tenant(realm, { slice: { allowedGroups: ['/staff'] } });
    const grants = { roles: ['viewer', 'editor'], clientRoles: { 'shop-app': ['buy'] }, groups: ['/staff'] };
    const edits = {
      ann: { enabled: false },
      bob: { expiresAt: '2001-01-01' },
      cal: { roles: ['viewer'], clientRoles: {}, groups: [] },
    };
    const [ann, bob, cal] = await Promise.all(Object.keys(edits).map((name) => made(t, kind, name, grants)));
    for (const [name, edit] of Object.entries(edits))
      await editInCosmos(t, kind, name, { ...grants, ...edit, ...person(`${name}n`) });
    for (const name of Object.keys(edits)) await failsFor(t, kind, name, 'AccountChanged');

    await Promise.all([lockedOut(t, ann), lockedOut(t, bob)]);
    await eventually(async () => expect(await grantsOf(t, 'cal')).toEqual(['viewer']));
    await expectSignsIn(t, cal);
    expect(await t.usernames()).toEqual(['ann', 'bob', 'cal']);
  });

  test.for(KINDS)('that follows a rename in Keycloak changes nothing there: %s', async (kind) => {
    const t = await app.tenant(MAY_RENAME);
    const bea = await made(t, kind, 'bea');
    await t.audit();
    await t.edit('bea', { username: 'bea2' });
    t.gate.calls.length = 0;

    const bea2 = await made(t, kind, 'bea', { username: 'bea2' });
    expect(bea2).toMatchObject({ id: bea.id, password: bea.password, username: 'bea2' });
    expect(bea2.secretName).toContain('bea2');
    await eventually(async () => expect(await t.secret(bea.secretName)).toBeUndefined());
    await t.audit();
    expect([t.gate.writes(), await t.usernames(), await retiredIn(app, t)]).toEqual([[], ['bea2'], []]);
    await expectSignsIn(t, bea2);
  });

  test.for(KINDS)('is free for a document that never got an account: %s', async (kind) => {
    const t = await app.tenant();
    await declare(t, kind, 'ann', { username: 'annn', roles: ['veiwer'] });
    await t.reaches(kind, 'ann', 'failed', 'veiwer');
    await expectSignsIn(t, await made(t, kind, 'ann'));
    expect(await t.usernames()).toEqual(['ann']);
  });
});

describe.concurrent('a changed realm, Keycloak or slice', () => {
  /** A tenant with a second Keycloak resource, which has a realm and the slice `other`. */
  async function twoKeycloaks() {
    const [t, other] = await Promise.all([app.tenant(), newRealm(app.server)]);
    const connectionSecret = `${t.namespace}-other`;
    await t.connect({ realm: other.realm, ...other.client }, connectionSecret);
    await t.apply('keycloak', 'other', { connectionSecret, realms: [{ name: other.realm, prune: 'owned' }] });
    await t.slice({ keycloak: 'other', realm: other.realm }, 'other');
    return [t, other];
  }
  const PLACES = [
    { what: 'realm', keycloak: 'sso', setUp: () => twoRealms(app) },
    { what: 'Keycloak', keycloak: 'other', setUp: twoKeycloaks },
  ];

  test.for(PLACES)('is refused, and fails if written straight to Cosmos: another $what', async (place) => {
    const [t, other] = await place.setUp();
    const elsewhere = { keycloak: place.keycloak, realm: other.realm };
    for (const [kind, name, move] of [
      ['user', 'ann', elsewhere],
      ['action', 'bob', { slice: 'other' }],
    ]) {
      const account = await made(t, kind, name);
      await expectConflict(t.apply(kind, name, specOf(t, kind, name, move)), ...WAYS_ON);
      await editInCosmos(t, kind, name, move);
      await failsFor(t, kind, name, 'AccountChanged', ...WAYS_ON);
      await expectSignsIn(t, account);
      await editInCosmos(t, kind, name, Object.assign({ enabled: false }, move));
      await lockedOut(t, account);
    }
    expect(await other.usernames()).toEqual([]);
  });

  test.for(PLACES)(
    'is refused in a slice only while its actions have accounts: another $what',
    async (place) => {
      const [t, other] = await place.setUp();
      const elsewhere = { keycloak: place.keycloak, realm: other.realm };
      await t.slice(elsewhere);
      await t.slice();
      const ann = await made(t, 'action', 'ann');
      await expectConflict(t.slice(elsewhere));

      await t.write('slice', 'shop', { serviceType: 'keycloak', ...elsewhere });
      await failsFor(t, 'action', 'ann', 'AccountChanged');
      await expectSignsIn(t, ann);
      expect(await other.usernames()).toEqual([]);
    },
  );

  test('keeps an action’s account within one realm, under the new slice’s limits', async () => {
    const t = await app.tenant({ groups: named('staff') }, { slice: { allowedGroups: ['/staff'] } });
    const params = { roles: ['viewer', 'editor'], groups: ['/staff'] };
    await t.slice({ allowedGroups: ['/staff'] }, 'twin');
    await t.slice({ allowedRoles: ['viewer'], allowedGroups: [] }, 'narrow');
    const ann = await made(t, 'action', 'ann', params);
    const working = await openSessions(app, ann);
    await t.action('ann', params, 'twin');
    expect(await accountOf(t, 'action', 'ann')).toEqual(ann);

    await t.action('ann', params, 'narrow');
    await t.reaches('action', 'ann', 'failed', 'allowedRoles');
    await eventually(async () => expect(await grantsOf(t, 'ann')).toEqual(['viewer']));
    await t.action('ann', { roles: ['viewer'] }, 'narrow');
    expect(await accountOf(t, 'action', 'ann')).toEqual(ann);
    expect([await working(), await retiredIn(app, t)]).toEqual([BOTH_TOKENS, []]);
  });
});

describe.concurrent('a retired account', () => {
  /** The document `first` made ann, and has been deleted. */
  async function retiredBy(kind) {
    const t = await app.tenant(MAY_RENAME, MAY_ADOPT);
    const ann = await made(t, kind, 'first', person('ann'));
    await t.remove(kind, 'first');
    return { t, ann };
  }

  test.for(KINDS)('does not bind a new document of the same name, for another person: %s', async (kind) => {
    const { t, ann } = await retiredBy(kind);
    const bob = await made(t, kind, 'first', person('bob'));
    expect(bob.id).not.toBe(ann.id);
    await Promise.all([expectSignsIn(t, bob), lockedOut(t, ann)]);
    expect(await retiredIn(app, t)).toMatchObject([{ username: 'ann' }]);
  });

  test.for(KINDS)('comes back to a new document of the same name that has renamedFrom: %s', async (kind) => {
    const { t, ann } = await retiredBy(kind);
    await made(t, kind, 'first', { ...person('anne'), renamedFrom: 'ann' });
    await expectSignsIn(t, { ...ann, username: 'anne' });
    expect([await t.usernames(), await retiredIn(app, t)]).toEqual([['anne'], []]);
  });

  test.for(PAIRS)('keeps its name until a purge: that of %s from %s', async ([from, to]) => {
    const { t, ann } = await retiredBy(from);
    await declare(t, to, 'second', person('ann'));
    await failsFor(t, to, 'second', 'NameReserved', 'adopt', 'purge');
    await lockedOut(t, ann);

    await cliFor(app, t).ok('purge user ann');
    const next = await accountOf(t, to, 'second');
    expect([next.id === ann.id, next.password === ann.password]).toEqual([false, false]);
    await expectSignsIn(t, next);
  });

  test.for([
    ['user', 'user'],
    ['action', 'user'],
    ['action', 'action'],
  ])('is adopted by one who may see it: that of %s by %s', async ([from, to]) => {
    const { t, ann } = await retiredBy(from);
    await declare(t, to, 'second', { ...person('ann'), adopt: true });
    await t.reaches(to, 'second', 'complete');
    await expectSignsIn(t, ann);
    expect(await retiredIn(app, t)).toEqual([]);
  });

  test.for(KINDS)('never goes to another tenant, by adoption or by the document’s name: %s', async (kind) => {
    const { t, ann } = await retiredBy(kind);
    await t.slice({ allowAdopt: true }, 'blog');
    await t.action('second', { ...person('ann'), adopt: true }, 'blog');
    await failsFor(t, 'action', 'second', 'AlreadyDeclared', 'may not adopt');
    await t.remove('action', 'second');
    await t.action('first', person('ann'), 'blog');
    await failsFor(t, 'action', 'first', 'NameReserved');
    await lockedOut(t, ann);
  });
});

describe.concurrent('adopt', () => {
  test.for(KINDS)('takes a stranger, and never the account of a live document: %s', async (kind) => {
    const t = await app.tenant({}, MAY_ADOPT);
    const sam = await addStranger(t, 'sam');
    await declare(t, kind, 'sam', { adopt: true, roles: ['viewer'] });
    await t.reaches(kind, 'sam', 'complete');
    await declare(t, kind, 'second', { ...person('sam'), adopt: true, roles: ['editor'] });
    await failsFor(t, kind, 'second', 'AlreadyDeclared', 'already declared by');
    await expectSignsIn(t, sam);
    expect(await t.rolesOf('sam')).toEqual(['viewer']);
  });
});

describe.concurrent('movedFrom', () => {
  test.for(PAIRS)('takes a live account as it is, and for good: from %s to %s', async ([from, to]) => {
    const t = await app.tenant();
    const ann = await made(t, from, 'old', person('ann'));
    const working = await openSessions(app, ann);
    const moved = { ...person('ann'), movedFrom: `${from}/old` };
    expect(await made(t, to, 'new', moved)).toEqual(ann);
    await failsFor(t, from, 'old', 'AlreadyDeclared', 'moved to');
    await t.sync(from, 'old');
    await failsFor(t, from, 'old', 'AlreadyDeclared', 'moved to');

    await t.remove(from, 'old');
    expect(await made(t, to, 'new', { ...moved, roles: ['editor'] })).toEqual(ann);
    expect([await working(), await t.rolesOf('ann')]).toEqual([BOTH_TOKENS, ['editor']]);
    await expectSignsIn(t, ann);
  });

  test.for(PAIRS)('takes a retired account: from %s to %s', async ([from, to]) => {
    const t = await app.tenant();
    const ann = await made(t, from, 'old', person('ann'));
    await t.remove(from, 'old');
    expect(await made(t, to, 'new', { ...person('ann'), movedFrom: `${from}/old` })).toEqual(ann);
    await expectSignsIn(t, ann);
    expect(await retiredIn(app, t)).toEqual([]);
  });

  test.for(KINDS)('with a slip in it makes no second account under a new name: %s', async (kind) => {
    const t = await app.tenant(MAY_RENAME);
    const ann = await made(t, kind, 'old', person('ann'));
    const renamed = { ...person('anne'), renamedFrom: 'ann' };
    await declare(t, kind, 'new', { ...renamed, movedFrom: `${kind}/odl` });
    await failsFor(t, kind, 'new', 'AccountChanged', `not to ${kind}/odl`);
    expect(await t.usernames()).toEqual(['ann']);
    expect(await made(t, kind, 'new', { ...renamed, movedFrom: `${kind}/old` })).toMatchObject({
      id: ann.id,
    });
  });

  test.for(KINDS)('is not undone when the new document is deleted: %s', async (kind) => {
    const t = await app.tenant();
    const ann = await made(t, kind, 'old', person('ann'));
    await made(t, kind, 'new', { ...person('ann'), movedFrom: `${kind}/old` });
    await t.remove(kind, 'new');
    await t.sync(kind, 'old');
    await failsFor(t, kind, 'old', 'AlreadyDeclared');
    await lockedOut(t, ann);
  });

  test.for(KINDS)(
    'that is left in the file takes nobody from a later document of that name: %s',
    async (kind) => {
      const t = await app.tenant();
      const ann = await made(t, kind, 'old', person('ann'));
      const moved = { ...person('ann'), movedFrom: `${kind}/old` };
      await made(t, kind, 'new', moved);
      await t.remove(kind, 'old');
      const bob = await made(t, kind, 'old', person('bob'));
      expect(await made(t, kind, 'new', { ...moved, firstName: 'Ann' })).toEqual(ann);
      expect(await accountOf(t, kind, 'old')).toEqual(bob);
    },
  );

  test.for(KINDS)('takes an account of another username only with renamedFrom: %s', async (kind) => {
    const t = await app.tenant(MAY_RENAME);
    const ann = await made(t, kind, 'old', person('ann'));
    const movedFrom = `${kind}/old`;
    await t.write(kind, 'slip', specOf(t, kind, 'bob', { movedFrom }));
    await t.sync(kind, 'slip');
    expect(await accountOf(t, kind, 'old')).toEqual(ann);

    const anne = await made(t, kind, 'new', { ...person('anne'), movedFrom, renamedFrom: 'ann' });
    expect(anne).toMatchObject({ id: ann.id, password: ann.password, username: 'anne' });
  });

  test('takes nothing from another realm or environment', async () => {
    const [t, other] = await twoRealms(app);
    const ann = await made(t, 'user', 'old', person('ann'));
    const moved = { movedFrom: 'user/old', roles: ['editor'] };
    const prod = documentsIn(app, t.namespace, 'prod');
    await t.write('user', 'abroad', specOf(t, 'user', 'ann', { ...moved, realm: other.realm }));
    await prod.write('user', 'in-prod', specOf(t, 'user', 'ann', moved));
    await Promise.all([t.sync('user', 'abroad'), t.sync('user', 'in-prod')]);
    expect([await accountOf(t, 'user', 'old'), await t.rolesOf('ann')]).toEqual([ann, []]);
    await expectSignsIn(t, ann);
  });

  test('needs a broker who has the account’s slice too, whether it is live or retired', async () => {
    const t = await app.tenant();
    await t.slice({}, 'blog');
    const [ann, bob, cal] = await Promise.all([
      made(t, 'action', 'ann'),
      made(t, 'action', 'bob'),
      made(t, 'user', 'cal'),
    ]);
    await t.remove('action', 'bob');
    const [blog, both] = [await brokerFor(app, t, 'blog'), await brokerFor(app, t, 'blog', 'shop')];
    const take = (broker, kind, name) =>
      broker.put(`new-${name}`, { ...person(name), movedFrom: `${kind}/${name}` });
    const refusals = [take(blog, 'action', 'ann'), take(blog, 'action', 'bob'), take(both, 'user', 'cal')];
    expect(await Promise.all(refusals)).toEqual([403, 403, 403]);

    for (const account of [ann, bob]) {
      expect(await take(both, 'action', account.username)).toBe(201);
      expect(await accountOf(t, 'action', `new-${account.username}`)).toEqual(account);
    }
    expect(await accountOf(t, 'user', 'cal')).toEqual(cal);
  });

  test('lets the actions key take an action’s account, and not an entry’s', async () => {
    const t = await app.tenant();
    const [ann, bob] = await Promise.all([made(t, 'user', 'ann'), made(t, 'action', 'bob')]);
    async function take(kind, name) {
      const spec = specOf(t, 'action', name, { movedFrom: `${kind}/${name}` });
      const response = await fetch(`${app.apiUrl}/api/actions/${t.namespace}/new-${name}`, {
        method: 'PUT',
        headers: { 'x-functions-key': app.functionKeys.actions },
        body: JSON.stringify(t.manifest('action', `new-${name}`, spec)),
      });
      return response.status;
    }
    expect([await take('user', 'ann'), await take('action', 'bob')]).toEqual([403, 201]);
    expect([await accountOf(t, 'user', 'ann'), await accountOf(t, 'action', 'new-bob')]).toEqual([ann, bob]);
  });

  test.for([
    ...PAIRS.map(([from, to]) => ({ from, to, fields: person('ann') })),
    ...KINDS.map((kind) => ({ from: kind, to: kind, fields: { ...person('anne'), renamedFrom: 'ann' } })),
  ])('is added by apply --prune: from $from to $to, as $fields.username', async ({ from, to, fields }) => {
    const t = await app.tenant(MAY_RENAME, { rules: { deleteAfter: '0s' } });
    const [cli, folder] = [cliFor(app, t), folderFor(app, t)];
    const flags = `-f ${folder.path} --set people --prune`;
    folder.declare(from, 'ann');
    await cli.ok(`apply ${flags} --wait`);
    const ann = await accountOf(t, from, 'ann');
    const working = await openSessions(app, ann);

    folder.remove('ann.yaml');
    folder.declare(to, 'ann-sales', fields);
    const { changes } = await cli.json(`diff ${flags}`);
    expect(changes.filter(({ effect }) => ['retire', 'delete', 'create'].includes(effect))).toEqual([]);
    expect(changes).toHaveLength(1);
    await cli.ok(`apply ${flags}`);
    await t.gone(from, 'ann');
    expect(await accountOf(t, to, 'ann-sales')).toMatchObject({ id: ann.id, password: ann.password });
    expect((await t.read(to, 'ann-sales')).spec).toEqual(specOf(t, to, 'ann-sales', fields));
    expect([await t.usernames(), await working()]).toEqual([[fields.username], BOTH_TOKENS]);
  });

  test('is not lost under apply --prune to a slip in renamedFrom', async () => {
    const t = await app.tenant(MAY_RENAME);
    const [cli, folder] = [cliFor(app, t), folderFor(app, t)];
    const line = `apply -f ${folder.path} --set people --prune`;
    folder.declare('user', 'ann');
    await cli.ok(`${line} --wait`);
    folder.remove('ann.yaml');
    folder.declare('user', 'anne', { email: person('ann').email, renamedFrom: 'an' });
    const { code, stderr } = await cli.run(line);
    expect([code, stderr]).toEqual([1, expect.stringContaining('its renamedFrom is not')]);
    expect((await t.read('user', 'ann')).metadata.deletionTimestamp).toBeUndefined();
  });

  test.for([true, false])(
    'that fails under apply --prune keeps no leaver in: enabled %s',
    async (enabled) => {
      const t = await app.tenant();
      const [cli, folder] = [cliFor(app, t), folderFor(app, t)];
      const line = `apply -f ${folder.path} --set people --prune`;
      for (const name of ['ann', 'bob']) folder.declare('user', name);
      await cli.ok(`${line} --wait`);
      for (const name of ['ann', 'bob']) folder.remove(`${name}.yaml`);
      folder.declare('action', 'ann-sales', { ...person('ann'), groups: ['/forbidden'], enabled });
      const { code, stderr } = await cli.run(line);
      expect([code, stderr]).toEqual([1, expect.stringContaining('has not got the account of user/ann')]);
      await t.gone('user', 'bob');
      await eventually(async () => expect(await t.user('ann')).toMatchObject({ enabled }));
      if (enabled) await t.reaches('user', 'ann', 'complete');
      expect((await t.read('action', 'ann-sales')).spec.params.movedFrom).toBe('user/ann');
    },
  );
});

describe.concurrent('a request that was refused because another document had the name', () => {
  async function refused(owner, kind, fields = {}, rules = {}) {
    const t = await app.tenant({}, { ...MAY_ADOPT, rules });
    const ann = await made(t, owner, 'ann');
    const asked = { ...person('ann'), roles: ['editor'], ...fields };
    await declare(t, kind, 'team', asked);
    await failsFor(t, kind, 'team', 'AlreadyDeclared', 'already declared by');
    async function staysRefused() {
      await t.sync(kind, 'team');
      await failsFor(t, kind, 'team', 'AlreadyDeclared');
    }
    return { t, ann, asked, staysRefused };
  }

  test.for(PAIRS)(
    'does not bring back a leaver, though it adopts: %s, and then %s',
    async ([owner, kind]) => {
      const { t, ann, staysRefused } = await refused(owner, kind, { adopt: true, enabled: true });
      await declare(t, owner, 'ann', { expiresAt: '2001-01-01' });
      await lockedOut(t, ann);
      await t.remove(owner, 'ann');
      await staysRefused();
      await lockedOut(t, ann);
      expect(await t.rolesOf('ann')).toEqual([]);
    },
  );

  test.for(KINDS)('makes nobody after a purge, until its spec is edited: %s', async (kind) => {
    const { t, ann, asked, staysRefused } = await refused('user', kind, {}, { deleteAfter: '30d' });
    await t.remove('user', 'ann');
    await staysRefused();
    await cliFor(app, t).ok('purge user ann');
    await declare(t, kind, 'team', asked);
    await t.audit();
    await staysRefused();
    expect(await t.usernames()).toEqual([]);

    const next = await made(t, kind, 'team', { ...asked, firstName: 'Another' });
    expect(next.id).not.toBe(ann.id);
    await expectSignsIn(t, next);
  });

  test.for([
    ['an overwritten entry', 'user', (t, spec) => t.write('user', 'team', spec)],
    ['an overwritten action', 'action', (t, spec) => t.write('action', 'team', spec)],
    ['an edit of its slice', 'action', (t) => t.slice({ allowedRoles: ['editor'] })],
    ['the loss of its entry', 'action', async (t) => t.removeOutright('user', await t.entryOf('team'))],
  ])('is not granted by %s', async ([, kind, change]: any) => {
    const { t, staysRefused } = await refused('user', kind, {}, { deleteAfter: '0s' });
    await t.remove('user', 'ann');
    await change(t, (await t.read(kind, 'team')).spec);
    await staysRefused();
    expect(await t.usernames()).toEqual([]);
  });

  test.for(KINDS)('keeps nobody alive, and protects no stranger of that name: %s', async (kind) => {
    const rules = { prune: 'all', pruneAfter: '0s', deleteAfter: '0s' };
    const { t } = await refused('user', kind, { adopt: true }, rules);
    await t.removeOutright('user', 'ann');
    await t.audit();
    await eventually(async () => expect(await t.usernames()).toEqual([]));
    await t.addUser('ann');
    await t.audit();
    await eventually(async () => expect(await t.usernames()).toEqual([]));
  });
});

describe.concurrent('a connection that leads to another server', () => {
  const RULES = { prune: 'all', pruneAfter: '0s', deleteAfter: '0s' };

  async function gateTo(alias?) {
    const gate = await openGate(app.keycloak.url, alias);
    app.gates.push(gate);
    return gate;
  }

  /** The other server has a realm of the same name, with one user of its own. */
  async function twoServers() {
    const [t, next] = await Promise.all([app.tenant({}, { rules: RULES }), newRealm(app.server)]);
    await next.addUser('native');
    const { url } = await gateTo({ shown: t.realm, actual: next.realm });
    const [ann, bob] = await Promise.all([made(t, 'user', 'ann'), made(t, 'action', 'bob')]);
    return { t, next, ann, bob, connection: { url, ...next.client } };
  }

  async function bothFail(t) {
    await t.audit();
    await failsFor(t, 'user', 'ann', 'ServerChanged', 'another server', 'movedFrom');
    await failsFor(t, 'action', 'bob', 'ServerChanged', 'another server', 'movedFrom');
  }

  test('fails the entries, and makes, prunes and forgets nobody, until the move is confirmed', async () => {
    const { t, next, connection } = await twoServers();
    await made(t, 'user', 'leaver');
    await t.connect(connection);
    await bothFail(t);
    await t.askToDelete('user', 'leaver');
    await says(t, 'user', 'leaver', 'another server');
    await t.audit();
    expect([await next.usernames(), await t.usernames()]).toEqual([['native'], ['ann', 'bob', 'leaver']]);
    expect(await t.read('user', 'leaver')).toBeDefined();

    await t.keycloak({ deleteAfter: '0s' }, { movedFrom: t.gate.url });
    await t.gone('user', 'leaver');
    for (const [kind, name] of [
      ['user', 'ann'],
      ['action', 'bob'],
    ]) {
      const { password } = await t.secretOf(kind, name);
      const { id } = await next.user(name);
      expect(await app.server.signIn(next.realm, name, password)).toMatchObject({ sub: id });
    }
  });

  test('has lost no account when it is put back', async () => {
    const { t, ann, bob, connection } = await twoServers();
    await t.connect(connection);
    await bothFail(t);
    await t.connect();
    await t.audit();
    expect([await accountOf(t, 'user', 'ann'), await accountOf(t, 'action', 'bob')]).toEqual([ann, bob]);
  });

  test('through a new secret still ends access on the old server', async () => {
    const { t, next, ann, connection } = await twoServers();
    const connectionSecret = `${t.namespace}-next`;
    await t.connect(connection, connectionSecret);
    await t.keycloak(RULES, { connectionSecret });
    await bothFail(t);
    await t.entry('ann', { enabled: false });
    await lockedOut(t, ann);
    await t.remove('action', 'bob');
    expect([await next.usernames(), await t.usernames()]).toEqual([['native'], ['ann']]);
  });

  test('is told from a new address of the same server by the realm’s id, or a serverId', async () => {
    const t = await app.tenant();
    const [ann, bob] = await Promise.all([made(t, 'user', 'ann'), made(t, 'action', 'bob')]);
    await t.connect({ url: (await gateTo()).url });
    expect(await t.audit()).toMatchObject({ phase: 'complete' });
    await t.connect({ url: (await gateTo()).url, serverId: 'clone' });
    await bothFail(t);
    await Promise.all([expectSignsIn(t, ann), expectSignsIn(t, bob)]);
  });
});
