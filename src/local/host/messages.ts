// What the host's process and its parent say to each other.

export interface Binding {
  type: string;
  direction: 'in' | 'out';
  [option: string]: unknown;
}

/** A function as the app registered it, with `%SETTING%` still unexpanded. */
export interface FunctionMetadata {
  name: string;
  bindings: Record<string, Binding>;
  retryOptions?: {
    maxRetryCount: number;
    delayInterval?: { seconds: number };
    minimumInterval?: { seconds: number };
    maximumInterval?: { seconds: number };
  };
}

export interface Keys {
  /** Opens every function. */
  host: string;
  /** By function name; each opens only that function. */
  functions?: Record<string, string>;
}

export interface Launch {
  apps: string[];
  port: number;
  keys: Keys;
  manual?: boolean;
  only?: string[];
  timersOnly?: boolean;
}

export interface Launched {
  apiUrl: string;
  functions: FunctionMetadata[];
}

export type Command =
  { do: 'launch'; launch: Launch } | { do: 'invoke'; name: string } | { do: 'memory' } | { do: 'drain' };

export type Reply = { id: number; result?: unknown; error?: string };
