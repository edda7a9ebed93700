import { KEYCLOAK } from '../keycloak/kinds.ts';
import { preview } from '../keycloak/realm/preview.ts';
import { ConnectionError, RefusedError } from '../keycloak/ports.ts';
import { parseResource } from '../runtime/resources.ts';
import type { Address } from './address.ts';
import type { Backend } from './backend.ts';
import { find } from './find.ts';
import { accepted, Refusal } from './problem.ts';
import { put } from './put.ts';
import type { PlanReply } from './replies.ts';

/** For the stored Keycloak or, given a document, for the one that applying it would store. */
export async function plan(backend: Backend, address: Address, proposed: unknown): Promise<PlanReply> {
  const document =
    proposed === undefined
      ? await find(backend.runtime.stores, address)
      : (await put(backend, address, proposed, { dryRun: true })).document;
  try {
    return await preview(backend.keycloak, accepted(parseResource(KEYCLOAK, document), 409), document);
  } catch (error) {
    // Trying again would not help, so it must not read as an outage.
    if (error instanceof ConnectionError || error instanceof RefusedError)
      throw new Refusal(409, error.message);
    throw error;
  }
}
