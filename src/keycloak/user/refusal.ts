// A request that was refused another document's name stays refused until its spec is edited. The status says so, and
// the key's memo too, since other writers need not keep a status.
import * as z from 'zod';
import type { JsonObject } from '../../reconcile/json.ts';
import type { Verdict } from '../../reconcile/status.ts';
import type { Run } from '../../runtime/pass.ts';
import { specHash, verdictOf } from '../../runtime/resources.ts';
import { isFor } from './plan/verdicts.ts';

const memoSchema = z.object({ refused: z.object({ spec: z.string(), message: z.string() }) });

export function standingRefusal(document: JsonObject | undefined, memo?: unknown): Verdict | undefined {
  if (document === undefined) return undefined;
  const { refused } = (memo ? memoSchema.safeParse(memo).data : undefined) ?? {};
  if (refused?.spec === specHash(document))
    return { phase: 'failed', reason: 'AlreadyDeclared', message: refused.message };
  return [verdictOf(document)].find((verdict) => isFor(verdict, 'AlreadyDeclared'));
}

/** Any other verdict, or none, ends the refusal of an earlier spec. */
export async function rememberRefusal(
  run: Run<'services'>,
  document: JsonObject | undefined,
  verdict: Verdict | undefined,
): Promise<void> {
  if (document && verdict && isFor(verdict, 'AlreadyDeclared'))
    await run.remember({ refused: { spec: specHash(document), message: verdict.message } });
  else run.keep(undefined);
}
