// Reads the Java pattern of a password policy. Only the characters that a password may be made of matter, so every
// class becomes a plain list of them, and what is left is the same in JavaScript.

interface Pattern {
  matches(text: string): boolean;
  /** What it asks for from left to right, leaving out groups and what it forbids. */
  readonly parts: readonly Part[];
  /** Nothing longer matches. */
  readonly longest: number;
}

export interface Part {
  readonly characters: readonly string[];
  least: number;
  most: number;
}

const PRINTABLE = String.fromCharCode(...Array.from({ length: 94 }, (_, index) => 33 + index));

const NAMED_CLASSES = new Map(
  Object.entries({
    Lower: '[a-z]',
    Upper: '[A-Z]',
    Alpha: '[a-zA-Z]',
    Digit: '[0-9]',
    XDigit: '[0-9a-fA-F]',
    Alnum: '[0-9a-zA-Z]',
    Punct: '[!-/:-@[-`{-~]',
    Graph: '[!-~]',
    Print: '[ -~]',
    Blank: ' ',
    Space: ' ',
    javaLowerCase: '\\p{Ll}',
    javaUpperCase: '\\p{Lu}',
  }),
);

const REPEATS = new Map([
  ['?', [0, 1]],
  ['*', [0, Infinity]],
  ['+', [1, Infinity]],
]);

/** Undefined if it cannot be read. Keycloak is then the only judge. */
export function readPattern(java: string): Pattern | undefined {
  try {
    return translate(java);
  } catch {
    return undefined;
  }
}

function translate(java: string): Pattern {
  let rest = java.replace(/\\Q(.*?)(?:\\E|$)/g, (_, text: string) => text.replace(/\W/g, '\\$&'));
  const universe = [...new Set(PRINTABLE + java)];
  const allBut = (characters: readonly string[]): string[] =>
    universe.filter((each) => !characters.includes(each));
  const matching = (source: string): string[] => universe.join('').match(new RegExp(source, 'gu')) ?? [];

  function eat(token: RegExp): string | undefined {
    const text = token.exec(rest)?.[0];
    rest = rest.slice(text?.length ?? 0);
    return text;
  }

  /** One character, an escape, or a class in brackets. */
  function atom(): string[] {
    if (eat(/^\[/)) return eat(/^\^/) ? allBut(members()) : members();
    const property = eat(/^\\p(\{[^}]+\}|\w)/i);
    if (property) {
      const name = property.slice(2).replace(/^\{(Is)?|\}$/g, '');
      const characters = matching(NAMED_CLASSES.get(name) ?? `\\p{${name}}`);
      return property.startsWith('\\P') ? allBut(characters) : characters;
    }
    const escape = eat(/^\\(x..|u....|[a-zA-Z])/);
    if (escape) return matching(escape);
    const literal = eat(/^\\?./u);
    if (literal === undefined) throw new SyntaxError('a class is not closed');
    return [literal.replace(/^\\/, '')];
  }

  function members(): string[] {
    const characters: string[] = [];
    do {
      if (eat(/^&&/)) return members().filter((each) => characters.includes(each));
      const first = atom();
      const [from = '', to] = first.length === 1 && eat(/^-(?![[\]])/) ? [...first, ...atom()] : [];
      characters.push(...(to === undefined ? first : universe.filter((each) => from <= each && each <= to)));
    } while (!eat(/^\]/));
    return [...new Set(characters)];
  }

  const parts: Part[] = [];
  const consumed: Part[] = [];
  const groups: string[] = [];
  let isBounded = true;
  let [source, flags] = ['', ''];
  let last: Part | undefined;
  while (rest !== '') {
    const repeat = eat(/^([?*+]|\{\d+,?\d*\})[?+]?/)?.replace(/(?<=.)[?+]$/, '');
    const syntax = repeat ?? eat(/^(\((\?([a-z-]+[:)]|<?[=!]|<\w+>|[:>]))?|[)|^$]|\\([AzZbB1-9]|k<\w+>))/);
    if (repeat && last) {
      const [least = 0, most = least] =
        REPEATS.get(repeat) ??
        repeat
          .slice(1, -1)
          .split(',')
          .map((bound) => (bound === '' ? Infinity : Number(bound)));
      Object.assign(last, { least, most });
    }
    if ((repeat && repeat !== '?' && !last) || /^\\[k\d]/.test(syntax ?? '')) isBounded = false;
    last = undefined;
    if (syntax === undefined) {
      last = { characters: eat(/^\./) ? universe : atom(), least: 1, most: 1 };
      if (!groups.some((opening) => opening.endsWith('!'))) parts.push(last);
      if (!groups.some((opening) => /[=!]$/.test(opening))) consumed.push(last);
      source += `[${last.characters.map((each) => `\\u{${each.codePointAt(0)?.toString(16)}}`).join('')}]`;
      continue;
    }
    if (/^\(\?[a-z]*i/.test(syntax)) flags = 'i';
    if (syntax === ')') groups.pop();
    else if (syntax.startsWith('(') && !syntax.endsWith(')')) groups.push(syntax);
    source += syntax
      .replace(/^\(\?[a-z-]+\)$/, '')
      .replace(/^\(\?([a-z-]+:|>)$/, '(?:')
      .replace('\\A', '^')
      .replace(/\\z/i, '$');
  }
  const whole = new RegExp(`^(?:${source})$`, `u${flags}`);
  const longest = isBounded ? consumed.reduce((sum, { most }) => sum + most, 0) : Infinity;
  return { parts, longest, matches: (text) => whole.test(text) };
}
