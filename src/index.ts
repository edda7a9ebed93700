// What the package exports. Importing it registers nothing, and reads no setting.

export { setCondition, type Condition } from './reconcile/conditions.ts';
export { BlockedError, classify, RetryableError, RetryableWithDelayError } from './reconcile/errors.ts';
export { diffOwned } from './reconcile/owned.ts';
export type { Resource } from './reconcile/resource.ts';
export { backoff } from './reconcile/schedule.ts';
export type { Verdict as Result } from './reconcile/status.ts';
export { jitter, parseDuration } from './reconcile/time.ts';

export { z } from 'zod';
export { registerController } from './register.ts';
export type { Context, Handler, JanitorClient, ScopedClient } from './runtime/custom-handler.ts';
export { readSettings, setting } from './runtime/settings.ts';
