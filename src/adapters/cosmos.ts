import type { TokenCredential } from '@azure/core-auth';
import { CosmosClient, type Container as SdkContainer, type CosmosClientOptions } from '@azure/cosmos';
import { TimeoutError } from 'p-timeout';
import { ConflictError, ofCall } from '../reconcile/errors.ts';
import { BadContinuationError, type Container, type Document, type Store } from '../runtime/store.ts';
import { outside } from './calls.ts';
import { count, queryPage, RangeGone } from './cosmos-query.ts';
import { TokenError } from './entra.ts';
import { failure } from './failures.ts';

/** Strongest first. */
export const CONSISTENCY_LEVELS = [
  'Strong',
  'BoundedStaleness',
  'Session',
  'ConsistentPrefix',
  'Eventual',
] as const;
export type Consistency = (typeof CONSISTENCY_LEVELS)[number];

export type CosmosAddress = { readonly connectionString: string } | { readonly endpoint: string };

export interface CosmosAccount {
  /** With `atLeast`, every operation refuses while the account is weaker than that. */
  store<C extends Container>(database: string, container: string, atLeast?: Consistency): Store<C>;
  consistency(): Promise<Consistency>;
  /** Undefined if the container does not exist. */
  partitionKeyOf(database: string, container: string): Promise<string | undefined>;
  /** Needs the account's key: an Entra identity may not create containers. */
  createContainer(database: string, container: string, partitionKey: string): Promise<void>;
}

export function cosmosAccount(
  address: CosmosAddress,
  credential: TokenCredential,
  timeout: number,
): CosmosAccount {
  const options: CosmosClientOptions = {
    ...('endpoint' in address ? { ...address, aadCredentials: credential } : address),
    connectionPolicy: {
      requestTimeout: timeout,
      // All calls go to the write region, where reads are fresh.
      enableEndpointDiscovery: false,
      retryOptions: { maxRetryAttemptCount: 3, maxWaitTimeInSeconds: 5 },
    },
  };
  let opened: Promise<{ client: CosmosClient; level: Consistency }> | undefined;

  /** Asks for the account's own level by name: only then does the SDK send session tokens. */
  function open(): Promise<{ client: CosmosClient; level: Consistency }> {
    opened ??= new CosmosClient(options).getDatabaseAccount().then(
      ({ resource }) => {
        const level: Consistency = resource?.consistencyPolicy ?? 'Session';
        return { client: new CosmosClient({ ...options, consistencyLevel: level }), level };
      },
      (error: unknown) => {
        opened = undefined;
        throw translate('reading the account', error);
      },
    );
    return opened;
  }

  async function container(database: string, name: string, atLeast?: Consistency): Promise<SdkContainer> {
    const { client, level } = await open();
    if (atLeast && CONSISTENCY_LEVELS.indexOf(level) > CONSISTENCY_LEVELS.indexOf(atLeast)) {
      opened = undefined;
      throw new Error(
        `the Cosmos account has ${level} consistency, and a stale read could delete a user; make it ${atLeast}, or set COSMOS_CONSISTENCY=${level} for a single-node emulator`,
      );
    }
    return client.database(database).container(name);
  }

  /** A client keeps the ranges that it first saw. Calls that fail together replace it only once. */
  async function discard(client: CosmosClient): Promise<void> {
    if ((await opened?.catch(() => undefined))?.client === client) opened = undefined;
  }

  return {
    store: (database, name, atLeast) =>
      storeOn(name, {
        open: () => container(database, name, atLeast),
        discard,
        isStrong: async () => (await open()).level === 'Strong',
        timeout,
      }),
    consistency: async () => (await open()).level,
    async partitionKeyOf(database, name) {
      try {
        return (await (await container(database, name)).read()).resource?.partitionKey?.paths[0];
      } catch (error) {
        if (statusOf(error) === 404) return undefined;
        throw translate(`reading container ${name}`, error);
      }
    },
    async createContainer(databaseId, id, path) {
      const { client } = await open();
      try {
        const { database } = await client.databases.createIfNotExists({ id: databaseId });
        await database.containers.createIfNotExists({ id, partitionKey: { paths: [path] } });
      } catch (error) {
        throw translate(`creating container ${id}`, error);
      }
    },
  };
}

/** "." and ".." would address the container, not a document in it. */
const POSSIBLE_ID = /^(?!\.\.?$)[^/\\?#\p{Cs}]{1,255}$/u;

/** A query can take several requests, so it has the time of this many. */
const CALLS_PER_QUERY = 4;

interface Connection {
  open(this: void): Promise<SdkContainer>;
  /** The next `open` makes a new client. */
  discard(this: void, client: CosmosClient): Promise<void>;
  isStrong(this: void): Promise<boolean>;
  readonly timeout: number;
}

function storeOn<C extends Container>(
  name: string,
  { open, discard, isStrong, timeout }: Connection,
): Store<C> {
  async function call<T>(operation: string, work: (container: SdkContainer) => Promise<T>): Promise<T> {
    const container = await open();
    try {
      return await outside('cosmos', operation, () => work(container));
    } catch (error) {
      const status = statusOf(error);
      const lostRace =
        status === 409 || status === 412 || status === 449 || (operation === 'replace' && isAbsence(error));
      throw lostRace
        ? new ConflictError(`a document in ${name} changed`)
        : translate(`${operation} in ${name}`, error);
    }
  }

  /** After a split it is asked again, of a new client. */
  function ask<T>(
    operation: string,
    query: (container: SdkContainer, deadline: number) => Promise<T>,
  ): Promise<T> {
    const deadline = Date.now() + CALLS_PER_QUERY * timeout;
    async function attempt(container: SdkContainer): Promise<T> {
      try {
        return await query(container, deadline);
      } catch (error) {
        // Cosmos has not refused it, so the fault may be the client's.
        if (statusOf(error) === undefined) await discard(container.database.client);
        if (error instanceof RangeGone) return attempt(await open());
        throw error;
      }
    }
    return call(operation, attempt);
  }

  const ifMatch = ({ _etag }: Document): object => ({
    accessCondition: { type: 'IfMatch', condition: _etag },
  });

  return {
    async read(partition, id) {
      // Documents name each other, and the SDK throws on a name that no document can have.
      if (!POSSIBLE_ID.test(id)) return undefined;
      return call('read', async (container) => {
        const {
          resource,
          statusCode: code,
          substatus,
        } = await container.item(id, partition).read<Document>();
        // The SDK swallows every 404.
        if (code === 404 && !isAbsence({ code, substatus }))
          throw Object.assign(new Error(), { code, substatus });
        return resource;
      });
    },

    readMany: (partition, ids) =>
      ask('read', async (container, deadline) => {
        const filter = { partition, where: [['id', 'in', ids]], limit: ids.length } as const;
        const { documents, continuation } = await queryPage(container, filter, deadline);
        if (continuation && documents.length < ids.length) throw new TimeoutError();
        return ids.map((id) => documents.find((document) => document.id === id));
      }),

    isStrong,

    create: (draft) => call('create', async (container) => stored(await container.items.create(draft))),

    replace: (document) =>
      call('replace', async (container) => {
        const item = container.item(document.id, document.partitionKey);
        return stored(await item.replace(document, ifMatch(document)));
      }),

    remove: (document) =>
      call('remove', async (container) => {
        try {
          await container.item(document.id, document.partitionKey).delete(ifMatch(document));
        } catch (error) {
          if (!isAbsence(error)) throw error;
        }
      }),

    query: (query) =>
      ask('query', (container, deadline) =>
        queryPage(container, query, deadline).catch((error: unknown) => {
          throw query.continuation && statusOf(error) === 400 ? new BadContinuationError() : error;
        }),
      ),

    count: (filter) => ask('count', (container, deadline) => count(container, filter, deadline)),
  };
}

function stored({ resource }: { resource?: unknown }): Document {
  return resource as Document;
}

function statusOf(error: unknown): number | undefined {
  const { code } = error as { code?: unknown };
  return typeof code === 'number' ? code : undefined;
}

/** A 404 with a substatus is about something else: a missing container, or a replica that is behind. */
function isAbsence(error: unknown): boolean {
  return statusOf(error) === 404 && !Number((error as { substatus?: unknown }).substatus);
}

function translate(what: string, error: unknown): Error {
  if (error instanceof BadContinuationError) return error;
  if (error instanceof TokenError)
    return ofCall({ service: 'Cosmos' }, new TokenError(`Cosmos, ${what}: ${error.message}`));
  const { code, name, retryAfterInMs } = error as { code?: unknown; name?: string; retryAfterInMs?: number };
  const status = statusOf(error);
  return failure('Cosmos', `Cosmos, ${what}`, {
    status,
    code: status === undefined ? (typeof code === 'string' ? code : name) : undefined,
    retryAfter: retryAfterInMs ? String(retryAfterInMs / 1000) : undefined,
  });
}
