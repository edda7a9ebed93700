import { once } from 'node:events';
import { createServer, request } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';

/** What befalls one call: it is never answered, or it is delayed and then perhaps answered with `status`. */
export type Fault = 'hang' | { after?: number; status?: number };

/** A proxy in front of a Keycloak. `calls` holds each as "METHOD path", and `fault` may give one a fault. */
export async function openProxy(target) {
  const proxy = {
    url: '',
    calls: [] as string[],
    fault: (_call: string): Fault | undefined => undefined,
    close: () => server.close().closeAllConnections(),
  };

  async function relay(incoming, reply) {
    const { method, url, headers } = incoming;
    const call = `${method} ${url}`;
    proxy.calls.push(call);
    const fault = proxy.fault(call) ?? {};
    if (fault === 'hang') return;
    if (fault.after) await sleep(fault.after);
    if (fault.status) {
      reply.writeHead(fault.status, { 'content-type': 'application/json' }).end('{"error":"unknown_error"}');
      return;
    }
    const outgoing = request(target + url, { method, headers, agent: false }, (answer) =>
      answer.pipe(reply.writeHead(answer.statusCode, answer.headers)),
    );
    incoming.pipe(outgoing.on('error', () => reply.destroy()));
  }

  const server = createServer((incoming, reply) => void relay(incoming, reply));
  server.keepAliveTimeout = 0;
  await once(server.listen(0, '127.0.0.1'), 'listening');
  proxy.url = `http://127.0.0.1:${(server.address() as any).port}`;
  return proxy;
}
