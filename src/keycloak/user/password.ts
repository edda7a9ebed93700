import { textAt } from '../../reconcile/json.ts';
import type { Secret } from '../ports.ts';
import { json } from './plan/ceiling.ts';

const LOWER = 'abcdefghijkmnopqrstuvwxyz';
const UPPER = 'ABCDEFGHJKLMNPQRSTUVWXYZ';
const DIGITS = '23456789';
const SPECIAL = '-_.!@#%+=';

/** About 180 bits. */
const LENGTH = 32;
const SHORTEST = 12;
const TRIES = 400;

/**
 * A password that meets a realm's policy, such as `length(40) and specialChars(3)`. A `regexPattern` is met
 * by trial; if none fits, the last try is returned, and Keycloak's refusal says why.
 */
export function generatePassword(
  policy: string,
  username: string,
  randomInt: (bound: number) => number,
): string {
  const rules = new Map(
    [...policy.matchAll(/(\w+)(?:\((.*?)\))?(?= and \w|$)/g)].map(([, name, arg]) => [name, arg]),
  );
  const least = (rule: string, bare = 1): number =>
    rules.has(rule) ? ([Number.parseInt(rules.get(rule) ?? '')].find(Number.isFinite) ?? bare) : 0;
  const pick = (alphabet: string, count: number): string[] =>
    Array.from({ length: Math.max(0, count) }, () => alphabet.charAt(randomInt(alphabet.length)));
  const pattern = compile(rules.get('regexPattern'));
  const longest = Math.min(least('maxLength', 64) || Infinity, Math.max(LENGTH, least('length', 8)));
  const shortest = Math.min(longest, Math.max(SHORTEST, least('length', 8)));

  let password = '';
  for (let attempt = 0; attempt < TRIES; attempt++) {
    // Later tries are shorter, and every other one has special characters, for the patterns that want that.
    const length = Math.round(longest - ((longest - shortest) * attempt) / TRIES);
    const required = [
      ...pick(LOWER, least('lowerCase')),
      ...pick(UPPER, least('upperCase')),
      ...pick(DIGITS, least('digits')),
      ...pick(SPECIAL, least('specialChars')),
    ];
    const characters = pick(LOWER + UPPER + DIGITS + (attempt % 2 ? SPECIAL : ''), length - required.length);
    for (const character of required) characters.splice(randomInt(characters.length + 1), 0, character);
    password = characters.join('');
    if (!password.toLowerCase().includes(username) && pattern.test(password)) break;
  }
  return password;
}

/** The pattern is Java's. One that JavaScript cannot read is left to Keycloak. */
function compile(pattern = '.*'): RegExp {
  try {
    return new RegExp(`^(?:${pattern})$`);
  } catch {
    return /.*/;
  }
}

export function passwordIn(secret: Secret | undefined): string | undefined {
  return secret && textAt(json(secret.value), 'password');
}
