// The value that a field gets when Keycloak will not disable somebody because of it.
import { expect, test } from 'vitest';
import { brokenFields, repairsOf } from '../../src/keycloak/account/plan/profile.ts';

const NAME = { 'person-name-prohibited-characters': {} };

function repair(name, validators, values, refusals = 1) {
  const isField = ['username', 'email', 'lastName'].includes(name);
  const account: any = { id: 'id', attributes: isField ? {} : { [name]: values }, [name]: values[0] };
  const rules: any = { validators: new Map([[name, validators]]) };
  const to = repairsOf(account, rules, Array(refusals).fill([name]))[0]?.to;
  return { to, isForeseen: brokenFields(account, rules).includes(name) };
}

test.each([
  ['lastName', NAME, ['Up (external)'], ['Up external']],
  ['lastName', NAME, ['???'], []],
  ['lastName', { ...NAME, required: {} }, ['???'], ['unknown']],
  ['lastName', { length: { max: '5' } }, ['Featherstone'], ['Feath']],
  ['lastName', { length: { min: 4 } }, ['Li'], ['Li__']],
  ['email', { email: {} }, ['not an address'], []],
  ['email', { email: {}, required: {} }, [], ['id@unknown.invalid']],
  ['desk', { options: { options: ['North', 'South'] } }, ['south'], ['South']],
  ['desk', { options: { options: ['North'] }, required: {} }, ['East'], ['North']],
  ['badge', { pattern: { pattern: '\\d{4}' } }, ['B-1234'], ['1234']],
  ['badge', { pattern: { pattern: '\\p{Lu}{3}' }, required: {} }, [], ['AAA']],
  ['desk', { pattern: { pattern: '^[A-Z]-\\d{3}$' }, required: {} }, ['window'], ['A-000']],
  ['desk', { pattern: { pattern: '(?:EU-)[a-z]+\\.?\\d{2,4}' }, required: {} }, [], ['EU-a00']],
  ['floor', { integer: { min: 1, max: 9 }, required: {} }, ['12'], ['1']],
  ['rate', { double: { max: 1 } }, ['2.5'], []],
  ['site', { uri: {} }, ['no such'], []],
  ['born', { 'iso-date': {}, required: {} }, ['1.2.03'], ['1970-01-01']],
  ['team', { multivalued: { max: 1 } }, ['red', 'blue'], ['red']],
])('%s under %j: %j becomes %j', (name, validators, from, to) =>
  expect(repair(name, validators, from)).toEqual({ to, isForeseen: true }),
);

test('a username is repaired only once Keycloak has refused it', () =>
  expect(repair('username', { 'username-prohibited-characters': {} }, ['ann (x)'])).toEqual({
    to: ['annx'],
    isForeseen: false,
  }));

test('under a rule that only the server knows, each refusal gets the next nearest value', () => {
  const rule = { pattern: { pattern: '(?i)a++' } };
  expect([1, 2, 3].map((refusals) => repair('badge', rule, ['b'], refusals).to)).toEqual([
    undefined,
    [],
    ['unknown'],
  ]);
});
