import { fork } from 'node:child_process';
import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { createInterface } from 'node:readline';
import pTimeout from 'p-timeout';
import type { Command, Keys, Launched, Reply } from './messages.ts';

export interface HostOptions {
  /** The folder that holds `host.js` and `app.js`. */
  distDir: string;
  /** Entry files to load instead of `app.js`. */
  apps?: string[];
  settings: Record<string, string>;
  port: number;
  keys: Keys;
  /** Timers and feeds fire only through `invoke`. */
  manual?: boolean;
  /** Runs only these functions. */
  only?: string[];
  /** Switches every Cosmos trigger off. */
  timersOnly?: boolean;
  onLog?: (line: string, stream: 'stdout' | 'stderr') => void;
}

export interface Host extends Launched {
  pid: number;
  /** One timer tick, or one poll of each range of a feed. Gives the number of documents delivered; fails if the function does. */
  invoke(name: string): Promise<number>;
  /** Peak resident memory, in bytes. */
  memory(): Promise<number>;
  /** Says how the process ended, once it has. */
  exited: Promise<string>;
  /** Gives running functions a moment to finish, and then sends SIGTERM, as Flex does. */
  close(): Promise<void>;
  /** SIGKILL. */
  kill(): Promise<void>;
}

const GRACE_MS = 2000;
const REACHES_AZURE = /^(COSMOS|CLUSTERS_|IDENTITY_|MSI_|IMDS_|AZURE_|APPLICATIONINSIGHTS_|OTEL_)/i;

/** Runs the app in a process of its own, as the Functions host would. */
export async function startHost(options: HostOptions): Promise<Host> {
  const { distDir, port, keys, manual, only, timersOnly, onLog } = options;
  const main = resolve(distDir, 'host.js');
  const apps = options.apps?.map((app) => resolve(app)) ?? [resolve(distDir, 'app.js')];
  const missing = [main, ...apps].find((file) => !existsSync(file));
  if (missing) throw new Error(`${missing} does not exist; run npm run build`);

  // Whoever fires the triggers by hand expects their work to be over when they return.
  const settings = { ...(manual && { FEED_BUDGET: '1h' }), ...options.settings };
  const child = fork(main, { env: environment(settings), execArgv: [], silent: true });
  for (const stream of ['stdout', 'stderr'] as const) {
    const input = child[stream];
    if (input) createInterface({ input }).on('line', (line) => onLog?.(line, stream));
  }

  const waiting = new Map<number, (reply: Reply) => void>();
  let lastId = 0;
  child.on('message', (reply: Reply) => waiting.get(reply.id)?.(reply));
  const exited = new Promise<string>((settle) => {
    child.once('error', (error) => settle(`the host could not start: ${error.message}`));
    child.once('close', (code, signal) => settle(`the host ended with ${signal ?? `exit code ${code}`}`));
  });

  async function ask<Result>(command: Command): Promise<Result> {
    const id = ++lastId;
    const replied = new Promise<Reply>((settle) => waiting.set(id, settle));
    // A send fails only when the process is gone, which `exited` reports.
    child.send({ id, ...command }, () => {});
    const reply = await Promise.race([replied, exited.then((error): Reply => ({ id, error }))]);
    waiting.delete(id);
    if (reply.error !== undefined) throw new Error(reply.error);
    return reply.result as Result;
  }

  async function kill(): Promise<void> {
    child.kill('SIGKILL');
    await exited;
  }

  async function close(): Promise<void> {
    const grace = { milliseconds: GRACE_MS, message: false } as const;
    await pTimeout(
      ask({ do: 'drain' }).catch(() => {}),
      grace,
    );
    child.kill('SIGTERM');
    await pTimeout(exited, grace);
    await kill();
  }

  try {
    return {
      ...(await ask<Launched>({ do: 'launch', launch: { apps, port, keys, manual, only, timersOnly } })),
      pid: child.pid ?? 0,
      invoke: (name) => ask({ do: 'invoke', name }),
      memory: () => ask({ do: 'memory' }),
      exited,
      close,
      kill,
    };
  } catch (error) {
    await kill();
    throw error;
  }
}

function environment(settings: Record<string, string>): NodeJS.ProcessEnv {
  const inherited = Object.entries(process.env).filter(([name]) => !REACHES_AZURE.test(name));
  // The SDKs would send even loopback calls through a configured proxy.
  const direct = [process.env.NO_PROXY ?? process.env.no_proxy, '127.0.0.1'].filter(Boolean).join(',');
  return { ...Object.fromEntries(inherited), NO_PROXY: direct, no_proxy: direct, ...settings };
}
