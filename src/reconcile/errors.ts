import { isDenied, type FailedCall } from './failed-call.ts';
import type { Outcome } from './schedule.ts';
import { truncate } from './text.ts';

/** Worth trying again after a backoff. Any error that is not recognised is treated the same way. */
export class RetryableError extends Error {
  override readonly name: string = 'RetryableError';
  readonly retryable = true;
}

/** A whole service is out of reach, so other work on it would fail too. */
export class OutageError extends RetryableError {
  override readonly name: string = 'OutageError';
}

/** Worth trying again after a known delay. */
export class RetryableWithDelayError extends RetryableError {
  override readonly name: string = 'RetryableWithDelayError';
  readonly retryAfterMs: number;

  constructor(message: string, retryAfterMs: number, options?: ErrorOptions) {
    super(message, options);
    this.retryAfterMs = retryAfterMs;
  }
}

/** Pointless to try again until a document changes. */
export class BlockedError extends Error {
  override readonly name: string = 'BlockedError';
  readonly blocked = true;
}

/** A document changed between our read and our write. Not a failure: read again. */
export class ConflictError extends Error {
  override readonly name: string = 'ConflictError';
  readonly conflict = true;
}

/** Marks an error as that of a call, for `failedCallOf`. */
export function ofCall<E extends Error>(failedCall: FailedCall, error: E): E {
  return Object.assign(error, { failedCall });
}

/** The call that an error, or one of its causes, came of. */
export function failedCallOf(error: unknown): FailedCall | undefined {
  return chainOf(error).find((link): link is { failedCall: FailedCall } => 'failedCall' in link)?.failedCall;
}

const MAX_CAUSES = 10;

/** An error and its causes, the outermost first. */
function chainOf(error: unknown): object[] {
  const chain: object[] = [];
  for (let link = error; chain.length < MAX_CAUSES && typeof link === 'object' && link !== null;) {
    chain.push(link);
    link = 'cause' in link ? link.cause : undefined;
  }
  return chain;
}

/**
 * What an error asks of the schedule. Errors are recognised by their fields, so those of another copy of
 * this library count too. Along a chain of causes, the outermost one that says anything decides.
 */
export function classify(
  error: unknown,
): Extract<Outcome, { type: 'retry' | 'delay' | 'blocked' | 'conflict' }> {
  const message = messageOf(error);
  const failedCall = failedCallOf(error);
  for (const link of chainOf(error)) {
    if ('conflict' in link && link.conflict === true) return { type: 'conflict' };
    if ('blocked' in link && link.blocked === true) return { type: 'blocked', message };
    if (
      'retryAfterMs' in link &&
      typeof link.retryAfterMs === 'number' &&
      Number.isFinite(link.retryAfterMs)
    ) {
      return { type: 'delay', message, failedCall, after: Math.max(0, link.retryAfterMs) };
    }
    if ('retryable' in link && link.retryable === true) break;
  }
  return { type: 'retry', message, failedCall };
}

export function isConflict(error: unknown): boolean {
  return classify(error).type === 'conflict';
}

/** One error for several, which honours the longest delay that any of them names. */
export function combine(summary: string, errors: readonly unknown[]): Error {
  const message = `${summary}: ${[...new Set(errors.map(messageOf))].join('; ')}`;
  const delays = errors.map(classify).flatMap((failure) => (failure.type === 'delay' ? [failure.after] : []));
  const error =
    delays.length > 0
      ? new RetryableWithDelayError(message, Math.max(...delays))
      : new RetryableError(message);
  // A refusal is what somebody can act on.
  const calls = errors.flatMap((each) => failedCallOf(each) ?? []);
  const call = calls.find(isDenied) ?? calls[0];
  return call ? ofCall(call, error) : error;
}

/** An error's text as it may be stored and logged: bounded, and without URL queries, which can be signed. */
export function messageOf(error: unknown): string {
  const text = typeof error === 'object' && error !== null && 'message' in error ? error.message : error;
  if (typeof text !== 'string' || text === '') return 'unknown error';
  return truncate(text, 1024).replace(/(https?:\/\/[^\s?]*)\?[^\s"]*/gi, '$1');
}
