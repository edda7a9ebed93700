import { createHmac } from 'node:crypto';

/** Marks the host's own requests, which are neither counted nor given faults. */
export const HOST_HEADER = 'x-idsync-host';

export const RANGE_HEADER = 'x-ms-documentdb-partitionkeyrangeid';

/** What precedes an Entra token in `Authorization`. */
export const ENTRA_PREFIX = 'type=aad&ver=1.0&sig=';

/** The `Authorization` value, before URL encoding, of a request signed with an account key. */
export function authorization(key: string, method: string, path: string, date: string): string {
  const segments = path.split('/').filter(Boolean);
  const isFeed = segments.length % 2 === 1;
  const type = segments.at(isFeed ? -1 : -2) ?? '';
  const link = (isFeed ? segments.slice(0, -1) : segments).join('/');
  const signature = createHmac('sha256', Buffer.from(key, 'base64'))
    .update(`${method.toLowerCase()}\n${type}\n${link}\n${date.toLowerCase()}\n\n`)
    .digest('base64');
  return `type=master&ver=1.0&sig=${signature}`;
}
