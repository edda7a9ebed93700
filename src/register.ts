// A controller for a kind of the user's own. These types are public, so they show less than the runtime's.
import { KINDS } from './api/kinds.ts';
import { controller } from './runtime/controller.ts';
import type * as runtime from './runtime/handler.ts';
import { strict } from './runtime/strict.ts';
import { registerPass, wire, type App } from './wiring.ts';

/** Reads and writes the resources of one environment in one namespace. All others are invisible to it. */
export type ScopedClient = Pick<runtime.Context['client'], 'get' | 'list' | 'apply' | 'delete'>;

/** A ScopedClient for one owner. After a run that succeeds, the children that it did not apply are deleted. */
export type JanitorClient = ScopedClient & Pick<runtime.Context['client'], 'changed' | 'allReady'>;

export interface Context extends Pick<runtime.Context, 'event'> {
  readonly client: JanitorClient;
}

/** All that is particular to a kind. Both methods must be safe to repeat, and to stop at any point. */
export type Handler<Spec> = Omit<runtime.Handler<Spec, Context>, 'accepts' | 'whileMalformed'>;

let app: App | undefined;

/**
 * Gives the kind a Cosmos trigger and a timer in this function app. Call it while the app loads. It reads
 * the app's settings, and throws if one is bad.
 */
export function registerController<Spec>(handler: Handler<Spec>): void {
  const { kind, spec, owns } = handler;
  // The kind becomes part of function names and document ids.
  if (!/^[A-Z][A-Za-z0-9]{0,62}$/.test(kind)) {
    throw new Error(`kind "${kind}" must be 1 to 63 letters and digits, the first a capital, such as Team`);
  }
  app ??= wire(process.env);
  const taken = [...KINDS.map((each) => each.kind), ...app.passes.map((pass) => pass.name)];
  if (taken.some((name) => name.toLowerCase() === kind.toLowerCase())) {
    throw new Error(`the name ${kind} is idsync's own; choose another for the kind`);
  }
  const pass = controller<Spec>(
    {
      kind,
      owns,
      spec: strict(spec),
      createOrUpdate: (resource, { client, event }) => handler.createOrUpdate(resource, { client, event }),
      delete: (remains, { client, event }) => handler.delete(remains, { client, event }),
    },
    app.runtime,
  );
  registerPass(app, pass);
}
