// One resource's own page.
import { html } from 'hono/html';
import type { Detail } from '../../contract/replies.ts';
import { sectionsOf } from '../../contract/sections.ts';
import type { Backend } from '../backend.ts';
import { describe } from '../resources/describe.ts';
import type { Found } from '../resources/related.ts';
import { href, table, type Content, type Visit } from './frame.ts';
import { stateOf } from './listing.ts';
import { explanation } from './problems.ts';

export async function resourcePage(backend: Backend, visit: Visit, found: Found): Promise<Content> {
  const { kind } = found;
  const detail = await describe(backend, found);
  const { problem } = detail;
  const { facts, tables } = sectionsOf(detail, visit.now);

  const body = html`<p><a href="${href(visit, kind.plural)}">${kind.kind}</a></p>
    <h1>${detail.name}</h1>
    ${problem && html`<article class="problem" id="attention"><dl>${explanation(visit, problem, true)}</dl></article>`}
    <dl class="card" id="facts">
      <dt>State</dt>
      <dd>${stateOf(detail, problem !== undefined)}</dd>
      <dt>Message</dt>
      <dd>${detail.message}</dd>
      ${facts.map(
        ({ label, value, path }) =>
          html`<dt>${label}</dt>
            <dd>${path ? html`<a href="${href(visit, path)}">${value}</a>` : value}</dd>`,
      )}
      <dt>To share, with no key</dt>
      <dd><code id="share">${commandFor(kind.singular, detail)}</code></dd>
    </dl>
    <p class="faint">
      "Last written" is the last write to the document by anyone, idsync's own to its status included.
    </p>
    ${tables.map(
      ({ title, headings, rows }) =>
        html`<section>
          <h2>${title}</h2>
          ${table('details', headings, rows)}
        </section>`,
    )}`;
  return { title: `${kind.singular} ${detail.name}`, body };
}

/** It will be pasted into a shell, and another writer may have given the resource any name. */
function commandFor(singular: string, { name, namespace, resourceId }: Detail): string {
  const word = (text: string): string =>
    /^[\w./-]+$/.test(text) ? text : `'${text.replace(/\p{Cc}/gu, '?').replaceAll("'", "'\\''")}'`;
  if (namespace !== undefined) {
    return name.startsWith('-')
      ? `idsync describe ${singular} -n ${word(namespace)} -- ${word(name)}`
      : `idsync describe ${singular} ${word(name)} -n ${word(namespace)}`;
  }
  // One whose resource id is malformed is named after its document, and found by that.
  return `idsync describe ${singular} ${word(resourceId?.includes(`/${name}`) ? resourceId : name)}`;
}
