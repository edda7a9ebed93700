// Text to YAML's tokens. It stops at a limit as soon as that is passed, before the time and the memory are spent.
import { CST, Lexer, Parser, type LineCounter } from 'yaml';
import { MAX_DEPTH, MAX_DOCUMENT_BYTES, TOO_DEEP, TOO_LARGE } from '../../contract/limits.ts';

/** A token is a word, a mark, a space or a line's end. Each takes time, and memory until its document is read. */
const MAX_FILE_TOKENS = 8_000_000;
const MAX_DOCUMENT_TOKENS = 500_000;

export type Refuse = (offset: number | undefined, message: string) => never;

/**
 * A list at the top comes as many lists of one item, so that the tokens of only one are held at a time. From its first
 * anchor on it stays whole, since any later item may refer to that.
 */
export function* tokensOf(text: string, lines: LineCounter, refuse: Refuse): Generator<CST.Token> {
  const parser = new Parser(lines.addNewLine);
  lines.addNewLine(0);
  let [inFile, inDocument, hasAnchor, previous] = [0, 0, false, ''];

  // In YAML a lone CR ends a line too, but not to this lexer.
  for (const lexeme of new Lexer().lex(text.replace(/\r(?!\n)/g, '\n'))) {
    if (lexeme.length > MAX_DOCUMENT_BYTES) refuse(parser.offset, `the document ${TOO_LARGE}`);
    const type = previous === CST.SCALAR ? undefined : CST.tokenType(lexeme);
    // The parser would look again at all the blank lines before each indented comment, so it gets none.
    const isSkipped = type === 'comment' && previous.startsWith(' ');
    const column = parser.offset - (lines.lineStarts.at(-1) ?? 0);
    previous = lexeme;
    if (isSkipped) {
      parser.offset += lexeme.length;
      continue;
    }

    for (const token of hasAnchor ? parser.next(lexeme) : splittingLists(parser, lexeme, type, column)) {
      yield token;
      // Only the first error is told, and each further one would be kept.
      if (token.type === 'error') return yield* parser.end();
      if (token.type === 'document') [inDocument, hasAnchor] = [0, false];
    }
    hasAnchor ||= type === 'anchor';

    const [, top, item] = parser.stack;
    const start = (isList(top) ? item : top)?.offset ?? parser.offset;
    if (parser.offset - start > MAX_DOCUMENT_BYTES) refuse(start, `the document ${TOO_LARGE}`);
    // The stack also holds the document, perhaps a list of documents, and a scalar.
    if (parser.stack.length > MAX_DEPTH + 3) refuse(parser.offset, `the document ${TOO_DEEP}`);
    if (++inDocument > MAX_DOCUMENT_TOKENS) {
      const what = hasAnchor && isList(top) ? 'a list with anchors; split it' : 'a document';
      refuse(top?.offset ?? start, `it has more than ${MAX_DOCUMENT_TOKENS} tokens, the limit for ${what}`);
    }
    if (++inFile > MAX_FILE_TOKENS)
      refuse(start, `it has more than ${MAX_FILE_TOKENS} tokens, the limit for a file; split it`);
  }
  yield* parser.end();
}

function isList(token: CST.Token | undefined): boolean {
  return token?.type === 'block-seq' || (token?.type === 'flow-collection' && token.start.source === '[');
}

/** Parses a lexeme. If that lies between two items of a list at the top, the list ends there, and another begins. */
function* splittingLists(
  parser: Parser,
  lexeme: string,
  type: CST.TokenType | null | undefined,
  column: number,
): Generator<CST.Token> {
  const top = parser.stack[1];
  if (type === 'seq-item-ind' && top?.type === 'block-seq' && column === top.indent) {
    yield* parser.end();
    yield* parser.next(CST.DOCUMENT);
  }
  yield* parser.next(lexeme);
  if (
    type === 'comma' &&
    parser.stack.length === 2 &&
    top?.type === 'flow-collection' &&
    isList(top) &&
    top.end.length === 0
  ) {
    // The two brackets are not in the text, so they must not count towards later offsets.
    parser.offset -= 2;
    yield* parser.next(']');
    yield* parser.end();
    yield* parser.next(CST.DOCUMENT);
    yield* parser.next('[');
  }
}
