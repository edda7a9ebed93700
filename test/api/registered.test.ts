// A kind that a controller registers works everywhere, with no line about it in api/ or cli/.
import { describe, expect, test, vi } from 'vitest';
import { BUILT_IN_KINDS } from '../../src/contract/kinds.ts';
import { registerController, z } from '../../src/index.ts';
import { eventually, useDev } from '../cli/running.ts';
import { keycloakAdmin } from '../support/keycloak.ts';
import { resource } from './documents.ts';
import { memoryApi } from './memory-api.ts';

describe('the example controller, beside the deployed bundle', () => {
  const dev = useDev('--app', 'examples/controller/team.js');
  const team = (name, spec) => resource('Team', name, { slice: 'shop', ...spec });
  const read = (path) =>
    fetch(`${dev.apiUrl}/api/read/${path}`, { headers: { 'x-functions-key': dev.functionKeys.read } });
  const admin = (method, path) => keycloakAdmin(dev.keycloak).admin(method, path);
  const usernames = async () =>
    (await admin('GET', '/shop/users')).filter(({ enabled }) => enabled).map(({ username }) => username);

  test('apply, get, get all, describe and wait know it', async () => {
    expect(await dev.apply(team('ops', { members: ['ann'] }), '--wait')).toMatch(
      /^team\/ops created\nteam\/ops +complete/,
    );
    expect(await dev.ok('get teams')).toMatch(/\nops +dev +complete/);
    expect(await dev.ok('get all')).toMatch(/\nteam\/ops +dev +complete/);
    expect(await dev.ok('describe Team ops')).toMatch(/team\/ops[^]*Team +succeeded[^]*Ready +True +Staffed/);
    expect(await dev.ok('wait team ops --for complete')).toBe('team/ops complete\n');
    expect(await dev.apply(await dev.json('get team ops'))).toBe('team/ops unchanged\n');
  });

  test('a slip in its name or its spec is named', async () => {
    expect(await dev.run('get taem')).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('Did you mean team?'),
    });
    const refusal = async (input) => (await dev.run('apply -f -', { input })).stderr;
    expect(await refusal({ ...team('x', { members: [] }), kind: 'Taem' })).toContain('did you mean Team?');
    expect(await refusal(team('x', { members: [], rolse: [] }))).toContain(
      'spec.rolse: unknown field; did you mean roles?',
    );
  });

  test('sync reaches its children and theirs', async () => {
    const [{ id }] = await admin('GET', '/shop/users?username=ann');
    await admin('DELETE', `/shop/users/${id}`);
    expect(await dev.ok('sync team ops')).toMatch(/team\/ops +dev +complete/);
    expect(await usernames()).toContain('ann');
    expect(await dev.ok('sync --all')).toContain('team/ops');
  });

  test('doctor, the health, OpenAPI and the page know it', async () => {
    await dev.apply(team('big', { members: Array.from({ length: 26 }, (_, n) => `user${n}`) }));
    await dev.ok('wait team big --for blocked');
    expect((await dev.run('doctor')).stdout).toMatch(
      /ok +timer Team [^]*ok +feed Team [^]*FAIL +team default\/big +a team has at most/,
    );
    expect((await (await read('health')).json()).problems).toMatchObject([{ path: 'teams/default/big' }]);
    const { paths, components } = await (await read('openapi.json')).json();
    expect(paths['/manage/teams/{namespace}/{name}']).toHaveProperty('put');
    expect(components.schemas.Team.properties.spec.required).toEqual(['slice', 'members']);
    expect(await (await read('status')).text()).toContain('/status/teams/default/ops');
    expect(await (await read('status/teams/default/big')).text()).toContain(
      'idsync describe team big -n default',
    );
  });

  test('delete takes its users with it', async () => {
    expect(await dev.ok('delete team ops')).toBe('team/ops is being deleted\n');
    await dev.ok('wait team ops --for deleted');
    await eventually(async () => expect(await usernames()).toEqual(['alice']));
  });
});

describe('the names of a kind', () => {
  function register(kind, fields = {}) {
    vi.stubEnv('COSMOS', 'AccountEndpoint=http://127.0.0.1:1/;AccountKey=a2V5;');
    vi.spyOn(console, 'warn').mockImplementation(() => {});
    registerController({ kind, spec: z.object({}), ...fields } as any);
  }
  const kinds = async () => (await memoryApi().call('GET', 'read/kinds')).body.items;

  test("of idsync's own are those that the command line knows without asking", async () => {
    expect((await kinds()).filter(({ kind }) => BUILT_IN_KINDS.some((each) => each.kind === kind))).toEqual(
      BUILT_IN_KINDS,
    );
  });

  test.each([
    ['Policy', {}, 'policy policies'],
    ['Mailbox', {}, 'mailbox mailboxes'],
    ['Person', { plural: 'people' }, 'person people'],
    ['User', {}, 'custom-user custom-users'],
    ['Plan', {}, 'custom-plan plans'],
  ])('%s with %j is called %s', async (kind, names, expected) => {
    register(kind, names);
    const { singular, plural } = (await kinds()).at(-1);
    expect(`${singular} ${plural}`).toBe(expected);
    expect((await memoryApi().manage('PUT', `${plural}/default/a`, resource(kind, 'a', {}))).status).toBe(
      201,
    );
  });

  test.each([
    ['Member', { plural: 'users' }, 'is taken'],
    ['Member', { singular: 'a/b' }, 'lowercase letters and digits'],
    ['POLICY', {}, 'already has a controller'],
  ])('%s with %j is refused', (kind, names, why) => {
    expect(() => register(kind, names)).toThrow(why);
  });

  test('OpenAPI takes a recursive spec, one that JSON Schema cannot say, and a kind named like a reply', async () => {
    const node: any = z.object({
      at: z.coerce.date(),
      get next() {
        return node.optional();
      },
    });
    register('Summary', { spec: node });
    const { body, text } = await memoryApi().call('GET', 'read/openapi.json');
    for (const [, pointer] of text.matchAll(/"\$ref":"#\/(.*?)"/g))
      expect(body).toHaveProperty(pointer.split('/'));
    expect(body.components.schemas.Summary_document.properties.kind.const).toBe('Summary');
    expect(body.components.schemas.Summary.properties).toHaveProperty('state');
  });
});
