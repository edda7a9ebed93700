import type { Check } from '../contract/replies.ts';
import { messageOf } from '../reconcile/errors.ts';

export function passed(name: string, message: string): Check {
  return { name, ok: true, message };
}

export function failed(name: string, message: string, fix: string): Check {
  return { name, ok: false, message, fix };
}

/** `fix` is for a check that cannot be made at all. */
export async function checked(name: string, fix: string, check: () => Promise<Check>): Promise<Check> {
  try {
    return await check();
  } catch (error) {
    return failed(name, messageOf(error), fix);
  }
}
