// The app knows the kinds, since a controller can add one. It is asked only for a name that is not built in.
import { BUILT_IN_KINDS, kindNamed, type KindNames } from '../../contract/kinds.ts';
import type { List } from '../../contract/replies.ts';
import { quote } from '../../reconcile/text.ts';
import { nearest } from '../../runtime/nearest.ts';
import { ApiError, connect, type Client } from './client.ts';
import { Misuse, type Common } from '../options.ts';

/** In the order in which they are applied. */
export async function kindsAt(client: Client): Promise<readonly KindNames[]> {
  try {
    return (await client.call<List<KindNames>>('GET', 'kinds')).items;
  } catch (error) {
    // A broker's key does not open that route.
    if (error instanceof ApiError && error.status === 401 && client.signsInWith === 'key')
      return BUILT_IN_KINDS;
    throw error;
  }
}

/** With no app to ask, a slip in a kind's name is still told as one. */
export async function kindsFor(options: Common): Promise<readonly KindNames[]> {
  const client = await Promise.resolve(options)
    .then(connect)
    .catch(() => undefined);
  return client ? kindsAt(client) : BUILT_IN_KINDS;
}

export async function kindArgument(text: string, options: Common): Promise<KindNames> {
  const builtIn = kindNamed(BUILT_IN_KINDS, text);
  if (builtIn) return builtIn;
  const kinds = await kindsFor(options);
  const kind = kindNamed(kinds, text);
  if (kind) return kind;
  const names = kinds.map(({ singular }) => singular);
  const near = nearest(text, [...names, ...kinds.map(({ plural }) => plural)]);
  throw new Misuse(
    `${quote(text)} is not a kind. ${near ? `Did you mean ${near}?` : `The kinds are ${names.join(', ')}.`}`,
  );
}
