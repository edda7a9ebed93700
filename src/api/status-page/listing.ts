// The resources of one kind: the first few on the front page, and all of them on pages of their own.
import { html } from 'hono/html';
import type { Detail } from '../../contract/replies.ts';
import { counted, quote } from '../../reconcile/text.ts';
import type { ApiKind, Backend } from '../backend.ts';
import { withProbes } from '../doctor/servers.ts';
import { observe, type Observed } from '../resources/observe.ts';
import { listFully } from '../resources/list.ts';
import { ago, href, table, type Content, type Html, type Visit } from './frame.ts';

export type Filter = { readonly q?: string; readonly name?: string };

export interface Listing {
  readonly kind: ApiKind;
  readonly resources: readonly Observed[];
  readonly continuation: string | undefined;
  /** Of the kind, whatever the filter. */
  readonly total: number;
}

const PAGE = 100;

export async function listingOf(
  backend: Backend,
  kind: ApiKind,
  { q, name }: Filter,
  limit: number,
  from?: string,
): Promise<Listing> {
  const { documents, continuation } = await listFully(backend, kind, {
    search: q,
    name,
    limit,
    continuation: from,
  });
  const isAll = !q && name === undefined && from === undefined && continuation === undefined;
  const [resources, total] = await Promise.all([
    observe(backend, kind, documents).then((stored) => withProbes(backend, stored)),
    isAll ? documents.length : kind.count(backend.runtime.stores),
  ]);
  return { kind, resources, continuation, total };
}

/** Undefined if nothing is filtered. */
export function wordsFor({ q, name }: Filter): string | undefined {
  return (
    [q && quote(q), name !== undefined && `the name ${quote(name)}`].filter(Boolean).join(' and ') ||
    undefined
  );
}

export async function listPage(
  backend: Backend,
  visit: Visit,
  kind: ApiKind,
  { continuation: from, ...filter }: Filter & { continuation?: string },
): Promise<Content> {
  const listing = await listingOf(backend, kind, filter, PAGE, from);
  const { resources, continuation, total } = listing;
  const words = wordsFor(filter);
  const shown =
    resources.length === 0 && words
      ? `Nothing matches ${words}.`
      : `This page shows ${resources.length}${words ? ` that match ${words}` : ''}.`;
  return {
    title: kind.plural,
    q: filter.q,
    body: html`<h1>${kind.kind}: ${total} in all</h1>
      <p>${shown} ${words && html`It is filtered: <a href="${href(visit, kind.plural)}">show all</a>.`}</p>
      ${resources.length > 0 && rows(visit, listing)}
      ${continuation && html`<p><a rel="next" href="${href(visit, kind.plural, { ...filter, continuation })}">Next page</a></p>`}`,
  };
}

export function listSection(visit: Visit, listing: Listing, filter: Filter): Html | false {
  const { kind, resources, continuation, total } = listing;
  const rest = wordsFor(filter) ? 'all that match' : `all ${counted(total, kind.singular, kind.plural)}`;
  return (
    resources.length > 0 &&
    html`<section id="${kind.plural}">
      <h2>${kind.kind}</h2>
      ${rows(visit, listing)}
      ${continuation && html`<p>These are the first ${resources.length}. <a href="${href(visit, kind.plural, filter)}">See ${rest}</a>.</p>`}
    </section>`
  );
}

function rows(visit: Visit, { resources }: Listing): Html {
  return table(
    'resources',
    ['Name', 'State', 'Message', 'Last written'],
    resources.map(({ detail, trouble }) => [
      html`<a href="${href(visit, detail.path)}">${detail.name}</a> <small>${placeOf(detail)}</small>`,
      stateOf(detail, trouble !== undefined),
      trouble?.message ?? detail.message,
      ago(visit, detail.changedAt),
    ]),
  );
}

/** What tells it from another of the same name. */
function placeOf({ namespace, environment, username, resourceId }: Detail): string {
  if (namespace !== undefined)
    return [
      username && `user ${username}`,
      `namespace ${namespace}`,
      environment && `environment ${environment}`,
    ]
      .filter(Boolean)
      .join(', ');
  const [, , subscription, , group] = resourceId?.split('/') ?? [];
  return group ? `resource group ${group}, subscription ${subscription}` : '';
}

/** A resource can be complete and still have a problem, such as an identity that does not exist. It is never green. */
export function stateOf({ state }: Detail, hasProblem: boolean): Html {
  const isPlain = !hasProblem || state === 'failed' || state === 'blocked';
  return isPlain
    ? html`<span class="${state}">${state}</span>`
    : html`<span class="failed">needs attention</span> <small>state ${state}</small>`;
}
