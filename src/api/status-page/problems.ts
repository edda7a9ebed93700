// The judgement of health, as a page shows it. No filter ever narrows it.
import { html } from 'hono/html';
import type { Health, HealthProblem } from '../../contract/replies.ts';
import { retryText } from '../../contract/sections.ts';
import { counted } from '../../reconcile/text.ts';
import { href, type Html, type Visit } from './frame.ts';

/** The others are folded away. */
const OPEN = 10;

export function headlineOf({ ok, problems, more }: Health): string {
  if (ok) return 'Nothing is failing or blocked';
  return `${more ? 'At least ' : ''}${counted(problems.length, 'problem needs', 'problems need')} attention`;
}

export function problemList(visit: Visit, { problems }: Health): Html | false {
  const cards = problems.map((problem) => card(visit, problem));
  return (
    cards.length > 0 &&
    html`<section id="attention">
      ${cards.slice(0, OPEN)}
      ${
        cards.length > OPEN &&
        html`<details>
          <summary>${counted(cards.length - OPEN, 'more problem')}</summary>
          ${cards.slice(OPEN)}
        </details>`
      }
    </section>`
  );
}

function card(visit: Visit, problem: HealthProblem): Html {
  const { name, path, affected } = problem;
  const unnamed = affected ? affected.count - affected.first.length : 0;
  const links = affected?.first.map(
    (each, index) => html`${index > 0 && ', '}<a href="${href(visit, each.path)}">${each.name}</a>`,
  );
  return html`<article class="problem">
    <h3>${path ? html`<a href="${href(visit, path)}">${name}</a>` : name}</h3>
    <dl>
      ${explanation(visit, problem, path !== undefined)}
      ${
        affected &&
        html`<dt>Also affects</dt>
          <dd>${links}${unnamed > 0 && ` and ${unnamed} more`}</dd>`
      }
    </dl>
  </article>`;
}

/** The terms of a description list. Only a resource has a time at which it is tried again. */
export function explanation(
  { now }: Visit,
  { message, fix, retryAt }: Omit<HealthProblem, 'name'>,
  isResource: boolean,
): Html {
  return html`<dt>Why</dt>
    <dd class="why">${message}</dd>
    <dt>Fix</dt>
    <dd>${fix}</dd>
    ${
      isResource &&
      html`<dt>Next try</dt>
        <dd>${retryText(retryAt, now)}</dd>`
    }`;
}
