import type { JsonObject } from '../reconcile/json.ts';
import type { Resource } from '../reconcile/resource.ts';
import type { Verdict } from '../reconcile/status.ts';
import type { JanitorClient } from './janitor-client.ts';
import type { Run } from './pass.ts';
import type { Kind } from './resources.ts';

/** All that is particular to a kind. Both methods must be safe to repeat, and to stop at any point. */
export interface Handler<Spec, With = Context> extends Kind<Spec> {
  /** The kinds of the children that it applies. Their changes wake it. */
  readonly owns?: readonly string[];
  /** False for a document of the kind that is another controller's. */
  accepts?(document: JsonObject): boolean;
  createOrUpdate(resource: Resource<Spec>, context: With): Promise<Verdict>;
  /** Returns nothing once all is undone. It is also called for a resource that has vanished. */
  delete(remains: Remains, context: With): Promise<Verdict | undefined>;
  /** Called instead of `createOrUpdate` on a resource that is malformed. It may add to the verdict. */
  whileMalformed?(remains: Remains, verdict: Verdict, context: With): Promise<Verdict>;
}

export interface Remains {
  readonly namespace: string;
  readonly name: string;
  /** The one that the resource had when it was first handled. Empty if it never was. */
  readonly environment: string;
  /** Unvalidated, and missing if it was removed outright. */
  readonly document: JsonObject | undefined;
}

export interface Context {
  readonly client: JanitorClient;
  /** Adds to the resource's list of what was done to it. */
  readonly event: (reason: string, message: string) => void;
}

/** What idsync's own handlers get besides. The run's memo is the handler's alone. */
export interface RunContext extends Context {
  readonly run: Run<'services'>;
}
