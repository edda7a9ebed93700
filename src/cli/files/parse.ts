// Text to documents. JSON is YAML too, so one parser reads both, and refuses a repeated key in both.
import {
  Composer,
  isAlias,
  isCollection,
  isNode,
  isPair,
  isScalar,
  isSeq,
  Lexer,
  LineCounter,
  Parser,
  visit,
  type CST,
  type Document,
} from 'yaml';
import {
  brokenLimit,
  MAX_DEPTH,
  MAX_DOCUMENT_BYTES,
  MAX_FILE_BYTES,
  TOO_DEEP,
  TOO_LARGE,
} from '../../contract/limits.ts';
import { messageOf } from '../../reconcile/errors.ts';
import { quote } from '../../reconcile/text.ts';

export interface Parsed {
  /** As in `users.yaml, document 2 (line 14)`. */
  readonly origin: string;
  readonly content: unknown;
}

const MAX_ALIASES = 10_000;
/** The parser's time grows with the square of a document's anchors and aliases, so a few in each cost nothing. */
const MAX_REFERENCES = 5000;
const FREE_REFERENCES = 20;
/** About as many real documents as fit in a file. */
const MAX_LIST = 100_000;

/** Empty documents are skipped, and a list at the top is a list of documents. */
export function parseDocuments(text: string, file: string): Parsed[] {
  const lines = new LineCounter();
  const lineOf = (offset = 0): number => Math.max(1, lines.linePos(offset).line);
  function refuse(offset: number | undefined, message: string): never {
    throw new Error(`${file}, line ${lineOf(offset)}: ${message}`);
  }

  const parsed: Parsed[] = [];
  // The parser's own check for repeated keys is quadratic.
  const composer = new Composer({ merge: true, stringKeys: true, uniqueKeys: false });
  let [references, expanded] = [0, 0];
  for (const document of composer.compose(tokensWithinLimits(text, lines, refuse))) {
    const fault = document.errors[0] ?? document.warnings.find(({ code }) => code === 'TAG_RESOLVE_FAILED');
    if (fault) refuse(fault.pos[0], messageOf(fault));
    checkKeys(document, refuse);
    const aliases = weigh(document.contents);
    references += Math.max(0, aliases.references - FREE_REFERENCES);
    expanded += aliases.added;
    if (references > MAX_REFERENCES)
      refuse(
        document.range[0],
        `it has more than ${MAX_REFERENCES} anchors and aliases, the limit for a file; split it`,
      );
    if (expanded > MAX_FILE_BYTES)
      refuse(document.range[0], 'its aliases stand for more than 16 MB, the limit for a file; split it');

    let value: unknown;
    try {
      value = document.toJS({ maxAliasCount: MAX_ALIASES });
    } catch (error) {
      refuse(document.range[0], `its aliases cannot be expanded: ${messageOf(error)}`);
    }
    const nodes = isSeq(document.contents) ? document.contents.items : [document.contents];
    for (const [index, content] of (Array.isArray(value) ? value : [value]).entries()) {
      if (content === null) continue;
      const origin = `${file}, document ${parsed.length + 1} (line ${lineOf(nodes[index]?.range[0])})`;
      const broken = brokenLimit(content);
      if (broken) throw new Error(`${origin}: it ${broken}`);
      parsed.push({ origin, content });
    }
  }
  return parsed;
}

type Refuse = (offset: number | undefined, message: string) => never;

/** Stops at a limit as soon as it is passed, before the time and the stack are spent. */
function* tokensWithinLimits(text: string, lines: LineCounter, refuse: Refuse): Generator<CST.Token> {
  const parser = new Parser(lines.addNewLine);
  lines.addNewLine(0);
  // In YAML a lone CR ends a line too, but not to this lexer.
  for (const lexeme of new Lexer().lex(text.replace(/\r(?!\n)/g, '\n'))) {
    yield* parser.next(lexeme);
    const [, top, item] = parser.stack;
    const isList = top?.type === 'block-seq' || (top?.type === 'flow-collection' && top.start.source === '[');
    if (isList && top.items.length > MAX_LIST) refuse(top.offset, `it lists more than ${MAX_LIST} documents`);
    const start = (isList ? item : top)?.offset ?? parser.offset;
    if (parser.offset - start > MAX_DOCUMENT_BYTES) refuse(start, `the document ${TOO_LARGE}`);
    // The stack also holds the document, perhaps a list of documents, and a scalar.
    if (parser.stack.length > MAX_DEPTH + 3) refuse(parser.offset, `the document ${TOO_DEEP}`);
  }
  yield* parser.end();
}

interface Weight {
  /** Anchors and aliases, and again those that an alias stands for. */
  readonly references: number;
  /** The length of the text that aliases stand for. */
  readonly added: number;
}

/** What expanding a node would take. It expands nothing. */
function weigh(node: unknown, anchors = new Map<string, Weight>()): Weight {
  if (isAlias(node)) return anchors.get(node.source) ?? { references: 1, added: 0 };
  const parts: unknown[] = isPair(node) ? [node.key, node.value] : isCollection(node) ? node.items : [];
  let [references, added] = [0, 0];
  for (const part of parts) {
    const weight = weigh(part, anchors);
    references += weight.references;
    added += weight.added;
  }
  if (!isNode(node) || node.anchor === undefined) return { references, added };
  const [start, end] = node.range ?? [0, 0];
  anchors.set(node.anchor, { references: references + 1, added: added + end - start });
  return { references: references + 1, added };
}

function checkKeys(document: Document, refuse: Refuse): void {
  visit(document, {
    Map(_, map) {
      const seen = new Set<unknown>();
      for (const { key } of map.items) {
        if (!isScalar(key)) continue;
        if (seen.has(key.value)) refuse(key.range?.[0], `the key ${quote(String(key.value))} is repeated`);
        seen.add(key.value);
      }
    },
  });
}
