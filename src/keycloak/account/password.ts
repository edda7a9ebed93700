import { readPattern, type Part } from './java-pattern.ts';

/** Without the letters and digits that look alike. */
const PLAIN = Array.from('abcdefghijkmnopqrstuvwxyzABCDEFGHJKLMNPQRSTUVWXYZ23456789');
const RICH = [...PLAIN, ...Array.from('-_.!@#%+=')];
const KINDS = Object.entries({
  lowerCase: /\p{Ll}/u,
  upperCase: /\p{Lu}/u,
  digits: /\p{Nd}/u,
  specialChars: /[^\p{L}\p{Nd}]/u,
});

/** About 180 bits. */
const LENGTH = 32;
const LONGEST = 128;
/** For each way of drawing a password. */
const [TRIES_AT_FULL_LENGTH, TRIES] = [200, 10];
const TRIES_TO_GROW = 3000;

type Random = (bound: number) => number;
type Draw = (length: number) => string[];

/**
 * A password that meets a realm's policy, such as `length(40) and specialChars(3)`. A `regexPattern` is met by trial:
 * at full length, then longer, and only then shorter. If nothing fits, Keycloak's refusal says why.
 */
export function generatePassword(policy: string, username: string, randomInt: Random): string {
  const rules = new Map(
    policy.split(' and ').map((term) => {
      const [, name, argument] = /(\w+)\s*(?:\((.*)\))?/.exec(term) ?? [];
      return [name, argument];
    }),
  );
  const least = (rule: string, bare = 1): number =>
    rules.has(rule) ? ([Number.parseInt(rules.get(rule) ?? '')].find(Number.isFinite) ?? bare) : 0;
  const quotas = KINDS.map(([rule, kind]) => ({ kind, count: least(rule) }));
  const shortest = Math.max(1, least('length', 8), total(quotas.map(({ count }) => count)));
  const pattern = readPattern(rules.get('regexPattern') ?? '.*');
  const limit = Math.min(least('maxLength', 64) || Infinity, pattern?.longest || Infinity);
  const full = Math.min(limit, Math.max(LENGTH, shortest));

  const parts = pattern?.parts ?? [];
  const named = parts.flatMap(({ characters }) => (characters.length < PLAIN.length ? characters : []));
  const alphabets = parts.map(({ characters }) => characters).sort((a, b) => b.length - a.length);
  const from = (alphabet: readonly string[]): Draw => mixing(alphabet, quotas, randomInt);
  // The strongest come first.
  const draws: Draw[] = [
    from(PLAIN),
    from(RICH),
    from([...new Set([...PLAIN, ...named])]),
    withoutRepeats([...new Set([...RICH, ...named])], randomInt),
    following(parts, randomInt),
    ...alphabets.filter((alphabet) => alphabet.length >= 10).map(from),
  ];
  const fits = (characters: readonly string[]): boolean =>
    pattern?.matches(characters.join('')) === true &&
    quotas.every(({ kind, count }) => characters.filter((each) => kind.test(each)).length >= count) &&
    !characters.join('').toLowerCase().includes(username);

  const lengths = [
    ...range(full, Math.max(full, Math.min(limit, LONGEST))),
    ...range(shortest, full - 1).reverse(),
  ];
  for (const length of pattern ? lengths : []) {
    for (const draw of draws) {
      for (let tries = length === full ? TRIES_AT_FULL_LENGTH : TRIES; tries > 0; tries--) {
        const characters = draw(length);
        if (characters.length === length && fits(characters))
          return grown(characters, { full, limit }, draws, fits, randomInt).join('');
      }
    }
  }
  // Most patterns want some of every kind.
  const ofEveryKind = quotas.map(({ kind, count }) => ({ kind, count: Math.max(count, 1) }));
  return mixing(RICH, ofEveryKind, randomInt)(full).join('');
}

/** A long password may fit and be too rare to draw, so a short one takes in pieces for as long as it still fits. */
function grown(
  start: string[],
  { full, limit }: { full: number; limit: number },
  draws: readonly Draw[],
  fits: (characters: readonly string[]) => boolean,
  randomInt: Random,
): string[] {
  let characters = start;
  for (let misses = 0; characters.length < full && misses < TRIES_TO_GROW; misses++) {
    const source = pick(draws, 1, randomInt).flatMap((draw) => draw(start.length));
    const from = randomInt(source.length || 1);
    const piece = source.slice(from, from + 1 + randomInt(source.length || 1));
    const next = characters.toSpliced(randomInt(characters.length + 1), 0, ...piece);
    if (piece.length > 0 && next.length <= limit && fits(next)) [characters, misses] = [next, 0];
  }
  return characters;
}

/** Draws from the alphabet, with each kind's quota at random places. */
function mixing(
  alphabet: readonly string[],
  quotas: readonly { kind: RegExp; count: number }[],
  randomInt: Random,
): Draw {
  const sources = quotas.map(({ kind, count }) => {
    const own = alphabet.filter((each) => kind.test(each));
    return { among: own.length > 0 ? own : RICH.filter((each) => kind.test(each)), count };
  });
  return (length) => {
    const required = sources.flatMap(({ among, count }) => pick(among, count, randomInt));
    const characters = pick(alphabet, length - required.length, randomInt);
    for (const each of required) characters.splice(randomInt(characters.length + 1), 0, each);
    return characters;
  };
}

function withoutRepeats(alphabet: readonly string[], randomInt: Random): Draw {
  return (length) => {
    const left = [...alphabet];
    return range(1, Math.min(length, left.length)).flatMap(() => left.splice(randomInt(left.length), 1));
  };
}

/** Draws the pattern's parts in their order, and shares what length is left among those that may repeat. */
function following(parts: readonly Part[], randomInt: Random): Draw {
  return (length) => {
    const runs = parts.map((part) => ({ ...part, count: Math.min(part.least, length) }));
    for (let left = length - total(runs.map(({ count }) => count)); left > 0; left--) {
      const open = runs.filter(({ count, most }) => count < most);
      for (const run of pick(open, 1, randomInt)) run.count++;
    }
    return runs.flatMap(({ characters, count }) => {
      const usual = characters.filter((each) => RICH.includes(each));
      return pick(usual.length >= PLAIN.length ? usual : characters, count, randomInt);
    });
  };
}

function pick<T>(among: readonly T[], count: number, randomInt: Random): T[] {
  const picked: T[] = [];
  while (among.length > 0 && picked.length < count) picked.push(among[randomInt(among.length)] as T);
  return picked;
}

function range(first: number, last: number): number[] {
  return Array.from({ length: Math.max(0, last - first + 1) }, (_, index) => first + index);
}

function total(counts: readonly number[]): number {
  return counts.reduce((sum, count) => sum + count, 0);
}
