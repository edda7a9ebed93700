import { STATUS_CODES } from 'node:http';
import type { ProblemReply } from '../../contract/replies.ts';
import { Refusal } from '../../kind/refusal.ts';
import { classify, messageOf } from '../../reconcile/errors.ts';
import { BadContinuationError } from '../../runtime/store.ts';

/** Anything but a refusal is a service behind the API that failed. */
export function asRefusal(error: unknown): Refusal {
  if (error instanceof BadContinuationError)
    return new Refusal(400, 'continuation: is no longer good; start again from the first page');
  return error instanceof Refusal ? error : new Refusal(503, messageOf(error));
}

/** An RFC 9457 problem. */
export function problemResponse(error: unknown): Response {
  const headers = new Headers({ 'content-type': 'application/problem+json' });
  const failure = classify(error);
  if (failure.type === 'delay') headers.set('retry-after', String(Math.ceil(failure.after / 1000)));
  const { status, message, errors } = asRefusal(error);
  const problem: ProblemReply = {
    type: 'about:blank',
    title: STATUS_CODES[status] ?? '',
    status,
    detail: message,
    errors: errors?.map(({ field, message }) => ({ field, message })),
  };
  return new Response(JSON.stringify(problem), { status, headers });
}
