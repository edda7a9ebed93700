// The admin client hides the status of a reply that it takes for a success. Node's `fetch` publishes it on these channels.
import { AsyncLocalStorage } from 'node:async_hooks';
import { subscribe } from 'node:diagnostics_channel';

export interface Heard {
  status?: number;
}

const current = new AsyncLocalStorage<Heard>();
const listeners = new WeakMap<object, Heard | undefined>();

subscribe('undici:request:create', (message) => {
  listeners.set((message as { request: object }).request, current.getStore());
});
subscribe('undici:request:headers', (message) => {
  const { request, response } = message as { request: object; response: { statusCode: number } };
  const heard = listeners.get(request);
  if (heard) heard.status = response.statusCode;
});

/** Notes in `heard` the status of the reply that the request gets. */
export function hearingStatus<T>(heard: Heard, request: () => Promise<T>): Promise<T> {
  return current.run(heard, request);
}
