export const SERVICES = ['Cosmos', 'Key Vault', 'ARM', 'the data plane', 'Keycloak'] as const;

/** A call to an outside service that failed. It goes with the message, so that nothing has to read that. */
export interface FailedCall {
  readonly service: (typeof SERVICES)[number];
  /** Undefined if the service itself gave no answer. */
  readonly status?: number;
}

/** The app's identity may not make the call. */
export function isDenied({ status }: FailedCall): boolean {
  return status === 401 || status === 403;
}

/** The service is up, and has said no to this request. */
export function isRefusal({ status = 0 }: Pick<FailedCall, 'status'>): boolean {
  return status >= 400 && status < 500 && status !== 408 && status !== 429;
}
