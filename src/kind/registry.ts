// The kinds that `registerController` has added to this process.
import type { Pass } from '../runtime/pass.ts';
import type { Description } from './description.ts';

export interface Registered {
  readonly description: Description;
  readonly pass: Pass<'services'>;
}

// The app's bundle and a controller's import of the library are two copies of this file.
const SHARED: unique symbol = Symbol.for('idsync.kinds');

export const registered: Registered[] = ((globalThis as { [SHARED]?: Registered[] })[SHARED] ??= []);
