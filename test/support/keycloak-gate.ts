import { once } from 'node:events';
import { createServer } from 'node:http';
import { buffer } from 'node:stream/consumers';

/**
 * A proxy in front of a Keycloak, so that tests which run side by side each see only their own calls.
 * `calls` holds "METHOD path". `refuse(call, body)` may give a status or a Response to answer with instead of
 * the server, and `lose(call, body)` a status to answer with after the server has acted. If `refuse` gives a
 * promise, the request waits for it, and goes on even if its sender has left. It serves the same below `/auth`.
 * With `alias`, the realm `actual` goes by the name `shown`, so that the gate looks like another server.
 */
export async function openGate(target, alias?: { shown: string; actual: string }) {
  const gate: any = { calls: [], refuse: () => undefined, lose: () => undefined };
  gate.writes = () => gate.calls.filter((call) => !call.startsWith('GET') && !call.endsWith('/token'));

  async function forward(request) {
    const call = `${request.method} ${request.url}`;
    const body = await buffer(request);
    gate.calls.push(call);
    const refusal = await gate.refuse(call, body.toString());
    if (refusal instanceof Response) return refusal;
    if (refusal) return new Response('the proxy says no', { status: refusal });
    const { authorization, 'content-type': type = 'application/json' } = request.headers;
    const path = request.url.replace(/^\/auth\//, '/');
    const response = await fetch(target + (alias ? path.replaceAll(alias.shown, alias.actual) : path), {
      method: request.method,
      headers: { accept: 'application/json', 'content-type': type, ...(authorization && { authorization }) },
      body: body.length > 0 ? body : undefined,
    });
    const loss = gate.lose(call, body.toString());
    return loss ? new Response('the reply was lost', { status: loss }) : response;
  }

  async function relay(request, reply) {
    const response = await forward(request);
    const headers = [...response.headers].filter(([name]) => ['content-type', 'location'].includes(name));
    const body = Buffer.from(await response.arrayBuffer());
    reply.writeHead(response.status, headers.flat());
    reply.end(alias ? body.toString().replaceAll(alias.actual, alias.shown) : body);
  }

  const server = createServer((request, reply) => void relay(request, reply).catch(() => reply.destroy()));
  server.keepAliveTimeout = 0;
  await once(server.listen(0, '127.0.0.1'), 'listening');
  gate.url = `http://127.0.0.1:${(server.address() as any).port}`;
  gate.close = () => server.close().closeAllConnections();
  return gate;
}
