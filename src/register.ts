// Adds a kind of the user's own to the app.
import { RESERVED_WORDS, kindNamed, type KindNames } from './contract/kinds.ts';
import { registered } from './kind/registry.ts';
import { KINDS } from './kinds.ts';
import { controller } from './runtime/controller.ts';
import { adapt, type Handler } from './runtime/custom-handler.ts';
import { registerPass, wire, type App } from './wiring.ts';

let app: App | undefined;

/**
 * Gives the kind a Cosmos trigger and a timer in this function app, and a place in its API. Call it while the app
 * loads. It reads the app's settings, and throws if one is bad.
 */
export function registerController<Spec>(handler: Handler<Spec>): void {
  const adapted = adapt(handler);
  const { kind, spec } = adapted;
  app ??= wire(process.env);
  const isSame = (name: string): boolean => name.toLowerCase() === kind.toLowerCase();
  if ([...KINDS.map((each) => each.kind), ...app.passes.map((pass) => pass.name)].some(isSame))
    throw new Error(`the name ${kind} is idsync's own; choose another for the kind`);
  if (registered.some(({ pass }) => isSame(pass.name)))
    throw new Error(`the kind ${kind} already has a controller`);

  const description = { kind, spec, ...namesFor(handler), pass: kind, hasChildren: true };
  const pass = controller(adapted, app.runtime);
  registerPass(app, pass);
  registered.push({ description, pass });
}

/** A name that was chosen must be free. One that follows from the kind, as `user` does from User, gives way. */
function namesFor({
  kind,
  singular,
  plural,
}: Pick<Handler<unknown>, 'kind' | 'singular' | 'plural'>): Pick<KindNames, 'singular' | 'plural'> {
  const others = [...KINDS, ...registered.map(({ description }) => description)];
  const isTaken = (name: string): boolean =>
    RESERVED_WORDS.includes(name) || kindNamed(others, name) !== undefined;
  for (const name of [singular, plural].filter((each) => each !== undefined)) {
    if (!/^[a-z][a-z0-9]{0,64}$/.test(name))
      throw new Error(`the name "${name}" of kind ${kind} must be lowercase letters and digits`);
    if (isTaken(name)) throw new Error(`the name "${name}" of kind ${kind} is taken; choose another`);
  }
  const one = singular ?? kind.toLowerCase();
  const many = plural ?? `${one.replace(/(?<![aeiou])y$/, 'ie').replace(/(s|x|z|ch|sh)$/, '$1e')}s`;
  const free = (name: string): string => (isTaken(name) ? free(`custom-${name}`) : name);
  return { singular: free(one), plural: free(many) };
}
