// Nothing is given that nobody allowed, and nothing broken looks well.
import { describe, expect, test } from 'vitest';
import {
  brokerFor,
  declare,
  expectSignsIn,
  grantsOf,
  KINDS,
  lockedOut,
  made,
  says,
} from '../support/keycloak-accounts.ts';
import { useKeycloakApp } from '../support/keycloak-app.ts';
import { cliFor } from '../support/keycloak-cli.ts';
import { named, person, provider } from '../support/keycloak-realm.ts';
import { eventually } from '../support/keycloak-tenant.ts';
import { folderFor } from '../support/people-folder.ts';

const app = useKeycloakApp();

const ADMIN = { 'realm-management': ['manage-users'] };
const COMPANY = {
  clients: [{ clientId: 'payroll' }],
  roles: {
    realm: [...named('payroll-admin'), { name: 'boss', composites: { client: ADMIN } }],
    client: { 'shop-app': named('buy'), payroll: named('pay') },
  },
  groups: named('staff'),
  identityProviders: [provider('entra')],
};
const NO_LISTS = { allowedRoles: undefined, allowedClientRoles: undefined };

const sliceOf = (t, fields) =>
  t.manifest('slice', 'shop', { serviceType: 'keycloak', keycloak: 'sso', realm: t.realm, ...fields });

// doctor looks at every namespace, so this runs first and alone.
test('a grant that names a missing slice is blocked in every command, and gives its other slices', async () => {
  const t = await app.tenant({}, { slice: NO_LISTS });
  const cli = cliFor(app, t);
  const { grant, put } = await brokerFor(app, t, 'shop', 'blgo');
  const file = [t.manifest('grant', grant, (await t.read('grant', grant)).spec)];
  const told = await Promise.all([
    cli.ok('get grants'),
    cli.ok(`describe grant ${grant}`),
    cli.exits(1, 'apply -f - --wait', file),
  ]);
  for (const text of told) expect(text).toMatch(/blocked[^]*blgo/);
  expect(await cli.exits(1, 'doctor')).toContain('blgo');
  expect(await put('ann')).toBe(201);

  await t.slice(NO_LISTS, 'blgo');
  expect(await cli.ok('apply -f - --wait', file)).toContain('complete');
});

describe.concurrent('a slice’s lists', () => {
  /** Each case is an action's params, and either what it is refused for or the roles that it gets. */
  async function expectAnswers(t, cases) {
    for (const [name, [params]] of Object.entries<any>(cases)) await t.action(name, params);
    for (const [name, [, answer]] of Object.entries<any>(cases)) {
      if (Array.isArray(answer)) {
        await t.reaches('action', name, 'complete');
        expect(await t.rolesOf(name)).toEqual(answer);
      } else {
        await t.reaches('action', name, 'failed', answer);
        expect(await t.user(name)).toBeUndefined();
      }
    }
  }
  const ROLE = { roles: ['payroll-admin'] };
  const [BUY, PAY] = [{ clientRoles: { 'shop-app': ['buy'] } }, { clientRoles: { payroll: ['pay'] } }];

  test('that are left out allow no role and no client role', async () => {
    await expectAnswers(await app.tenant(COMPANY, { slice: NO_LISTS }), {
      role: [ROLE, 'allowedRoles'],
      'client-role': [PAY, 'allowedClientRoles'],
      plain: [{}, []],
    });
  });

  test('allow with allowedRoles: ["*"] any realm role that is not administrative', async () => {
    await expectAnswers(await app.tenant(COMPANY, { slice: { allowedRoles: ['*'] } }), {
      role: [ROLE, ['payroll-admin']],
      administrative: [{ roles: ['boss'] }, 'administrative'],
      'client-role': [PAY, 'allowedClientRoles'],
    });
  });

  test('allow with allowedClientRoles: ["*"] any client role that is not administrative', async () => {
    await expectAnswers(await app.tenant(COMPANY, { slice: { allowedClientRoles: ['*'] } }), {
      buyer: [BUY, ['shop-app:buy']],
      payer: [PAY, ['payroll:pay']],
      administrative: [{ clientRoles: ADMIN }, 'administrative'],
      role: [ROLE, 'allowedRoles'],
    });
  });

  test('allow with "*" for a client any role of that client that is not administrative', async () => {
    const allowedClientRoles = { 'shop-app': ['*'], 'realm-management': ['*'] };
    await expectAnswers(await app.tenant(COMPANY, { slice: { allowedClientRoles } }), {
      buyer: [BUY, ['shop-app:buy']],
      payer: [PAY, 'allowedClientRoles'],
      administrative: [{ clientRoles: ADMIN }, 'administrative'],
    });
  });

  test.for([
    ['allowedRoles', ['payroll-admin'], [], ROLE, 'payroll-admin'],
    ['allowedClientRoles', PAY.clientRoles, {}, PAY, 'payroll:pay'],
    ['allowedGroups', ['/staff'], [], { groups: ['/staff'] }, '/staff'],
  ])('take nothing away when %s is left out, and do when it is empty', async (row: any) => {
    const [field, listed, empty, params, given] = row;
    const t = await app.tenant(COMPANY, { slice: { ...NO_LISTS, [field]: listed } });
    const ann = await made(t, 'action', 'ann', params);
    await t.slice(NO_LISTS);
    await t.reaches('action', 'ann', 'failed', field);
    await t.audit();
    expect(await grantsOf(t, 'ann')).toEqual([given]);
    await expectSignsIn(t, ann);

    await t.slice({ ...NO_LISTS, [field]: empty });
    await eventually(async () => expect(await grantsOf(t, 'ann')).toEqual([]));
  });
});

describe.concurrent('a slice that names something that does not exist', () => {
  async function company() {
    const t = await app.tenant(COMPANY, { slice: NO_LISTS });
    await t.mapRole('POST', 'service-account-idsync', 'view-identity-providers', 'realm-management');
    return t;
  }

  test('is blocked, naming it, and one that names only what exists is complete', async () => {
    const t = await company();
    const slips = {
      keycloak: [{ keycloak: 'sos' }, 'sos'],
      realm: [{ realm: 'unlisted' }, 'unlisted'],
      vault: [{ vault: 'shpo' }, 'shpo'],
      role: [{ allowedRoles: ['viewer', 'edtior'] }, 'edtior'],
      client: [{ allowedClientRoles: { pyaroll: ['pay'] } }, 'pyaroll'],
      'client-role': [{ allowedClientRoles: { payroll: ['pya'] } }, 'pya'],
      group: [{ allowedGroups: ['/staf/night'] }, '/staf/night'],
      provider: [{ allowedIdentityProviders: ['entar'] }, 'entar'],
      attribute: [{ allowedAttributes: ['dsek'] }, 'dsek'],
    } as const;
    for (const [name, [fields]] of Object.entries(slips)) await t.slice({ ...NO_LISTS, ...fields }, name);
    await t.slice({
      vault: 'shop',
      allowedRoles: ['viewer'],
      allowedClientRoles: { payroll: ['pay'] },
      allowedGroups: ['/staff'],
      allowedIdentityProviders: ['entra'],
    });
    for (const [name, [, missing]] of Object.entries(slips))
      await t.reaches('slice', name, 'blocked', missing);
    await t.reaches('slice', 'shop', 'complete');
    const blocked = await cliFor(app, t).json('get slices --state blocked');
    expect(blocked.map(({ metadata }) => metadata.name).sort()).toEqual(Object.keys(slips).sort());
  });

  test('fails apply --wait, lets its actions go on, and follows the realm at each audit', async () => {
    const t = await company();
    const file = [sliceOf(t, { allowedRoles: ['viewer', 'auditor'] })];
    expect(await cliFor(app, t).exits(1, 'apply -f - --wait', file)).toMatch(/blocked.*auditor/);
    await made(t, 'action', 'ann', { roles: ['viewer'] });
    expect(await t.rolesOf('ann')).toEqual(['viewer']);

    await t.admin('POST', '/roles', { name: 'auditor' });
    await t.audit();
    await t.reaches('slice', 'shop', 'complete');
    await t.admin('DELETE', '/roles/auditor');
    await t.audit();
    await t.reaches('slice', 'shop', 'blocked', 'auditor');
  });
});

describe.concurrent('idsync diff', () => {
  test.for(KINDS)('exits 1 when a document in the files would fail, or still does: %s', async (kind) => {
    const t = await app.tenant(COMPANY, { slice: { allowedGroups: ['/staff', '/staf'] } });
    const [cli, folder] = [cliFor(app, t), folderFor(app, t)];
    await made(t, kind, 'ann', { groups: ['/staff'] });
    folder.declare(kind, 'ann', { groups: [] });
    await cli.ok(`diff -f ${folder.path}`);

    folder.declare(kind, 'ann', { groups: ['/staf'] });
    for (const output of ['', ' -o json', ' -o markdown'])
      expect(await cli.exits(1, `diff -f ${folder.path}${output}`)).toContain('/staf');
    await cli.ok(`apply -f ${folder.path}`);
    await t.reaches(kind, 'ann', 'failed');
    expect(await cli.exits(1, `diff -f ${folder.path}`)).toContain('Would fail');
  });

  test('exits 1 for a document outside the files only if they make it fail', async () => {
    const allowedRoles = ['viewer', 'editor'];
    const t = await app.tenant(COMPANY, { slice: { allowedRoles } });
    const cli = cliFor(app, t);
    await made(t, 'action', 'ann', { roles: ['editor'] });
    await t.action('bob', { roles: ['payroll-admin'] });
    await t.reaches('action', 'bob', 'failed', 'allowedRoles');
    await cli.ok('diff -f -', [sliceOf(t, { allowedRoles, allowAdopt: true })]);
    expect(await cli.exits(1, 'diff -f -', [sliceOf(t, { allowedRoles: ['viewer'] })])).toContain(
      'action/ann',
    );
  });
});

describe.concurrent('apply --wait of a set that has the Keycloak', () => {
  async function repository() {
    const t = await app.tenant();
    const [cli, folder] = [cliFor(app, t), folderFor(app, t)];
    folder.keycloak({});
    folder.declare('user', 'ann');
    return { t, cli, folder, line: `apply -f ${folder.path} --set people --prune --wait --timeout 30s` };
  }

  test.for(KINDS)('is not failed by somebody else’s %s, but is by its own', async (kind) => {
    const { t, cli, folder, line } = await repository();
    await declare(t, kind, 'theirs', { roles: ['veiwer'] });
    await t.reaches('keycloak', 'sso', 'failed', 'veiwer');
    await cli.ok(line);
    expect(await t.usernames()).toEqual(['ann']);

    folder.declare(kind, 'ours', { roles: ['edtior'] });
    expect(await cli.exits(1, line)).toContain('edtior');
  });

  test('does not wait for somebody else’s user', async () => {
    const { t, cli, line } = await repository();
    await made(t, 'action', 'theirs');
    t.gate.refuse = (call) => /^POST .*role-mappings/.test(call) && 503;
    await t.action('theirs', { roles: ['viewer'] });
    await says(t, 'action', 'theirs', '503');
    await cli.ok(line);
    expect(await t.usernames()).toEqual(['ann', 'theirs']);
  });

  test('is still failed by the Keycloak’s own trouble', async () => {
    const { t, cli, folder, line } = await repository();
    await t.action('theirs', { roles: ['veiwer'] });
    for (const name of ['sam', 'tom']) await t.addUser(name);
    folder.keycloak({ prune: 'all', pruneAfter: '0s', maxPrune: 1 });
    expect(await cli.exits(1, line)).toContain('maxPrune');
  });
});

describe.concurrent('every command finds a person', () => {
  const NAMES = ['request-1', 'Ann', 'Ann@Example.com'];

  async function requested(kind) {
    const t = await app.tenant({}, { rules: { deleteAfter: '30d' } });
    const [ann, bob] = await Promise.all([made(t, kind, 'request-1', person('ann')), made(t, kind, 'bob')]);
    return { t, ann, bob, cli: cliFor(app, t) };
  }

  test.for(KINDS.flatMap((kind) => NAMES.map((name) => [name, kind])))('by %s: %s', async ([name, kind]) => {
    const { t, ann, bob, cli } = await requested(kind);
    expect(await cli.json(`get user ${name}`)).toMatchObject({ spec: { username: 'ann' } });
    expect(await cli.ok(`describe user ${name}`)).toContain(ann.id);
    await cli.ok(`wait user ${name} --for complete`);
    expect(await cli.ok(`history user ${name}`)).toContain('create');
    await t.edit('ann', { lastName: 'Drifted' });
    await cli.ok(`sync user ${name}`);
    expect(await t.user('ann')).toMatchObject({ lastName: 'Body' });
    await cli.ok(`lock user ${name}`);
    await lockedOut(t, ann);
    await cli.ok(`unlock user ${name}`);

    if (kind === 'action') {
      const { code, stderr } = await cli.run(`delete user ${name}`);
      expect([code, stderr]).toEqual([1, expect.stringMatching(/action.*request-1/)]);
      await expectSignsIn(t, ann);
      await t.askToDelete(kind, 'request-1');
    } else await cli.ok(`delete user ${name}`);
    await cli.ok(`wait user ${name} --for deleted`);
    await t.gone(kind, 'request-1');
    await cli.ok(`purge user ${name}`);
    expect(await t.usernames()).toEqual(['bob']);
    await expectSignsIn(t, bob);
  });

  test('and the API’s path of a user stays exact', async () => {
    const { t } = await requested('user');
    const statusOf = async (name) =>
      (await fetch(`${app.apiUrl}/api/read/users/${t.namespace}/${name}?code=${app.functionKeys.read}`))
        .status;
    expect([await statusOf('request-1'), await statusOf('ann')]).toEqual([200, 404]);
  });
});
