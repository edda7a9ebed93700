import { randomUUID } from 'node:crypto';
import Module from 'node:module';
import { setTimeout as sleep } from 'node:timers/promises';
import { pathToFileURL } from 'node:url';
import type { Binding, FunctionMetadata } from './messages.ts';

interface ProgrammingModel {
  getInvocationModel(context: object): {
    getArguments(): Promise<{ context: unknown; inputs: unknown[] }>;
    invokeFunction(context: unknown, inputs: unknown[], handler: unknown): Promise<unknown>;
    getResponse(context: unknown, result: unknown): Promise<{ returnValue?: unknown }>;
  };
}

export interface LoadedFunction {
  metadata: FunctionMetadata;
  /** The trigger's options, with `%SETTING%` expanded. */
  trigger(): Binding;
  /** Calls the function with its trigger's data, again and again if its retry policy says so. */
  call(data: object): Promise<unknown>;
}

export interface Worker {
  functions: LoadedFunction[];
  /** Runs the `appStart` hooks. As on Flex, `appTerminate` hooks never run. */
  start(): Promise<void>;
}

export function log(level: string, message: string, name?: string): void {
  const line = JSON.stringify({ time: new Date().toISOString(), level, function: name, message });
  if (level === 'error') console.error(line);
  else console.log(line);
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Imports the apps with our own `@azure/functions-core`, which collects what they register. */
export async function loadApps(apps: string[]): Promise<Worker> {
  const functions: LoadedFunction[] = [];
  const startHooks: ((context: object) => unknown)[] = [];
  let model: ProgrammingModel;

  const core = {
    setProgrammingModel: (given: ProgrammingModel) => void (model = given),
    registerFunction(metadata: FunctionMetadata, handler: unknown): void {
      if (functions.some((other) => other.metadata.name === metadata.name)) {
        throw new Error(`two functions are named ${metadata.name}; rename one`);
      }
      functions.push(load(model, metadata, handler));
    },
    registerHook(name: string, run: (context: object) => unknown): void {
      if (name !== 'appStart' && name !== 'appTerminate') {
        throw new Error(`the local host takes only appStart and appTerminate hooks, not ${name}`);
      }
      if (name === 'appStart') startHooks.push(run);
    },
    log(level: string, _category: string, message: string): void {
      if (level !== 'debug') log(level, message);
    },
  };

  // The real worker supplies the module in the same way: it is on no disk.
  const loader = Module as unknown as { _load: (request: string, ...rest: unknown[]) => unknown };
  const original = loader._load;
  loader._load = (request, ...rest) =>
    request === '@azure/functions-core' ? core : original(request, ...rest);
  for (const app of apps) await import(pathToFileURL(app).href);

  const context = { hookData: {}, appHookData: {}, functionAppDirectory: process.cwd() };
  return {
    functions,
    async start() {
      for (const hook of startHooks) await hook(context);
    },
  };
}

function load(model: ProgrammingModel, metadata: FunctionMetadata, handler: unknown): LoadedFunction {
  const found = Object.entries(metadata.bindings).find(([, { type }]) => type.endsWith('Trigger'));
  if (!found) throw new Error(`function ${metadata.name} has no trigger`);
  const [name, binding] = found;
  const policy = metadata.retryOptions;

  async function attempt(data: object, retryCount: number): Promise<unknown> {
    const invocation = model.getInvocationModel({
      invocationId: randomUUID(),
      metadata,
      request: {
        inputData: [{ name, data }],
        retryContext: policy && { retryCount, maxRetryCount: policy.maxRetryCount },
      },
      log: (level: string, _category: string, message: string) => log(level, message, metadata.name),
    });
    const { context, inputs } = await invocation.getArguments();
    const result = await invocation.invokeFunction(context, inputs, handler);
    return (await invocation.getResponse(context, result)).returnValue;
  }

  function expand(option: unknown): unknown {
    if (typeof option !== 'string') return option;
    return option.replace(/%([^%]+)%/g, (_, setting: string) => {
      const value = process.env[setting];
      if (value === undefined)
        throw new Error(`function ${metadata.name} needs the setting ${setting}; set it`);
      return value;
    });
  }

  return {
    metadata,
    trigger: () =>
      Object.fromEntries(Object.entries(binding).map(([key, option]) => [key, expand(option)])) as Binding,
    async call(data) {
      for (let retries = 0; ; retries++) {
        try {
          return await attempt(data, retries);
        } catch (error) {
          log('error', `the function failed: ${messageOf(error)}`, metadata.name);
          if (!policy || retries === policy.maxRetryCount) throw error;
          const backoff = (policy.minimumInterval?.seconds ?? 0) * 2 ** Math.min(retries, 30);
          const seconds =
            policy.delayInterval?.seconds ?? Math.min(backoff, policy.maximumInterval?.seconds ?? 0);
          await sleep(seconds * 1000);
        }
      }
    },
  };
}
