import type { Journal } from '../journal.ts';
import { openContainer, type Container, type Row } from './container.ts';
import { cosmosError } from './errors.ts';
import { FIRST_RANGES, split, type Range } from './ranges.ts';

export const DATABASE = 'idsync';
const CONTAINERS = {
  clusters: '/partitionKey',
  services: '/partitionKey',
  state: '/partitionKey',
  leases: '/id',
};

export interface Definition {
  id: string;
  partitionKey?: { paths: string[] };
}

/** Databases and containers, each known by its link: `dbs/D` or `dbs/D/colls/C`. */
export interface Account {
  define(link: string, definition: Definition): Definition;
  definition(link: string): Definition;
  container(link: string): Container;
  ranges(link: string): Range[];
  /** Halves every container's ranges, or only those with this id. */
  split(only?: string): void;
}

export function openAccount(journal: Journal): Account {
  const definitions = journal.table<Definition>('cosmos');
  const ranges = journal.table<Range[]>('ranges');
  const containers = new Map<string, Container>();
  const open = (link: string): void =>
    void containers.set(link, openContainer(journal.table<Row>(link.replaceAll('/', '.'))));

  const account: Account = {
    define(link, definition) {
      if (definitions.rows.has(link)) {
        throw cosmosError(409, 'Resource with specified id, name, or unique index already exists.');
      }
      definitions.set(link, definition);
      if (definition.partitionKey) open(link);
      return definition;
    },
    definition(link) {
      const definition = definitions.rows.get(link);
      if (!definition) throw cosmosError(404, `Resource Not Found: ${link}`);
      return definition;
    },
    container(link) {
      const container = containers.get(link);
      if (!container) throw cosmosError(404, `Owner resource does not exist: ${link}`, 1003);
      return container;
    },
    ranges: (link) => ranges.rows.get(link) ?? FIRST_RANGES,
    split(only) {
      for (const link of containers.keys()) ranges.set(link, split(account.ranges(link), only));
    },
  };

  for (const [link, { partitionKey }] of definitions.rows) if (partitionKey) open(link);
  definitions.set(`dbs/${DATABASE}`, { id: DATABASE });
  for (const [id, path] of Object.entries(CONTAINERS)) {
    const link = `dbs/${DATABASE}/colls/${id}`;
    if (!containers.has(link)) account.define(link, { id, partitionKey: { paths: [path] } });
  }
  return account;
}
