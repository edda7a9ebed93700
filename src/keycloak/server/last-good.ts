// The configuration vault as this process last read it, so that access can end while the vault is down.
import { LRUCache } from 'lru-cache';
import { failedCallOf } from '../../reconcile/errors.ts';
import { isRefusal } from '../../reconcile/failed-call.ts';
import type { Clock } from '../../runtime/pass.ts';
import type { Secret, Vault } from '../ports.ts';

type Reader = Pick<Vault, 'get'>;

/** What the vault said of a secret, in answer to the read of that number. */
interface Answer {
  readonly read: number;
  /** Undefined if it is deleted, or refused to idsync. */
  readonly secret: Secret | undefined;
}

/** For how long a vault that hangs is waited for, where work can go on without it. */
export const VAULT_PATIENCE = 2000;

/** Passes and requests share what is remembered of a vault. */
const readers = new WeakMap<Reader, Reader>();

/** It always asks the vault. Only an outage is answered from memory: a deletion or a refusal is somebody's decision. */
export function lastGood(vault: Reader, clock: Pick<Clock, 'sleep'>): Reader {
  const reader = readers.get(vault) ?? remembering(vault, clock);
  readers.set(vault, reader);
  return reader;
}

function remembering(vault: Reader, clock: Pick<Clock, 'sleep'>): Reader {
  const answers = new LRUCache<string, Answer>({ max: 1000 });
  let reads = 0;

  async function ask(name: string): Promise<Secret | undefined> {
    const read = ++reads;
    // A slow read must not bring back a secret that a later one has found gone.
    function note(secret: Secret | undefined): void {
      if (read > (answers.get(name)?.read ?? 0)) answers.set(name, { read, secret });
    }
    try {
      const secret = await vault.get(name);
      note(secret);
      return secret;
    } catch (error) {
      if (isRefusal(failedCallOf(error) ?? {})) note(undefined);
      return answers.get(name)?.secret ?? Promise.reject(error);
    }
  }

  return {
    get(name) {
      const asked = ask(name);
      if (answers.get(name)?.secret === undefined) return asked;
      return Promise.race([
        asked,
        clock.sleep(VAULT_PATIENCE).then(() => answers.get(name)?.secret ?? asked),
      ]);
    },
  };
}
