import type { KeycloakOptions } from '../keycloak/passes.ts';
import { defineKind } from '../kind/define.ts';
import type { Kind } from '../kind/kind.ts';
import { registered } from '../kind/registry.ts';
import { KINDS } from '../kinds.ts';
import type { Pass, Runtime } from '../runtime/pass.ts';
import type { Container } from '../runtime/store.ts';
import type { AppSettings } from '../settings.ts';
import { newProbes, type Probes } from './doctor/probes.ts';

/** All that the API needs of the app. */
interface App {
  readonly settings: AppSettings;
  readonly runtime: Runtime;
  readonly passes: readonly Pass[];
  /** False when the clusters container is another service's. */
  readonly ownsClusters: boolean;
  readonly keycloak: KeycloakOptions;
  readonly containers: Readonly<Record<Container | 'leases', ExpectedContainer>>;
  /** Whether an app setting has switched the function off. */
  isDisabled(name: string): boolean;
}

export interface ExpectedContainer {
  readonly database: string;
  readonly container: string;
  readonly partitionKey: string;
  readonly account: {
    consistency(): Promise<string>;
    /** Undefined if the container does not exist. */
    partitionKeyOf(database: string, container: string): Promise<string | undefined>;
  };
}

export type ApiKind = Kind<App>;

export interface Backend extends App {
  readonly kinds: readonly ApiKind[];
  readonly probes: Probes;
}

/** Call it once the app has loaded, so that every controller has registered its kind. */
export function backendOf(app: App): Backend {
  return {
    ...app,
    kinds: [...KINDS, ...registered.map(({ description }) => defineKind(description))],
    passes: [...app.passes, ...registered.map(({ pass }) => pass)],
    probes: newProbes(app.runtime.clock),
  };
}
