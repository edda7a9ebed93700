// Which realms are being deleted on a shared server. Test files are processes of one parent, so a file tells them.
import { appendFileSync, existsSync, readFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

const LOG = join(tmpdir(), `idsync-realm-deletions-${process.ppid}`);
const [BEGUN, ENDED] = ['<', '>'];

const count = (mark) => (existsSync(LOG) ? readFileSync(LOG, 'utf8').split(mark).length - 1 : 0);

export async function asDeletion(work) {
  appendFileSync(LOG, BEGUN);
  return work().finally(() => appendFileSync(LOG, ENDED));
}

/** Gives what tells how many deletions have been under way, at any time since now. */
export function watchDeletions() {
  const ended = count(ENDED);
  return () => count(BEGUN) - ended;
}
