// Access ends when asked, where that rests on Keycloak's validators and on its calls to applications.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import {
  addStranger,
  declare,
  historyOf,
  KINDS,
  lockedOut,
  made,
  specOf,
} from '../support/keycloak-accounts.ts';
import { useKeycloakApp } from '../support/keycloak-app.ts';
import { cliFor } from '../support/keycloak-cli.ts';
import { importFrom } from '../support/keycloak-import.ts';
import { person } from '../support/keycloak-realm.ts';
import { eventually } from '../support/keycloak-tenant.ts';
import { onRealServer } from './real-server.ts';

const EVERYBODY = { view: ['admin', 'user'], edit: ['admin', 'user'] };
const REQUIRED = { required: { roles: ['admin', 'user'] } };

/** Each has rules that the realm takes up later, by field, and what becomes of the values that break them. */
const STRICTER: any[] = [
  {
    what: 'a greatest length',
    has: { lastName: 'Featherstonehaugh' },
    rules: { lastName: { validations: { length: { max: 7 } } } },
    becomes: { lastName: 'Feather' },
  },
  {
    what: 'a least length',
    has: { lastName: 'Ng' },
    rules: { lastName: { validations: { length: { min: 3, max: 255 } }, ...REQUIRED } },
    becomes: { lastName: expect.stringMatching(/^Ng./) },
  },
  {
    what: 'a pattern',
    has: { attributes: { desk: ['window seat'] } },
    rules: { desk: { validations: { pattern: { pattern: '^[A-Z]\\d{3}$' } } } },
  },
  {
    what: 'a pattern for a required value',
    has: { attributes: { desk: ['window seat'] } },
    rules: { desk: { validations: { pattern: { pattern: '^[A-Z]\\d{3}$' } }, ...REQUIRED } },
    becomes: { attributes: { desk: [expect.stringMatching(/^[A-Z]\d{3}$/)] } },
  },
  {
    what: 'options for a required value',
    has: { attributes: { site: ['Atlantis'] } },
    rules: { site: { validations: { options: { options: ['Oslo', 'Lima'] } }, ...REQUIRED } },
    becomes: { attributes: { site: [expect.stringMatching(/^(Oslo|Lima)$/)] } },
  },
  {
    what: 'a required value that they lack',
    has: {},
    rules: { badge: REQUIRED },
    becomes: { attributes: { badge: [expect.any(String)] } },
  },
  {
    what: 'a rule for emails',
    has: { attributes: { manager: ['ask at the desk'] } },
    rules: { manager: { validations: { email: {} } } },
  },
  {
    what: 'rules for two fields',
    has: { firstName: 'Maximiliane', lastName: 'Featherstonehaugh' },
    rules: {
      firstName: { validations: { length: { max: 4 } } },
      lastName: { validations: { length: { max: 7 } } },
    },
    becomes: { firstName: 'Maxi', lastName: 'Feather' },
  },
];

/** An application that notes whom Keycloak tells it to sign out. */
async function startApplication({ onTestFinished }) {
  const signedOut = [];
  const server = createServer((request, reply) => {
    void text(request).then((form) => {
      const claims = new URLSearchParams(form).get('logout_token').split('.')[1];
      signedOut.push(JSON.parse(Buffer.from(claims, 'base64url').toString()).sub);
      reply.end();
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const attributes = { 'backchannel.logout.url': `http://127.0.0.1:${(server.address() as any).port}/` };
  const client = { clientId: 'portal', publicClient: true, directAccessGrantsEnabled: true, attributes };
  return { signedOut, client };
}

onRealServer(() => {
  const app = useKeycloakApp();

  describe.concurrent('somebody whose surname the realm now refuses', () => {
    const SURNAME = 'Up (external)';
    const ADOPTS = { adopt: true, lastName: undefined };

    /** An import does not validate, so it can bring in what was allowed once. */
    async function withLegacyUser() {
      const password = 'chosen-by-sam';
      const credentials = [{ type: 'password', value: password }];
      const users = [{ ...person('sam'), lastName: SURNAME, enabled: true, credentials }];
      const t = await app.tenant({ users }, { slice: { allowAdopt: true } });
      return { t, sam: { id: (await t.user('sam')).id, username: 'sam', password } };
    }

    async function expectRepaired(t, sam) {
      await lockedOut(t, sam);
      expect(await t.user('sam')).toMatchObject({ ...person('sam'), lastName: 'Up external' });
      await eventually(async () => {
        const lines = await historyOf(app, t, 'sam');
        expect(lines.filter((line) => line.includes(SURNAME) && line.includes('Up external'))).toHaveLength(
          1,
        );
      });
    }

    const ENDINGS = {
      'an expiry': (t, kind) =>
        declare(t, kind, 'sam', { ...ADOPTS, expiresAt: new Date(Date.now() + 2000).toISOString() }),
      'enabled: false': (t, kind) => declare(t, kind, 'sam', { ...ADOPTS, enabled: false }),
      'a lock': (t) => cliFor(app, t).ok('lock user sam'),
      'a deletion': (t, kind) => t.remove(kind, 'sam'),
    };
    test.for(KINDS.flatMap((kind) => Object.keys(ENDINGS).map((ending) => [ending, kind])))(
      'is disabled by %s, with the nearest surname that it takes: %s',
      async ([ending, kind]) => {
        const { t, sam } = await withLegacyUser();
        await declare(t, kind, 'sam', ADOPTS);
        await t.reaches(kind, 'sam', 'complete');
        expect(await t.user('sam')).toMatchObject({ lastName: SURNAME });
        await ENDINGS[ending](t, kind);
        await expectRepaired(t, sam);
      },
    );

    test.for([
      ['a lock', (t) => cliFor(app, t).ok('lock user sam')],
      ['pruning', (t) => t.keycloak({ prune: 'all', pruneAfter: '0s', deleteAfter: '30d' })],
      [
        'a document that declares that surname',
        (t) => t.entry('sam', { adopt: true, lastName: SURNAME, enabled: false }),
      ],
    ])('is disabled as a stranger by %s', async ([, end]: any) => {
      const { t, sam } = await withLegacyUser();
      await end(t);
      await expectRepaired(t, sam);
    });

    test('is imported without it, with a remark', async () => {
      const { t } = await withLegacyUser();
      const { cli, folder, line } = importFrom(app, t);
      await cli.ok(line);
      const file = folder.read('sam.yaml');
      expect(file).toMatch(/^#.*lastName/m);
      expect(parse(file).spec).toMatchObject({ firstName: 'Some' });
      expect(parse(file).spec).not.toHaveProperty('lastName');
    });

    test.for([{ enabled: false }, { expiresAt: '2999-01-01' }])(
      'has it named by a diff of %j',
      async (fields) => {
        const { t } = await withLegacyUser();
        const file = [t.manifest('user', 'sam', specOf(t, 'user', 'sam', { ...ADOPTS, ...fields }))];
        const { changes } = await cliFor(app, t).json('diff -f -', file);
        expect(changes.flatMap(({ details }) => details)).toContainEqual(expect.stringContaining('lastName'));
        expect(await t.user('sam')).toMatchObject({ lastName: SURNAME, enabled: true });
      },
    );
  });

  describe.concurrent('somebody whose profile the realm now refuses', () => {
    test.for(STRICTER)('is disabled when they expire, despite $what', async ({ has, rules, becomes }) => {
      const t = await app.tenant();
      await t.editProfile((profile) => ({ ...profile, unmanagedAttributePolicy: 'ENABLED' }));
      const sam = await addStranger(t, 'sam', { ...has, attributes: { ...has.attributes, floor: ['3'] } });
      const adopts = { adopt: true, firstName: undefined, lastName: undefined };
      await t.entry('sam', adopts);
      await t.reaches('user', 'sam', 'complete');
      await t.editProfile((profile) => ({
        ...profile,
        attributes: [
          ...profile.attributes.filter(({ name }) => !(name in rules)),
          ...Object.entries<any>(rules).map(([name, rule]) => ({ name, permissions: EVERYBODY, ...rule })),
        ],
      }));

      await t.entry('sam', { ...adopts, expiresAt: '2001-01-01' });
      await lockedOut(t, sam);
      await t.reaches('user', 'sam', 'complete');
      const user = await t.user('sam');
      expect(user).toMatchObject({ email: 'sam@example.com', attributes: { floor: ['3'] } });
      expect(user).toMatchObject(becomes ?? {});
      const told = (await historyOf(app, t, 'sam')).filter((line) => !line.startsWith('had ')).join('\n');
      for (const field of Object.keys(rules)) {
        expect(told).toContain(field);
        expect(told).toContain(has[field] ?? has.attributes?.[field][0] ?? field);
      }
    });

    test('is disabled when their own email is refused', async () => {
      const t = await app.tenant({
        users: [{ username: 'sam', enabled: true, email: 'sam at example.com' }],
      });
      await t.entry('sam', { adopt: true, email: undefined, enabled: false });
      await t.reaches('user', 'sam', 'complete');
      expect(await t.user('sam')).toMatchObject({ enabled: false });
      const told = (await historyOf(app, t, 'sam')).filter((line) => !line.startsWith('had '));
      expect(told).toContainEqual(expect.stringContaining('sam at example.com'));
    });
  });

  describe.concurrent('applications are told to sign out somebody who is deleted at once', () => {
    const AT_ONCE = { deleteAfter: '0s' };
    test.for([
      ['with their entry', (t) => made(t, 'user', 'ann'), (t) => t.remove('user', 'ann')],
      ['with their action', (t) => made(t, 'action', 'ann'), (t) => t.remove('action', 'ann')],
      ['as an orphan', (t) => made(t, 'user', 'ann'), (t) => t.removeOutright('user', 'ann').then(t.audit)],
      [
        'as a stranger',
        (t) => addStranger(t, 'ann'),
        (t) => t.keycloak({ ...AT_ONCE, prune: 'all', pruneAfter: '0s' }),
      ],
    ])('%s', async ([, make, end]: any, context) => {
      const { signedOut, client } = await startApplication(context);
      const t = await app.tenant({ clients: [client] }, { rules: AT_ONCE });
      const ann = await make(t);
      await app.server.signIn(t.realm, 'ann', ann.password, 'portal');
      await end(t);
      await eventually(async () => expect(await t.usernames()).toEqual([]));
      expect(signedOut).toEqual([ann.id]);
    });
  });
});
