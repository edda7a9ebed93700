import * as fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { tenantInChallenge } from '../../src/identity/challenge.ts';
import { wantedOf } from '../../src/identity/cluster.ts';
import { cosmosId } from '../../src/identity/documents.ts';
import { checkIdentityUrl } from '../../src/identity/identity-url.ts';
import { IDENTITY_TYPE, lowercase, parseResourceId } from '../../src/identity/resource-id.ts';
import { dataPlaneSection, msiSection } from '../../src/identity/sections.ts';
import { BlockedError } from '../../src/reconcile/errors.ts';
import { clusterDocument, clusterId, identityId } from '../support/cluster-documents.ts';
import { parsesOrExplains, textAround } from '../support/arbitrary-text.ts';

describe('resource ids', () => {
  test.each([
    [identityId('Name', 'Group', 'Sub'), ['Sub', 'Group', 'Name']],
    [identityId('n', 'g', 's').toUpperCase(), ['S', 'G', 'N']],
    [identityId('a_b-c', 'Größe.(1)', 's'), ['s', 'Größe.(1)', 'a_b-c']],
  ])('%s is read in its own casing', (id, [subscription, resourceGroup, name]) => {
    expect(parseResourceId(id, IDENTITY_TYPE)).toEqual({ subscription, resourceGroup, name });
  });

  test.each([
    '',
    clusterId(),
    identityId('a').slice(1),
    ...['', '..', 'a/', 'a/b', 'a?b', 'a#b', 'a%2Fb', 'a b', 'a\n'].map((name) => identityId(name)),
    identityId('a', '..'),
  ])('%j is refused with the form expected', (id) => {
    expect(() => parseResourceId(id, IDENTITY_TYPE)).toThrow(/must have the form \/subscriptions/);
  });

  test('any text is parsed or refused with the form expected', async () => {
    await parsesOrExplains(
      (id) => parseResourceId(id, IDENTITY_TYPE),
      textAround(identityId('a')),
      /must have the form/,
    );
  });

  test("each character is lowercased by itself, to one character, as Go's strings.ToLower does", () => {
    const wrong: string[] = [];
    for (let code = 0; code < 0x2_00_00; code++) {
      const character = String.fromCodePoint(code);
      const [simple] = character.toLowerCase();
      if (lowercase(`A${character}/`) !== `a${simple}/`) wrong.push(character);
    }
    expect(wrong).toEqual([]);
  });

  test("a document's id is the UUIDv5 of the lowercased resource id", () => {
    expect(cosmosId(clusterId().toUpperCase())).toBe(clusterDocument().id);
  });
});

describe('the challenge', () => {
  test.each([
    'Bearer authorization="https://login.example/tenant-1"',
    'bearer Authorization="https://login.example/tenant-1/"',
    'Bearer resource="https://other.example/x", authorization="https://127.0.0.1:8/tenant-1"',
    'Basic realm="x", Bearer authorization="https://login.example/tenant-1"',
    'Negotiate, NTLM abc==, Bearer error=invalid_token,authorization = "https://login.example/tenant-1", PoP a="b"',
    'Basic realm="a, Bearer authorization=\\"https://login.example/wrong\\"", Bearer authorization="https://login.example/tenant-1"',
    'PoP authorization="https://login.example/wrong", Bearer realm="", Bearer authorization="https://login.example/tenant-1"',
  ])('%s names the tenant', (header) => expect(tenantInChallenge(header)).toBe('tenant-1'));

  test.each([
    '',
    'Basic authorization="https://login.example/t"',
    'Bearer authorization="http://login.example/t"',
    'Bearer authorization="https://login.example"',
    'Bearer authorization="https://login.example/../t"',
    'Bearer xauthorization="https://login.example/t"',
    'Bearer realm="x", Basic authorization="https://login.example/t"',
  ])('%j is refused', (header) => expect(() => tenantInChallenge(header)).toThrow(/challenge is not Bearer/));

  test('any text is parsed or refused with the form expected', async () => {
    await parsesOrExplains(
      tenantInChallenge,
      textAround('Bearer authorization="https://a/b"'),
      /challenge is not Bearer/,
    );
  });
});

describe('the identity URL', () => {
  const check = (url) => () => checkIdentityUrl(url, ['.identity.azure.net', 'Identity.Example']);

  test.each([
    'https://a.b.identity.azure.net/x?sig=1',
    'HTTPS://A.IDENTITY.AZURE.NET',
    'https://a.identity.example/',
  ])('%s is accepted', (url) => expect(check(url)).not.toThrow());

  test.each([
    'nonsense',
    'http://a.identity.azure.net',
    'https://notidentity.azure.net',
    'https://notidentity.example',
    'https://a.identity.azure.net.example.invalid',
    'https://a.identity.azure.net@example.invalid',
    'https://user:secret@a.identity.azure.net',
    'https://example.invalid/.identity.azure.net',
    'https://example.invalid#.identity.azure.net',
  ])('%s is Blocked', (url) => expect(check(url)).toThrow(BlockedError));
});

describe('what a cluster declares', () => {
  const wanted = (options): any => wantedOf(clusterDocument(options), 'controlPlaneOperators');
  const operators = (length) =>
    Object.fromEntries(Array.from({ length }, (_, n) => [n, identityId(`id${n}`)]));

  test('200 identities are the most', () => {
    expect(wanted({ control: operators(197) }).ok).toBe(true);
    expect(wanted({ control: operators(198) }).message).toContain('at most 200 identities');
  });

  test('an operator named __proto__ is plain data', () => {
    const control = JSON.parse(`{"__proto__": "${identityId('a')}"}`);
    expect(wanted({ control }).value.operators).toEqual([identityId('a')]);
  });

  test('an empty service identity or URL counts as none', () => {
    expect(wanted({ service: '', url: '' }).value).toMatchObject({
      service: undefined,
      identityUrl: undefined,
    });
  });

  test('operators that are not a map are refused', () => {
    expect(wanted({ control: ['a'] }).message).toMatch(/controlPlaneOperators: must be a map, not a list$/);
  });
});

test('building either section again changes nothing, and unknown fields survive', async () => {
  const id = fc.mixedCase(fc.constantFrom('a', 'b', 'c').map((name) => identityId(name)));
  const ids = fc.record({ clientId: fc.string(), principalId: fc.string() }, { requiredKeys: [] });
  const answers = fc.uniqueArray(fc.tuple(id, ids), {
    minLength: 1,
    selector: ([each]) => each.toLowerCase(),
  });
  const property = fc.property(answers, (pairs) => {
    const wanted = { operators: pairs.map(([each]) => each), service: pairs[0][0], identityUrl: undefined };
    const byId = new Map(
      pairs.map(([each, value]) => [each.toLowerCase(), { type: 'found' as const, ids: value }]),
    );
    const lookups = new Map(pairs.map(([each, value]) => [each, { type: 'found' as const, ids: value }]));
    for (const build of [
      (previous) => msiSection(previous, wanted, byId, 'time').section,
      (previous) => dataPlaneSection(previous, lookups, 'time').section,
    ]) {
      const first = build({ unknown: 1 });
      expect(build(first)).toEqual({ ...first, unknown: 1 });
    }
  });
  await fc.assert(property, { seed: 1 });
});
