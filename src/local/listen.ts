import { once } from 'node:events';
import { createServer, type RequestListener, type Server as HttpServer } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import { createServer as createTcpServer, type AddressInfo, type Server, type Socket } from 'node:net';

export interface Listener {
  origin: string;
  close(): Promise<void>;
}

export interface Tls {
  cert: string;
  key: string;
  /** The port takes plain HTTP too. */
  optional?: boolean;
}

const TLS_HANDSHAKE = 0x16;

/** Serves on 127.0.0.1 only. Port 0 picks a free one. */
export async function listen(
  what: string,
  port: number,
  handle: (...args: Parameters<RequestListener>) => Promise<void>,
  tls?: Tls,
): Promise<Listener> {
  const answer: RequestListener = (request, response) => void handle(request, response);
  // Closing idle connections races with the SDKs' reuse of them.
  const options = { keepAliveTimeout: 0 };
  const plain = createServer(options, answer);
  const secure = tls && createTlsServer({ ...options, ...tls }, answer);
  const server = secure && tls.optional ? either(plain, secure) : (secure ?? plain);
  const sockets = new Set<Socket>();
  server.on('connection', (socket: Socket) =>
    sockets.add(socket.once('close', () => sockets.delete(socket))),
  );
  try {
    await once(server.listen(port, '127.0.0.1'), 'listening');
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'EADDRINUSE') throw error;
    throw new Error(
      `port ${port}, wanted for ${what}, is in use; stop what listens there, or choose another --port (0 picks free ones)`,
      { cause: error },
    );
  }
  return {
    origin: `${tls ? 'https' : 'http'}://127.0.0.1:${(server.address() as AddressInfo).port}`,
    close: () =>
      new Promise((resolve) => {
        server.close(() => resolve());
        for (const socket of sockets) socket.destroy();
      }),
  };
}

function either(plain: HttpServer, secure: HttpServer): Server {
  return createTcpServer({ noDelay: true }, (socket) => {
    socket.on('error', () => socket.destroy());
    socket.once('data', (start: Buffer) => {
      socket.pause().unshift(start);
      if (start[0] === TLS_HANDSHAKE) return void secure.emit('connection', socket);
      plain.emit('connection', socket);
      socket.resume();
    });
  });
}
