import { Hono, type Context } from 'hono';
import * as z from 'zod';
import type { Account } from './account.ts';
import type { Container, Document, Row } from './container.ts';
import { cosmosError } from './errors.ts';
import { acrossRanges, planOf } from './gateway.ts';
import { RANGE_HEADER } from './protocol.ts';
import { runQuery } from './query.ts';
import { EVERYTHING, holds, type Bounds } from './ranges.ts';
import { parseQuery, valueAt, type Path } from './sql.ts';

const MAX_DOCUMENT_BYTES = 2 * 1024 * 1024;
const RANGE_GONE = 1002;

export const resourceId = z
  .string()
  .regex(/^[^/\\?#]*[^/\\?# ]$/, 'an id cannot be empty, end in a space, or hold /, \\, ? or #')
  .refine((id) => Buffer.byteLength(id) <= 1023, 'an id is at most 1023 bytes');
const identified = z.object({ id: resourceId });
const querySpec = z.object({
  query: z.string(),
  parameters: z.array(z.object({ name: z.string(), value: z.unknown().optional() })).optional(),
});

export function operationOf(c: Context): 'read' | 'query' | 'write' | 'plan' | 'feed' {
  if (c.req.header('a-im')) return 'feed';
  if (c.req.header('x-ms-cosmos-is-query-plan-request')) return 'plan';
  if (c.req.header('x-ms-documentdb-isquery')) return 'query';
  return c.req.method === 'GET' ? 'read' : 'write';
}

/** Of the container that the request names. */
export function linkOf(c: Context): string {
  return `dbs/${c.req.param('db')}/colls/${c.req.param('coll')}`;
}

/** Checks the body, and returns it as it was sent. */
export async function readBody<Body>(c: Context, schema: z.ZodType<Body>): Promise<Body> {
  const text = await c.req.text();
  if (Buffer.byteLength(text) > MAX_DOCUMENT_BYTES) throw cosmosError(413, 'Request size is too large');
  const body: unknown = await c.req.json().catch(() => undefined);
  const { error } = schema.safeParse(body);
  if (error) throw cosmosError(400, `The request payload is invalid. ${z.prettifyError(error)}`);
  return body as Body;
}

/** The routes under `/dbs/:db/colls/:coll/docs`. */
export function documentRoutes(account: Account, onWrite: (document: Document) => void): Hono {
  const containerOf = (c: Context): Container => account.container(linkOf(c));
  const keyPath = (c: Context): Path =>
    account.definition(linkOf(c)).partitionKey?.paths[0]?.split('/').slice(1) ?? [];

  /** Undefined if the request names neither a partition nor a range. */
  function boundsOf(c: Context): Bounds | undefined {
    if (c.req.header(PARTITION_HEADER)) return EVERYTHING;
    // Some SDKs put the container's id before the range's.
    const id = c.req.header(RANGE_HEADER)?.split(',').at(-1);
    const range = account.ranges(linkOf(c)).find((each) => each.id === id);
    if (id && !range) throw cosmosError(410, 'The requested partition key range is gone.', RANGE_GONE);
    return range;
  }

  function existing(c: Context): Row {
    const row = containerOf(c).get(partitionOf(c), c.req.param('id') ?? '');
    if (!row) throw cosmosError(404, 'Entity with the specified id does not exist in the system.');
    return row;
  }

  function store(c: Context, document: Document, status: 200 | 201): Response {
    if (JSON.stringify([valueAt(document, keyPath(c)) ?? {}]) !== partitionOf(c)) {
      throw cosmosError(
        400,
        "PartitionKey extracted from document doesn't match the one specified in the header.",
        1001,
      );
    }
    onWrite(document);
    return reply(c, containerOf(c).put(partitionOf(c), document), status);
  }

  async function create(c: Context): Promise<Response> {
    const document = await readBody(c, identified);
    const previous = containerOf(c).get(partitionOf(c), document.id);
    if (!previous) return store(c, document, 201);
    if (c.req.header('x-ms-documentdb-is-upsert')?.toLowerCase() !== 'true') {
      throw cosmosError(409, 'Entity with the specified id already exists in the system.');
    }
    checkEtag(c, previous);
    return store(c, document, 200);
  }

  async function query(c: Context): Promise<Response> {
    const spec = c.req.method === 'GET' ? { query: 'SELECT * FROM c' } : await readBody(c, querySpec);
    const container = containerOf(c);
    const parsed = parseQuery(spec.query, spec.parameters ?? []);
    if (operationOf(c) === 'plan') return c.json(planOf(spec.query, parsed));
    if (c.req.header(PARTITION_HEADER)) {
      const [value] = JSON.parse(partitionOf(c)) as unknown[];
      parsed.where.push({ test: '=', path: keyPath(c), value });
    }
    const paging = { size: pageSize(c), continuation: c.req.header('x-ms-continuation') };
    const bounds = boundsOf(c);
    const { results, continuation } = bounds
      ? runQuery(container, bounds, parsed, paging)
      : acrossRanges(container, account.ranges(linkOf(c)), spec.query, parsed, paging);
    if (continuation) c.header('x-ms-continuation', continuation);
    return c.json({ Documents: results, _count: results.length });
  }

  function changeFeed(c: Context): Response {
    const container = containerOf(c);
    const bounds = boundsOf(c);
    if (!bounds) throw cosmosError(400, 'A change feed request must name a partition or a range.');
    const from = c.req.header('if-none-match') ?? '0';
    let position = from === '*' ? container.latestLsn() : Number(from.replaceAll('"', ''));
    const partition = c.req.header(PARTITION_HEADER) && partitionOf(c);
    const size = pageSize(c);
    const documents = [];
    for (const row of container.changedSince(position)) {
      position = row.lsn;
      if (partition ? row.partition === partition : holds(bounds, row.partition))
        documents.push({ ...row.document, _lsn: row.lsn });
      if (documents.length === size) break;
    }
    c.header('etag', `"${position}"`);
    return documents.length ? c.json({ Documents: documents, _count: documents.length }) : c.body(null, 304);
  }

  return new Hono()
    .get('/', (c) => (operationOf(c) === 'feed' ? changeFeed(c) : query(c)))
    .post('/', (c) => {
      if (c.req.header('x-ms-cosmos-is-batch-request')) return c.notFound();
      return operationOf(c) === 'write' ? create(c) : query(c);
    })
    .get('/:id', (c) => reply(c, existing(c), 200))
    .put('/:id', async (c) => {
      const document = await readBody(c, identified);
      checkEtag(c, existing(c));
      if (document.id !== c.req.param('id'))
        throw cosmosError(400, "A replace cannot change a document's id.");
      return store(c, document, 200);
    })
    .delete('/:id', (c) => {
      const row = existing(c);
      checkEtag(c, row);
      containerOf(c).remove(row);
      return c.body(null, 204);
    });
}

const PARTITION_HEADER = 'x-ms-documentdb-partitionkey';

function partitionOf(c: Context): string {
  try {
    const [value] = JSON.parse(c.req.header(PARTITION_HEADER) ?? '') as unknown[];
    return JSON.stringify([value ?? {}]);
  } catch {
    throw cosmosError(400, 'PartitionKey value must be supplied for this operation.');
  }
}

function checkEtag(c: Context, { document }: Row): void {
  const expected = c.req.header('if-match');
  if (expected && expected !== '*' && expected !== document._etag) {
    throw cosmosError(
      412,
      'Operation cannot be performed because one of the specified precondition is not met.',
    );
  }
}

function pageSize(c: Context): number {
  const size = Number(c.req.header('x-ms-max-item-count') ?? 100);
  return size >= 1 ? Math.floor(size) : 1000;
}

function reply(c: Context, { document }: Row, status: 200 | 201): Response {
  return c.body(JSON.stringify(document), status, {
    'content-type': 'application/json',
    etag: document._etag ?? '',
  });
}
