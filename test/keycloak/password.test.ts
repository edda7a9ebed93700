import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { generatePassword } from '../../src/keycloak/account/password.ts';
import { seededRandom } from '../../src/testing/virtual-clock.ts';

function generate(policy, username = 'alice', seed = 1) {
  const random = seededRandom(seed);
  return generatePassword(policy, username, (bound) => Math.floor(random() * bound));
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
  ['regexPattern(^(?=.*\\p{Punct})[\\p{Alnum}~]*+$)', /^(?=.*~)[a-zA-Z\d~]{32}$/],
  ['regexPattern([a-z&&[^a-m]]+)', /^[n-z]{32}$/],
  ['regexPattern((?i)\\A[a-f\\d]+\\z)', /^[a-f\d]{32}$/i],
  ['regexPattern(Corp-[A-Z]{2}\\d{4}\\Q.*\\E[a-z]+)', /^Corp-[A-Z]{2}\d{4}\.\*[a-z]{19}$/],
  ['regexPattern(^(?!.*(.).*\\1).*$)', /^(?!.*(.).*\1).{32}$/],
  ['regexPattern((?=(?:.*[§£]){3})\\S+)', /^(?=(.*[§£]){3}).{32}$/],
  ['regexPattern([\\w$]+) and specialChars(6)', /^(?=(.*[_$]){6})[\w$]{32}$/],
  ['regexPattern(.{8,20})', /^.{20}$/],
  ['regexPattern((?=.{8,20}$).*)', /^.{20}$/],
  ['regexPattern((\\w\\w)+)', /^.{32}$/],
  ['regexPattern(.{8}|.{40})', /^.{40}$/],
  ['regexPattern(^([a-z]\\d)+$)', /^([a-z]\d){16}$/],
  ['regexPattern(x(\\d[A-Z]{2})+y)', /^x(\d[A-Z]{2}){10}y$/],
  ['regexPattern(([a-z]\\d){1,5})', /^([a-z]\d){5}$/],
  ['regexPattern(^(?!.*[a-z]{2})(?!.*[A-Z]{2})(?!.*\\d{2})[a-zA-Z\\d]{8,}$)', /^.{32,}$/],
  ['regexPattern(\\d{6})', /^\d{6}$/],
  ['regexPattern(\\p{InGreek}+)', /^(?=.*[a-z])(?=.*[A-Z])(?=.*\d)(?=.*[^a-zA-Z\d]).{32}$/],
  ['regexPattern((?=a)b.*)', /^.{32}$/],
])('the policy %j is met', (policy, pattern) => expect(generate(policy)).toMatch(pattern));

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
      const password = generate(policy.join(' and '), 'ab', seed);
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
