import { z } from 'zod';
import { controller } from '../../src/runtime/controller.ts';
import { drain, memoryApp } from '../support/memory-app.ts';

export const COMPLETE = { phase: 'complete', reason: 'Made', message: 'made' } as const;

export function resource(kind, name, spec = {}, metadata = {}): any {
  return {
    id: `${kind}:${name}`,
    partitionKey: 'default',
    apiVersion: 'idsync/v1',
    kind,
    metadata: { name, labels: { environment: 'dev' }, ...metadata },
    spec,
  };
}

/** A controller for the kind Widget, which makes one thing outside and a child for each of its `parts`. */
export function widgets() {
  const app = memoryApp();
  const made = new Set<string>();
  const handler: any = {
    kind: 'Widget',
    owns: ['Part'],
    spec: z.strictObject({ parts: z.array(z.string()).default([]) }),
    async createOrUpdate({ name, environment, spec }, { client, event }) {
      if (!made.has(`${environment}/${name}`)) event('Made', name);
      made.add(`${environment}/${name}`);
      for (const part of spec.parts) await client.apply({ kind: 'Part', name: part, spec: {} });
      return COMPLETE;
    },
    delete: async ({ name, environment }) => void made.delete(`${environment}/${name}`),
  };
  const host = app.host(controller(handler, app.runtime));
  const get = () => app.services.get('default', 'Widget:w');

  async function put(document) {
    app.services.put(document);
    await drain(host);
    return get();
  }

  return {
    ...app,
    ...host,
    made,
    handler,
    get,
    put,
    ids: () => app.services.all().map(({ id }) => id),
    create: (spec?, metadata?) => put(resource('Widget', 'w', spec, metadata)),
    edit: (spec, metadata = {}) => put({ ...get(), spec, metadata: { ...get().metadata, ...metadata } }),
    async tickAfter(ms) {
      await app.clock.advance(ms);
      await host.tick();
    },
  };
}
