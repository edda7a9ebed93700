/** The content policy names it by its hash. */
export const STYLE = `
:root { color-scheme: light dark; --page: #f6f7f9; --card: #fff; --text: #1c2330; --faint: #5d6675;
  --line: #dfe3e9; --link: #1755c4; --good: #146c36; --busy: #855b00; --bad: #b42318; }
@media (prefers-color-scheme: dark) { :root { --page: #14171c; --card: #1d2129; --text: #e4e7ec; --faint: #9aa3b2;
  --line: #323845; --link: #8ab4ff; --good: #6fd394; --busy: #e8bd5a; --bad: #ff9187; } }
body { margin: 0 auto; max-width: 76rem; padding: 1rem; background: var(--page); color: var(--text);
  font: 14px/1.45 system-ui, sans-serif; overflow-wrap: anywhere; }
header { display: flex; gap: 1rem; align-items: center; justify-content: space-between; }
.home { flex: none; color: inherit; font-size: 1.25rem; font-weight: 700; text-decoration: none; }
form { display: flex; flex: 0 1 26rem; gap: .5rem; min-width: 0; }
input, button { padding: .35rem .6rem; border: 1px solid var(--faint); border-radius: 6px; background: var(--card);
  color: inherit; font: inherit; }
input { flex: 1; width: 0; }
button { flex: none; }
h1 { margin: 1rem 0 .75rem; font-size: 1.35rem; }
h2 { margin: 1.5rem 0 .5rem; font-size: 1.05rem; }
h3 { margin: 0 0 .25rem; font-size: 1rem; }
footer { margin-top: 2rem; }
footer, small, th, dt, .faint, .ignored { color: var(--faint); }
footer, small, th { font-size: .8rem; font-weight: 400; }
a { color: var(--link); }
td small { display: block; }
code { user-select: all; }
td > div, dd, h1, h3 { unicode-bidi: plaintext; text-align: left; }
.complete, .succeeded { color: var(--good); }
.in-progress, .deleting, .new, .waiting, .throttled { color: var(--busy); }
.failed, .failing, .blocked { color: var(--bad); font-weight: 600; }
.failed > a { color: inherit; }

table, .card, .problem, nav a { border: 1px solid var(--line); border-radius: 8px; background: var(--card); }
.card, .problem { margin: .5rem 0; padding: .6rem .75rem; }
.problem { border-left: 4px solid var(--bad); }
dl { display: grid; grid-template-columns: 9.5rem minmax(0, 1fr); gap: .15rem 1rem; margin: 0; }
dd { margin: 0; }
summary { cursor: pointer; }
nav { display: flex; flex-wrap: wrap; gap: .5rem; margin-top: 1rem; }
nav a { padding: .4rem .75rem; text-decoration: none; }
#servers { margin-top: 1rem; }

table { width: 100%; border-spacing: 0; }
th, td { padding: .4rem .75rem; text-align: left; vertical-align: top; }
th { overflow-wrap: normal; }
td { border-top: 1px solid var(--line); }
.resources, .servers { table-layout: fixed; }
:is(.resources, .servers) th:first-child { width: 32%; }
.resources th:is(:nth-child(2), :last-child) { width: 7.5rem; }
.counts td:not(:first-child) { white-space: nowrap; font-variant-numeric: tabular-nums; }
.details td > div { min-width: 6rem; }

@media (max-width: 56rem) {
  table, tbody, tr { display: block; box-sizing: border-box; }
  thead { display: none; }
  tr { padding: .5rem .75rem; }
  tr + tr { border-top: 1px solid var(--line); }
  td, dl { display: grid; grid-template-columns: 6rem minmax(0, 1fr); gap: .15rem .5rem; }
  td { padding: .05rem 0; border: 0; }
  td::before { content: attr(data-heading); color: var(--faint); }
  :is(.resources, .servers, .counts) td:first-child { display: block; font-weight: 600; }
  :is(.resources, .servers, .counts) td:first-child::before, .counts td:has(.faint) { display: none; }
  .problem dl { display: block; }
  .problem dd + dt { margin-top: .25rem; }
}
`;
