// A value for a required field that has a pattern, so that its account can be disabled.

const CHARACTERS = Array.from('0Aa_-. @/:+');

/** A class, an escape or a character, and then how often it must come. */
const PIECE = /(\[(?:\\.|[^\]])+\]|\\p\{\w+\}|\\.|[^^$()])(?:([?*])|\{(\d+)[,\d]*\})?[?+]*/gi;

/** It is right for a plain row of classes, such as `[A-Z]-\d{3}`, and only a guess for any other pattern. */
export function exampleOf(pattern: string): string {
  return [...pattern.replaceAll('(?:', '(').matchAll(PIECE)]
    .map(([, piece = '', optional, times = 1]) => (optional ? '' : memberOf(piece).repeat(Number(times))))
    .join('');
}

function memberOf(piece: string): string {
  try {
    const one = new RegExp(`^${piece}$`, /\\p/i.test(piece) ? 'u' : '');
    return [...CHARACTERS, ...Array.from(piece)].find((each) => one.test(each)) ?? '';
  } catch {
    return '';
  }
}
