import { Document, visit } from 'yaml';

/** Text that holds any of `quoted` goes in double quotes, as does a key that would read as a merge. */
export function toYaml(data: unknown, quoted: RegExp): string {
  // Many tools still read YAML 1.1, in which No is false.
  const document = new Document(data, { aliasDuplicateObjects: false, compat: 'yaml-1.1' });
  visit(document, {
    Scalar(_, node) {
      if (node.value === '<<' || String(node.value).search(quoted) >= 0) node.type = 'QUOTE_DOUBLE';
    },
  });
  return document.toString({ lineWidth: 0, doubleQuotedAsJSON: true });
}
