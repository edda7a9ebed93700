import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

/** One JSON file for each journal of an `idsync dev` data folder. make-FIXTURE.ts writes them. */
export const folderOf = (fixture) => join(import.meta.dirname, fixture);

/** The password of the accounts that idsync did not make. */
export const OWN_PASSWORD = 'their-own-password';

export const DAY = 86_400_000;

/** No stored time that must move is further from the fixture's own. The furthest end retirements. */
const REACH = 31 * DAY;

/**
 * Writes the fixture as the data folder of `dir`, as if it had been taken `age` milliseconds ago. Every stored
 * time moves by the same amount, so what is due and what has expired does not depend on today's date.
 */
export function restoreFixture(fixture, dir, age) {
  const folder = folderOf(fixture);
  const readJson = (path, reviver?) => JSON.parse(readFileSync(join(folder, path), 'utf8'), reviver);
  const takenAt = Date.parse(readJson('taken.json').at);
  const shift = Math.floor((Date.now() - age - takenAt) / 1000) * 1000;

  /** Times are stored in seconds, milliseconds and microseconds. No other number is near one. */
  function moved(time) {
    const perMs = [0.001, 1, 1000].find((unit) => Math.abs(time / unit - takenAt) < REACH);
    return perMs === undefined ? time : time + Math.round(shift * perMs);
  }

  function revive(key, value) {
    // A document's `_rid` is derived from `created`.
    if (typeof value === 'number') return key === 'created' ? value : moved(value);
    if (key === 'ContinuationToken') return value.replace(/\d+/, (lsn) => moved(Number(lsn)));
    if (typeof value !== 'string' || !/^\d{4}-\d\d-\d\dT[\d:.]+Z$/.test(value)) return value;
    const text = new Date(moved(Date.parse(value))).toISOString();
    return value.includes('.') ? text : text.replace('.000', '');
  }

  mkdirSync(join(dir, 'data'), { recursive: true });
  for (const file of readdirSync(join(folder, 'data'))) {
    const lines = Object.entries(readJson(`data/${file}`, revive)).map((row) => `${JSON.stringify(row)}\n`);
    writeFileSync(join(dir, 'data', `${file}l`), lines.join(''));
  }
}
