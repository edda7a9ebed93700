import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { firstAccepted, passwordsFor } from '../../src/keycloak/account/password.ts';
import { PatternRefusedError, RefusedError } from '../../src/keycloak/ports.ts';
import { seededRandom } from '../../src/testing/virtual-clock.ts';

function tries(policy, username = 'alice', seed = 1) {
  const random = seededRandom(seed);
  return passwordsFor(policy, username, (bound) => Math.floor(random() * bound));
}

const CLASSES = { lowerCase: /[a-z]/g, upperCase: /[A-Z]/g, digits: /\d/g, specialChars: /[^a-zA-Z\d]/g };

test.each([
  ['', /^.{32}$/],
  ['length(40) and specialChars(3) and digits(2)', /^(?=(.*[^a-zA-Z\d]){3})(?=(.*\d){2}).{40}$/],
  ['passwordHistory(5) and notUsername(undefined) and hashAlgorithm(argon2)', /^.{32}$/],
  ['specialChars and maxLength(16)', /^(?=.*[^a-zA-Z\d]).{16}$/],
  ['specialChars(undefined)', /[^a-zA-Z\d]/],
  ['regexPattern(^(?=.*[!@#]).{8,20}$) and digits(1)', /^(?=.*[!@#])(?=.*\d).{8,20}$/],
  ['regexPattern([a-zA-Z0-9]+)', /^[a-zA-Z0-9]+$/],
  ['regexPattern((?<!java only) and length(50)', /^.{50}$/],
  ['regexPattern(^(?=.*[$&*]).+$)', /^(?=.*[$&*]).{32}$/],
  [
    'regexPattern(^(?=.*[a-z])(?=.*[A-Z])(?=.*\\d)(?=.*[@$!%*?&])[A-Za-z\\d@$!%*?&]{8,}$)',
    /^(?=.*[@$!])[a-zA-Z\d@$!]{32}$/,
  ],
  ['regexPattern(^(?=.*[0-9])(?=.*[@#$%^&+=])(?=\\S+$).{8,16}$)', /^(?=.*\d)(?=.*[@$]).{16}$/],
  ['regexPattern(^[A-Z].*\\d$) and specialChars(2)', /^(?=(.*[^a-zA-Z\d]){2})[A-Z].{30}\d$/],
  ['regexPattern(^(?!.*(.)\\1).*$)', /^(?!.*(.)\1).{32}$/],
  ['regexPattern((?=(?:.*[§£]){3})\\S+)', /^(?=(.*[§£]){3}).{32}$/],
  ['regexPattern([\\w$]+) and specialChars(6)', /^(?=(.*[_$]){6})[\w$]{32}$/],
  ['regexPattern([a-z0-9]+)', /^[a-z0-9]{32}$/],
  ['regexPattern([a-zA-Z]+)', /^[a-zA-Z]{32}$/],
  ['regexPattern(.{8,20})', /^.{20}$/],
  ['regexPattern((?=.{8,20}$).*)', /^.{20}$/],
  ['regexPattern((\\w\\w)+)', /^.{32}$/],
  ['regexPattern(.{8}|.{40})', /^.{40}$/],
  ['regexPattern(\\d{6})', /^\d{6}$/],
])('the policy %j is met at the first try', (policy, pattern) => {
  for (let seed = 1; seed <= 20; seed++) expect(tries(policy, 'alice', seed)[0]).toMatch(pattern);
});

test.each([
  ['^(?=.*\\p{Punct})[\\p{Alnum}~]*+$', /^(?=.*~)[a-zA-Z\d~]{32}$/],
  ['^(?=.*\\p{Punct})(?=.*\\p{Lu}).{8,20}$', /^(?=.*[@$!])(?=.*[A-Z]).{20}$/],
  ['(?i)\\A[a-f\\d]+\\z', /^[a-f\d]{32}$/],
  ['\\p{Alpha}++', /^[a-zA-Z]{32}$/],
])("the pattern %j, which is Java's alone, is met by one of the tries", (java, pattern) =>
  expect(tries(`regexPattern(${java})`)).toContainEqual(expect.stringMatching(pattern)),
);

test('the tries are few, meet the other rules, and are not short for a number that counts something else', () => {
  const all = tries('regexPattern((?=(.*\\p{InGreek}){2}).{8,20}) and digits(3) and length(12)');
  expect(all).toHaveLength(10);
  for (const each of all) expect(each).toMatch(/^(?=(.*\d){3})(.{32}|.{20})$/);
});

test('a refusal is blamed on the pattern only if it may be for that, and there is one', async () => {
  const offered = (policy, error) => firstAccepted(tries(policy), () => Promise.reject(error));
  const [unnamed, other] = [new PatternRefusedError('policy not met', 400), new RefusedError('no', 400)];
  await expect(offered('regexPattern(x)', unnamed)).rejects.toThrow('loosen that pattern');
  await expect(offered('regexPattern(x)', other)).rejects.toBe(other);
  await expect(offered('length(8)', unnamed)).rejects.toBe(unnamed);
});

test('any policy that can be met is met, without the username', async () => {
  const count = fc.nat(20);
  const counts = fc.record(
    { lowerCase: count, upperCase: count, digits: count, specialChars: count },
    { requiredKeys: [] },
  );
  const property = fc.property(
    counts,
    fc.nat(100),
    fc.option(fc.nat(40)),
    fc.nat(),
    (rules: any, length, slack, seed) => {
      const needed = Math.max(
        1,
        length,
        Object.values<number>(rules).reduce((sum, each) => sum + each, 0),
      );
      const limit = slack === null ? {} : { maxLength: needed + slack };
      const policy = Object.entries({ ...rules, length, ...limit }).map(([name, n]: any) => `${name}(${n})`);
      const [password, ...others] = tries(policy.join(' and '), 'ab', seed);
      expect(others).toEqual([]);
      for (const [name, pattern] of Object.entries(CLASSES)) {
        expect(password.match(pattern)?.length ?? 0).toBeGreaterThanOrEqual(rules[name] ?? 0);
      }
      expect(password.length).toBeGreaterThanOrEqual(Math.max(length, Math.min(32, limit.maxLength ?? 32)));
      expect(password.length).toBeLessThanOrEqual(limit.maxLength ?? Infinity);
      expect(password.toLowerCase()).not.toContain('ab');
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 500 });
});
