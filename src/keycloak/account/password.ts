// New passwords. They meet a realm's rules of length and kind. Only Keycloak can judge its `regexPattern`, which is
// Java's, so for that there are several, of differing shapes.
import { PatternRefusedError, RefusedError } from '../ports.ts';

/** Without the letters and digits that look alike. */
const LETTERS = 'abcdefghijkmnopqrstuvwxyzABCDEFGHJKLMNPQRSTUVWXYZ';
const PLAIN = `${LETTERS}23456789`;
const RICH = `${PLAIN}-_.!@#%+=`;
const KINDS = Object.entries({
  lowerCase: /\p{Ll}/u,
  upperCase: /\p{Lu}/u,
  digits: /\p{Nd}/u,
  specialChars: /[^\p{L}\p{Nd}]/u,
});

/** About 180 bits. */
const LENGTH = 32;
/** A number in a pattern may count something else than the length, so it leads to none outside these. */
const [SHORTEST, LONGEST] = [6, 128];
const MAX_TRIES = 10;
/** Of each shape, since one draw may break a rule by chance. */
const DRAWS = 100;

type Random = (bound: number) => number;

/** In the order in which to try them. */
export type Passwords = readonly [string, ...string[]];

interface Quota {
  readonly kind: RegExp;
  readonly count: number;
}

/** For a policy such as `length(40) and specialChars(3)`. Without a `regexPattern` there is one. */
export function passwordsFor(policy: string, username: string, randomInt: Random): Passwords {
  const { quotas, shortest, longest, pattern } = rulesOf(policy);
  const full = Math.min(longest, Math.max(LENGTH, shortest));

  function best(draw: () => string, isLikely: (password: string) => boolean): string {
    let fallback: string | undefined;
    for (let drawn = 0; drawn < DRAWS; drawn++) {
      const password = draw();
      if (password.toLowerCase().includes(username)) continue;
      if (isLikely(password)) return password;
      fallback ??= password;
    }
    return fallback ?? draw();
  }
  const plain = (): string => best(() => mixed(PLAIN, quotas, full, randomInt), Boolean);
  if (pattern === undefined) return [plain()];

  const isLikely = guessAt(pattern);
  const named = [...pattern.matchAll(/\d+(?=[,}])/g)].map(Number);
  const lengths = [
    full,
    ...named.filter((each) => each > full && each <= Math.min(longest, LONGEST)),
    ...named.filter((each) => each < full && each >= Math.max(shortest, SHORTEST)).sort((a, b) => b - a),
  ];
  const all = [...new Set(lengths)].flatMap((length) =>
    alphabetsFor(pattern).flatMap((alphabet) => {
      // Most patterns want some of every kind that they allow.
      const each = quotas.map(({ kind, count }) => ({
        kind,
        count: Math.max(count, Number(kind.test(alphabet))),
      }));
      return total(each) > length ? [] : best(() => mixed(alphabet, each, length, randomInt), isLikely);
    }),
  );
  const [first = plain(), ...others] = [...all.filter(isLikely), ...all.filter((each) => !isLikely(each))];
  return [first, ...others.slice(0, MAX_TRIES - 1)];
}

/** Offers each in turn, for as long as the realm refuses them for its pattern. Gives the one that it took. */
export async function firstAccepted(
  passwords: Passwords,
  offer: (password: string) => Promise<void>,
): Promise<string> {
  for (const password of passwords) {
    try {
      await offer(password);
      return password;
    } catch (error) {
      // With only one, the realm has no pattern to blame.
      if (!(error instanceof PatternRefusedError) || passwords.length === 1) throw error;
    }
  }
  throw new RefusedError(
    "the realm's regexPattern password policy refuses every shape of password that idsync makes; loosen that pattern, or declare password: none and invite the user to choose one",
    400,
  );
}

function rulesOf(policy: string): { quotas: Quota[]; shortest: number; longest: number; pattern?: string } {
  const rules = new Map(
    policy.split(' and ').map((term) => {
      const [, name, argument] = /(\w+)\s*(?:\((.*)\))?/.exec(term) ?? [];
      return [name, argument];
    }),
  );
  /** `bare` is Keycloak's default, for a rule that has no number. */
  const numberOf = (rule: string, bare = 1): number =>
    rules.has(rule) ? ([Number.parseInt(rules.get(rule) ?? '')].find(Number.isFinite) ?? bare) : 0;
  const quotas = KINDS.map(([rule, kind]) => ({ kind, count: numberOf(rule) }));
  return {
    quotas,
    shortest: Math.max(1, numberOf('length', 8), total(quotas)),
    longest: numberOf('maxLength', 64) || Infinity,
    pattern: rules.get('regexPattern'),
  };
}

/** The strongest come first. */
function alphabetsFor(pattern: string): string[] {
  // Those that it names, less what is most likely its syntax.
  const symbols = pattern.replace(/\(\?<?.|\$\)*$|[\p{L}\d\s\\[\](){}^|?*+.,-]/gu, '');
  return [
    PLAIN,
    // Few patterns that want a symbol take none of these, or forbid one.
    `${PLAIN}@$!`,
    ...(symbols ? [PLAIN + symbols] : []),
    LETTERS,
    '0123456789abcdef',
    '0123456789',
  ];
}

/** JavaScript reads most patterns as Java does. That saves refusals, and only sets the order of the tries. */
function guessAt(pattern: string): (password: string) => boolean {
  try {
    const whole = new RegExp(`^(?:${pattern})$`);
    return (password) => whole.test(password);
  } catch {
    return () => false;
  }
}

/** Draws from the alphabet, with each kind's quota at random places. */
function mixed(alphabet: string, quotas: readonly Quota[], length: number, randomInt: Random): string {
  const pick = (among: readonly string[], count: number): string[] =>
    Array.from({ length: count }, () => among[randomInt(among.length)] ?? '');
  const required = quotas.flatMap(({ kind, count }) => {
    const source = Array.from(kind.test(alphabet) ? alphabet : RICH);
    return pick(
      source.filter((each) => kind.test(each)),
      count,
    );
  });
  const characters = pick(Array.from(alphabet), length - required.length);
  for (const each of required) characters.splice(randomInt(characters.length + 1), 0, each);
  return characters.join('');
}

function total(quotas: readonly Quota[]): number {
  return quotas.reduce((sum, { count }) => sum + count, 0);
}
