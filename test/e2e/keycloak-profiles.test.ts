// What a profile gives, to whom, and what it may not.
import { describe, expect, test } from 'vitest';
import {
  accountOf,
  addStranger,
  declare,
  expectSignsIn,
  grantsOf,
  historyOf,
  KINDS,
  letGiveAdminRoles,
  lockedOut,
  made,
  openSessions,
  says,
  twoRealms,
} from '../support/keycloak-accounts.ts';
import { useKeycloakApp } from '../support/keycloak-app.ts';
import {
  ADMIN,
  assign,
  comesToHold,
  COMPANY,
  granted,
  heldUp,
  inSeconds,
  profile,
  profileSpec,
  settlesAs,
  stillHolds,
} from '../support/keycloak-assignments.ts';
import { cliFor } from '../support/keycloak-cli.ts';
import { documentsIn, eventually, namespaceFor } from '../support/keycloak-tenant.ts';

// An audit is over only when no key is at work, and on a slow machine keys that fail every two seconds always are.
const app = useKeycloakApp({ settings: { MAX_BACKOFF: '15s' } });

async function company(slice = {}) {
  const t = await app.tenant(COMPANY, { slice });
  await t.editProfile((each) => ({ ...each, unmanagedAttributePolicy: 'ENABLED' }));
  return t;
}

describe.concurrent('an account holds the union of its sources', () => {
  test.for(KINDS)('and a role goes with the last of them: %s', async (kind) => {
    const t = await company({ allowedProfiles: ['sales', 'support'], allowedGroups: ['/staff'] });
    await profile(t, 'sales', { roles: ['editor', 'viewer'], groups: ['/staff'] });
    await profile(t, 'support', { roles: ['editor'], clientRoles: { 'shop-app': ['buy'] } });
    await made(t, kind, 'ann', { roles: ['viewer'], profiles: ['sales', 'support'] });
    await stillHolds(t, 'ann', ['editor', 'shop-app:buy', 'viewer', '/staff']);
    expect((await t.signIn(kind, 'ann')).realm_access.roles).toContain('editor');

    const writes = t.gate.writes().length;
    await made(t, kind, 'ann', { roles: ['viewer'], profiles: ['support'] });
    expect(await grantsOf(t, 'ann')).toEqual(['editor', 'shop-app:buy', 'viewer']);
    expect(t.gate.writes().slice(writes)).toEqual([expect.stringMatching(/^DELETE .*\/groups\//)]);

    await made(t, kind, 'ann', { roles: ['viewer'] });
    expect(await grantsOf(t, 'ann')).toEqual(['viewer']);
  });

  test('and keeps what it had before, unless the entry has a list that leaves that out', async () => {
    const t = await company();
    await addStranger(t, 'ann');
    for (const role of ['editor', 'auditor']) await t.mapRole('POST', 'ann', role);
    await profile(t, 'sales', { roles: ['editor', 'viewer'] });
    await t.entry('ann', { adopt: true, profiles: ['sales'] });
    await comesToHold(t, 'ann', ['auditor', 'editor', 'viewer']);

    await t.entry('ann', { adopt: true });
    await comesToHold(t, 'ann', ['auditor', 'editor']);
    await stillHolds(t, 'ann', ['auditor', 'editor']);

    await t.entry('ann', { adopt: true, roles: [], profiles: ['sales'] });
    await comesToHold(t, 'ann', ['editor', 'viewer']);
  });

  test('and the audit gives back what was taken by hand', async () => {
    const t = await company();
    await profile(t, 'sales', { roles: ['editor'], groups: ['/staff'] });
    await made(t, 'user', 'ann', { profiles: ['sales'] });
    await t.mapRole('DELETE', 'ann', 'editor');
    await t.mapGroup('DELETE', 'ann', '/staff');
    await stillHolds(t, 'ann', ['editor', '/staff']);
  });
});

describe.concurrent('members by rule', () => {
  test('are those who declare each attribute with one of its values, in that case', async () => {
    const t = await company();
    const people = {
      ann: { department: 'sales', site: 'oslo' },
      bob: { department: ['ops', 'presales'], site: 'oslo' },
      cyd: { department: 'sales' },
      dan: { department: 'Sales', site: 'oslo' },
    };
    await Promise.all(
      Object.entries(people).map(([name, attributes]) => made(t, 'user', name, { attributes })),
    );
    // What is set in Keycloak, perhaps by the user, is not declared.
    await t.edit('cyd', { attributes: { department: ['sales'], site: ['oslo'] } });
    await addStranger(t, 'sam', { attributes: { department: ['sales'], site: ['oslo'] } });
    const rule = (department) =>
      profile(t, 'sales', { roles: ['editor'], members: { department, site: 'oslo' } });
    const holders = async () => {
      const names = [...Object.keys(people), 'sam'];
      const held = await Promise.all(names.map((name) => t.rolesOf(name)));
      return names.filter((_, index) => held[index].includes('editor'));
    };
    await rule(['sales', 'presales']);
    await eventually(async () => expect(await holders()).toEqual(['ann', 'bob']));
    await t.audit();
    expect(await holders()).toEqual(['ann', 'bob']);

    await rule(['Sales', 'presales']);
    await eventually(async () => expect(await holders()).toEqual(['bob', 'dan']));
    await made(t, 'user', 'bob', { attributes: { department: 'ops', site: 'oslo' } });
    expect(await holders()).toEqual(['dan']);

    await profile(t, 'sales', { roles: ['editor'] });
    await eventually(async () => expect(await holders()).toEqual([]));
  });

  test('include an action’s user only while the slice allows the profile', async () => {
    const limits = { allowedAttributes: ['department'] };
    const t = await company(limits);
    await profile(t, 'sales', { roles: ['editor'], members: { department: 'sales' } });
    await made(t, 'action', 'ann', { attributes: { department: 'sales' } });
    await stillHolds(t, 'ann', []);
    await t.slice({ ...limits, allowedProfiles: ['sales'] });
    await comesToHold(t, 'ann', ['editor']);
    await t.slice({ ...limits, allowedProfiles: [] });
    await comesToHold(t, 'ann', []);
  });
});

describe.concurrent('an edit of a profile', () => {
  const listed = ({ changes }) => changes.map(({ effect, username }) => `${effect} ${username}`).sort();

  /** Ann lists the profile, bob's action does, cyd is a member, and the stranger sam has an assignment. */
  async function holders() {
    const t = await company({ allowedProfiles: ['sales'] });
    const members = { department: 'sales' };
    await profile(t, 'sales', { roles: ['viewer'], members });
    await addStranger(t, 'sam');
    await Promise.all([
      made(t, 'user', 'ann', { profiles: ['sales'] }),
      made(t, 'action', 'bob', { profiles: ['sales'] }),
      made(t, 'user', 'cyd', { attributes: members }),
      made(t, 'user', 'other'),
      granted(t, 'cover', { username: 'sam', profile: 'sales' }),
    ]);
    const edited = t.manifest('profile', 'sales', profileSpec(t, { roles: ['editor'], members }));
    return { t, cli: cliFor(app, t), edited, names: ['ann', 'bob', 'cyd', 'sam'] };
  }

  test('reaches every holder, as diff has shown, and the history names its author', async () => {
    const { t, cli, edited, names } = await holders();
    const writes = t.gate.writes().length;
    const diff = await cli.json('diff -f -', [edited]);
    expect([listed(diff), diff.problems]).toEqual([names.map((name) => `update ${name}`), []]);
    for (const { username, details } of diff.changes)
      expect(details.toSorted(), username).toEqual(['add role "editor"', 'remove role "viewer"']);
    expect(t.gate.writes().slice(writes)).toEqual([]);

    await cliFor(app, t, { IDSYNC_ACTOR: 'zoe' }).ok('apply -f - --reason reorganised', [edited]);
    for (const name of names) await comesToHold(t, name, ['editor']);
    expect(await grantsOf(t, 'other')).toEqual([]);
    await eventually(async () => {
      const changes = (await cli.json('history')).filter(
        ({ type, what }) => type === 'change' && what.includes('remove role "viewer"'),
      );
      expect(
        changes.map(({ account, actor, reason }) => [account.username, actor, reason].join(' ')).sort(),
      ).toEqual(names.map((name) => `${name} zoe reorganised`));
    });
    expect(await cli.ok('describe user cyd')).toMatch(/Holds profiles: +sales\n[^]*add role "editor"/);
    expect(await cli.ok('describe assignment cover')).toContain('editor');
  });

  test('waits while the Keycloak is suspended, and plan shows it', async () => {
    const { t, cli, edited, names } = await holders();
    await t.keycloak({}, { suspend: true });
    await t.reaches('keycloak', 'sso', 'blocked', 'suspended');
    await t.apply('profile', 'sales', edited.spec);
    await says(t, 'user', 'ann', 'suspended');
    expect(listed(await cli.json('plan keycloak sso'))).toEqual(names.map((name) => `update ${name}`));
    for (const name of ['ann', 'bob', 'cyd']) expect(await grantsOf(t, name), name).toEqual(['viewer']);
    // No suspension holds back the end of what an assignment gave.
    await comesToHold(t, 'sam', []);

    await t.keycloak();
    for (const name of names) await comesToHold(t, name, ['editor']);
    expect(listed(await cli.json('plan keycloak sso'))).toEqual([]);
  });

  test('that makes it malformed, like its loss, takes away what it gave until it is back', async () => {
    const { t, edited, names } = await holders();
    const allHold = (grants) => Promise.all(names.map((name) => comesToHold(t, name, grants)));
    await t.write('profile', 'sales', { ...edited.spec, roles: 'editor' });
    await allHold([]);
    await t.write('profile', 'sales', edited.spec);
    await allHold(['editor']);
    await t.removeOutright('profile', 'sales');
    await t.audit();
    await allHold([]);
  });

  test('that adds maxDuration leaves it only to those with an assignment', async () => {
    const t = await company();
    await profile(t, 'sales', { roles: ['editor'] });
    await made(t, 'user', 'ann', { profiles: ['sales'] });
    await profile(t, 'sales', { roles: ['editor'], maxDuration: '1h' });
    await t.reaches('user', 'ann', 'failed', 'sales', 'assignment');
    await comesToHold(t, 'ann', []);
  });

  test('that names a role which the realm lacks blocks it, until the role is there', async () => {
    const t = await company();
    await profile(t, 'sales', { roles: ['viewer'] });
    await made(t, 'user', 'ann', { profiles: ['sales'] });
    await profile(t, 'sales', { roles: ['viewer', 'seller'] });
    await t.reaches('profile', 'sales', 'blocked', 'seller');
    await stillHolds(t, 'ann', ['viewer']);
    await t.admin('POST', '/roles', { name: 'seller' });
    await t.sync('profile', 'sales');
    await t.reaches('profile', 'sales', 'complete');
    await t.audit();
    await comesToHold(t, 'ann', ['seller', 'viewer']);
  });
});

describe.concurrent('of two profiles that conflict', () => {
  async function conflicting() {
    const t = await company();
    await profile(t, 'pay', { roles: ['payer'], conflictsWith: ['audit'] });
    await profile(t, 'audit', { roles: ['auditor'] });
    return t;
  }
  const ROLE = { pay: 'payer', audit: 'auditor' };

  test.for([
    ['pay', 'audit'],
    ['audit', 'pay'],
  ])(
    'the later assignment fails and names the earlier, until that has gone: %s first',
    async ([first, second]) => {
      const t = await conflicting();
      await addStranger(t, 'sam');
      // The later one's name sorts first.
      await granted(t, 'z-earlier', { username: 'sam', profile: first });
      await assign(t, 'a-later', { username: 'sam', profile: second });
      await t.reaches('assignment', 'a-later', 'failed', 'z-earlier');
      await stillHolds(t, 'sam', [ROLE[first]]);

      await t.remove('assignment', 'z-earlier');
      await settlesAs(t, 'a-later', 'active');
      expect(await grantsOf(t, 'sam')).toEqual([ROLE[second]]);
    },
  );

  test('the later one fails, whether that is the entry’s or the assignment’s', async () => {
    const t = await conflicting();
    await Promise.all([made(t, 'user', 'ann', { profiles: ['pay'] }), made(t, 'user', 'bob')]);
    await assign(t, 'for-ann', { username: 'ann', profile: 'audit' });
    await granted(t, 'for-bob', { username: 'bob', profile: 'audit' });
    await t.entry('bob', { profiles: ['pay'] });
    await t.reaches('assignment', 'for-ann', 'failed', 'pay');
    await t.reaches('user', 'bob', 'failed', 'for-bob');
    await stillHolds(t, 'ann', ['payer']);
    expect(await grantsOf(t, 'bob')).toEqual(['auditor']);
  });

  test('somebody who held both before they conflicted keeps the earlier', async () => {
    const t = await company();
    await profile(t, 'pay', { roles: ['payer'] });
    await profile(t, 'audit', { roles: ['auditor'] });
    await made(t, 'user', 'ann', { profiles: ['pay'] });
    await granted(t, 'later', { username: 'ann', profile: 'audit' });
    await profile(t, 'pay', { roles: ['payer'], conflictsWith: ['audit'] });
    await comesToHold(t, 'ann', ['payer']);
    await t.reaches('assignment', 'later', 'failed', 'pay');
  });
});

describe.concurrent('a slice', () => {
  test('lets its actions list only the profiles in allowedProfiles', async () => {
    const t = await company({ allowedProfiles: ['sales'] });
    await profile(t, 'sales', { roles: ['editor'] });
    await profile(t, 'pay', { roles: ['payer'] });
    await t.action('bob', { profiles: ['pay'] });
    await t.reaches('action', 'bob', 'failed', 'pay', 'allowedProfiles');
    expect(await t.user('bob')).toBeUndefined();

    await made(t, 'action', 'ann', { profiles: ['sales'] });
    expect(await grantsOf(t, 'ann')).toEqual(['editor']);
    await t.slice({ allowedProfiles: [] });
    await comesToHold(t, 'ann', []);
  });

  test.for([
    ['allowedRoles', { roles: ['viewer', 'payer'] }, 'payer'],
    ['allowedClientRoles', { roles: ['viewer'], clientRoles: { 'shop-app': ['buy'] } }, 'buy'],
    ['allowedGroups', { roles: ['viewer'], groups: ['/staff'] }, '/staff'],
  ])('holds an allowed profile to its %s', async ([, wider, name]: any) => {
    const lists = { allowedRoles: ['viewer'], allowedClientRoles: {}, allowedGroups: [] };
    const t = await company({ allowedProfiles: ['sales'], ...lists });
    await profile(t, 'sales', { roles: ['viewer'] });
    await Promise.all(KINDS.map((kind) => made(t, kind, `by-${kind}`, { profiles: ['sales'] })));
    await profile(t, 'sales', wider);
    await eventually(async () => expect(await grantsOf(t, 'by-user')).toHaveLength(2));
    await t.reaches('action', 'by-action', 'failed', name);
    await stillHolds(t, 'by-action', ['viewer']);
  });

  test('gets no administrative role through a profile: not a composite, a group or its child', async () => {
    const ways = {
      direct: { clientRoles: ADMIN },
      composite: { roles: ['boss'] },
      group: { groups: ['/admins'] },
      child: { groups: ['/admins/night'] },
    };
    const names = Object.keys(ways);
    const t = await company({ allowedProfiles: names, allowedAttributes: ['way'] });
    await letGiveAdminRoles(t);
    for (const way of names) await profile(t, way, { ...ways[way], members: { way } });
    for (const way of names) {
      await t.action(`lists-${way}`, { profiles: [way] });
      await t.action(`matches-${way}`, { attributes: { way } });
    }
    for (const way of names) await t.reaches('action', `lists-${way}`, 'failed', 'administrative');
    for (const way of names) await says(t, 'action', `matches-${way}`, /administrative|ready/);
    await t.audit();
    for (const name of await t.usernames()) expect(await grantsOf(t, name), name).toEqual([]);

    await t.slice({
      allowedProfiles: names,
      allowedAttributes: ['way'],
      allowedRoles: ['boss'],
      allowedClientRoles: ADMIN,
    });
    await t.reaches('action', 'lists-composite', 'complete');
    expect(await grantsOf(t, 'lists-composite')).toEqual(['boss']);
  });

  test('limits its assignments as it does its actions', async () => {
    const t = await company();
    await letGiveAdminRoles(t);
    await addStranger(t, 'sam');
    const ask = (name, lists) => assign(t, name, { username: 'sam', slice: 'shop', ...lists });
    await ask('boss', { roles: ['boss'] });
    await ask('staff', { groups: ['/staff'] });
    await ask('editor', { roles: ['editor'] });
    await heldUp(t, 'boss', 'administrative');
    await heldUp(t, 'staff', 'does not allow group "/staff"');
    await settlesAs(t, 'editor', 'active');
    await stillHolds(t, 'sam', ['editor']);

    await t.slice({ allowedRoles: [] });
    await comesToHold(t, 'sam', []);
  });
});

describe.concurrent('a profile reaches nothing', () => {
  const members = { department: 'sales' };

  /** Nobody of the tenant gets the profile `sales`: not by listing it, by its rule, or by an assignment. */
  async function reachesNobody(t) {
    await Promise.all([made(t, 'user', 'ann'), made(t, 'user', 'bob', { attributes: members })]);
    await t.entry('ann', { profiles: ['sales'] });
    await assign(t, 'cover', { username: 'bob', profile: 'sales' });
    await says(t, 'user', 'ann', 'sales');
    await heldUp(t, 'cover', /sales|"bob" does not exist/);
    await stillHolds(t, 'ann', []);
    expect(await grantsOf(t, 'bob')).toEqual([]);
  }

  test('in another namespace, even one that has a connection to the realm', async () => {
    const t = await company();
    await t.reaches('keycloak', 'sso', 'complete');
    const other = await namespaceFor(app, t);
    await other.keycloak();
    await profile(other, 'sales', { roles: ['editor'], members });
    await addStranger(t, 'sam');
    await assign(other, 'theirs', { username: 'sam', profile: 'sales' });
    await heldUp(other, 'theirs', /managed by|sales/);
    await reachesNobody(t);
    expect([await grantsOf(t, 'sam'), other.gate.writes()]).toEqual([[], []]);
  });

  test('in another environment', async () => {
    const t = await company();
    const prod = documentsIn(app, t.namespace, 'prod');
    await prod.write('profile', 'sales', profileSpec(t, { roles: ['editor'], members }));
    await addStranger(t, 'sam');
    await prod.write('assignment', 'theirs', { username: 'sam', profile: 'sales' });
    await heldUp(prod, 'theirs', /sso|sales/);
    await reachesNobody(t);
    expect(await grantsOf(t, 'sam')).toEqual([]);
  });

  test('in another realm', async () => {
    const [t, other] = await twoRealms(app);
    await t.editProfile((each) => ({ ...each, unmanagedAttributePolicy: 'ENABLED' }));
    await profile(t, 'sales', { realm: other.realm, roles: ['editor'], members });
    await reachesNobody(t);
  });
});

describe.concurrent('whoever loses a profile', () => {
  test.for([
    [true, []],
    [undefined, ['refresh', 'offline']],
  ])('with signOut: %s, has these tokens left: %j', async ([signOut, left]) => {
    const t = await company();
    await profile(t, 'sales', { roles: ['editor'], signOut });
    const ann = await made(t, 'user', 'ann', { profiles: ['sales'] });
    const working = await openSessions(app, ann);
    await made(t, 'user', 'ann');
    expect([await grantsOf(t, 'ann'), await working()]).toEqual([[], left]);
    await expectSignsIn(t, ann);
  });
});

describe.concurrent('startsAt', () => {
  test.for(KINDS)('keeps somebody from signing in until then: %s', async (kind) => {
    const t = await app.tenant();
    const ann = await made(t, kind, 'ann', { roles: ['viewer'], startsAt: inSeconds(3600) });
    await t.audit();
    await lockedOut(t, ann);

    const startsAt = inSeconds(4);
    await declare(t, kind, 'ann', { roles: ['viewer'], startsAt });
    await eventually(async () => expect(await t.user('ann')).toMatchObject({ enabled: true }));
    expect(Date.now()).toBeGreaterThanOrEqual(Date.parse(startsAt));
    await expectSignsIn(t, await accountOf(t, kind, 'ann'));
    await eventually(async () => {
      const lines = await historyOf(app, t, 'ann');
      expect(lines.filter((line) => line === 'enable')).toHaveLength(1);
    });
  });

  test('does not enable somebody who is declared disabled, or is locked', async () => {
    const t = await app.tenant();
    await Promise.all(['ann', 'bob'].map((name) => made(t, 'user', name, { startsAt: inSeconds(3600) })));
    await cliFor(app, t).ok('lock user bob --reason doubts');
    const startsAt = inSeconds(3);
    await t.entry('ann', { startsAt, enabled: false });
    await t.entry('bob', { startsAt });
    await t.entry('cyd', { startsAt });
    await eventually(async () => expect(await t.user('cyd')).toMatchObject({ enabled: true }));
    await t.audit();
    for (const name of ['ann', 'bob']) expect(await t.user(name), name).toMatchObject({ enabled: false });
  });
});
