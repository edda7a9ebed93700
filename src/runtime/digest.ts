import { hash } from 'node:crypto';
import { canonical } from '../reconcile/json.ts';

/** 96 bits of SHA-256 over the values' content. Stored ids and secret names depend on it: never change it. */
export function digest(...values: readonly unknown[]): string {
  return hash('sha256', canonical(values)).slice(0, 24);
}
