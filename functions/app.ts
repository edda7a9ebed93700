import { setFlagsFromString } from 'node:v8';
import { registerPass, wire } from '../src/wiring.ts';

// Instances are sized and billed by memory, and V8 would let the heap reach four times what is live.
setFlagsFromString('--heap-growing-percent=50');

export const app = wire(process.env);

/** Gives the pass its two functions, `<name>Feed` and `<name>Timer`. */
export function register(name: string): void {
  const pass = app.passes.find((each) => each.name === name);
  if (pass === undefined) throw new Error(`there is no pass named ${name}`);
  registerPass(app, pass);
}
