export interface Totals {
  cosmosReads: number;
  cosmosQueries: number;
  cosmosWrites: number;
  arm: number;
  dataplane: number;
  token: number;
  keyVault: number;
  keycloak: number;
}

export interface ContainerCounts {
  reads: number;
  queries: number;
  writes: number;
  /** The writes that succeeded. */
  stored: number;
}

export interface SubscriptionCounts {
  gets: number;
  lists: number;
  throttled: number;
  /** Milliseconds since the epoch. */
  firstAt: number;
  lastAt: number;
}

export interface Detail {
  /** All that Cosmos was sent but the host's own: query plans too, and one for each range that a query visits. */
  cosmosRequests: number;
  containers: Record<string, ContainerCounts>;
  subscriptions: Record<string, SubscriptionCounts>;
  /** ARM calls by the client id that made them. */
  armCallers: Record<string, number>;
  dataplane: { authenticated: number };
  keyVault: { sets: number; throttled: number };
  keycloak: { reads: number; writes: number; tokens: number };
}

/** Requests are counted as they arrive, so those that a fault answers are included. */
export interface Counters {
  totals: Totals;
  detail: Detail;
}

export function zeroCounters(): Counters {
  return {
    totals: {
      cosmosReads: 0,
      cosmosQueries: 0,
      cosmosWrites: 0,
      arm: 0,
      dataplane: 0,
      token: 0,
      keyVault: 0,
      keycloak: 0,
    },
    detail: {
      cosmosRequests: 0,
      containers: Object.create(null),
      subscriptions: Object.create(null),
      armCallers: Object.create(null),
      dataplane: { authenticated: 0 },
      keyVault: { sets: 0, throttled: 0 },
      keycloak: { reads: 0, writes: 0, tokens: 0 },
    },
  };
}
