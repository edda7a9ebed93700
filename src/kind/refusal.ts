import type { Problem, Validated } from '../runtime/validation.ts';

/** A request that the API will not carry out, and why. */
export class Refusal extends Error {
  override readonly name: string = 'Refusal';
  readonly status: number;
  readonly errors: readonly Problem[] | undefined;

  constructor(status: number, detail: string, errors?: readonly Problem[]) {
    super(detail);
    this.status = status;
    this.errors = errors;
  }
}

export function accepted<T>(result: Validated<T>, status = 422): T {
  if (result.ok) return result.value;
  throw new Refusal(status, result.message, result.problems);
}
