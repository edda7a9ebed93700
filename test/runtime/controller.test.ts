import { describe, expect, test } from 'vitest';
import { setCondition } from '../../src/reconcile/conditions.ts';
import { BlockedError, RetryableError, RetryableWithDelayError } from '../../src/reconcile/errors.ts';
import { FINALIZER } from '../../src/reconcile/resource.ts';
import { isReady } from '../../src/runtime/resources.ts';
import { HOUR, MINUTE } from '../support/memory-app.ts';
import { COMPLETE, resource, widgets } from './widgets.ts';

const DELETING = { deletionTimestamp: '2030-01-01T00:00:00Z' };
const PROD = { labels: { environment: 'prod' } };
const conditions = ({ status }) =>
  status.conditions.map((each) => `${each.type} ${each.status} ${each.reason}`);

describe('a resource', () => {
  test('becomes Ready, keeps unknown fields, and is not written again', async () => {
    const app = widgets();
    const widget = await app.put({
      ...resource('Widget', 'w', {}, { note: 1 }),
      extra: 2,
      status: { theirs: 3 },
    });
    expect(widget).toMatchObject({ metadata: { note: 1 }, extra: 2, status: { theirs: 3 } });
    expect(widget.spec).toEqual({});
    expect(conditions(widget)).toEqual(['Ready True Made', 'Processing False Done']);
    await app.tickAfter(HOUR);
    expect(app.get()).toBe(widget);
  });

  test('is not ready once its spec changes, even if its generation does not', async () => {
    const widget = await widgets().create();
    expect([isReady(widget), isReady({ ...widget, spec: { parts: ['a'] } })]).toEqual([true, false]);
  });

  test.each([
    ['no environment', {}, { labels: {} }, 'metadata.labels.environment: is required'],
    ['an empty environment', {}, { labels: { environment: '' } }, 'metadata.labels.environment: is required'],
    ['an unknown field', { prats: [] }, {}, 'spec.prats: unknown field'],
    ['a field of the wrong type', { parts: [5] }, {}, 'spec.parts[0]: must be text'],
    ['a name that is not its id', {}, { name: 'other' }, 'id: must be Widget:other'],
  ])('with %s is Blocked, has no effect, and recovers', async (_, spec, metadata, message) => {
    const app = widgets();
    const widget = await app.create(spec, metadata);
    expect(conditions(widget)).toEqual(['Ready False Blocked', 'Processing False Blocked']);
    expect(widget.status.message).toContain(message);
    expect([app.made.size, widget.metadata.finalizers]).toEqual([0, undefined]);

    const { status } = await app.edit({}, resource('Widget', 'w').metadata);
    expect([status, ...status.conditions].map((each) => each.message)).toEqual(['made', 'made', 'made']);
  });

  test('whose handler fails is Processing, with the error, until it succeeds', async () => {
    const app = widgets();
    app.handler.createOrUpdate = () => Promise.reject(new Error('down'));
    await app.create();
    await app.tickAfter(MINUTE);
    expect(conditions(app.get())).toEqual(['Ready False Retrying', 'Processing True Working']);
    app.handler.createOrUpdate = async () => COMPLETE;
    await app.tickAfter(MINUTE);
    expect(app.get().status).toMatchObject({
      phase: 'complete',
      events: [{ type: 'Warning', message: 'down' }],
    });
  });

  test("that is another controller's is left wholly alone", async () => {
    const app = widgets();
    app.handler.accepts = () => false;
    await app.create();
    expect(app.writes()).toEqual([]);
  });
});

describe('a handler', () => {
  const QUOTA = { type: 'Quota', status: 'True', reason: 'Within', message: '3 of 5' } as const;

  test.each([
    ['in its result', () => ({ conditions: [QUOTA] })],
    [
      'with setCondition',
      (status) => ({ fields: { conditions: setCondition(status?.conditions ?? [], QUOTA, 0) } }),
    ],
  ])('sets a condition of its own %s, which stays as it is', async (_, own) => {
    const app = widgets();
    app.handler.createOrUpdate = async ({ status }) => ({ ...COMPLETE, ...own(status) });
    const widget = await app.create();
    expect(conditions(widget).sort()).toEqual([
      'Processing False Done',
      'Quota True Within',
      'Ready True Made',
    ]);
    await app.tickAfter(HOUR);
    expect(app.get()).toBe(widget);

    app.handler.createOrUpdate = () => Promise.reject(new Error('down'));
    expect(conditions(await app.edit({ parts: ['a'] }))).toContain('Quota True Within');
  });

  test.each([new RetryableError('x'), new RetryableWithDelayError('x', 1000)])(
    'that throws a $name, which is a RetryableError, leaves Ready False',
    async (error) => {
      const app = widgets();
      app.handler.createOrUpdate = () => Promise.reject(error);
      expect(error).toBeInstanceOf(RetryableError);
      expect(conditions(await app.create())[0]).toBe('Ready False Retrying');
    },
  );
});

describe.each([
  ['got', (client) => client.get({ kind: 'Quota', name: 'q' })],
  ['listed', async (client) => (await client.list('Quota'))[0]],
])('a resource that is blocked on a document that it %s', (_, read) => {
  async function blockedApp(...documents) {
    const app = widgets();
    const runs = { count: 0 };
    app.handler.createOrUpdate = async (_, { client }) => {
      runs.count++;
      if ((await read(client))?.spec.size > 0) return COMPLETE;
      throw new BlockedError('no quota');
    };
    for (const document of documents) await app.put(document);
    expect((await app.create()).status.phase).toBe('blocked');
    return { ...app, runs };
  }

  test.each([
    ['is made', []],
    ['changes', [resource('Quota', 'q', { size: 0 })]],
  ])('runs as soon as that %s', async (_, before) => {
    const app = await blockedApp(...before);
    expect((await app.put(resource('Quota', 'q', { size: 1 }))).status.phase).toBe('complete');
  });

  test('runs within a minute with no feed', async () => {
    const app = await blockedApp();
    app.services.put(resource('Quota', 'q', { size: 1 }));
    await app.tickAfter(MINUTE);
    expect(app.get().status.phase).toBe('complete');
  });

  test('does not run for one that it did not read', async () => {
    const app = await blockedApp();
    const before = app.runs.count;
    await app.put(resource('Other', 'q'));
    await app.put({ ...resource('Quota', 'q', { size: 1 }), partitionKey: 'other' });
    expect(app.runs.count).toBe(before);
  });
});

describe('the finalizer', () => {
  test('is stored before the first side effect', async () => {
    const app = widgets();
    app.intercept('services replace', () => Promise.reject(new Error('503')));
    await app.create();
    expect(app.made.size).toBe(0);
  });

  test('goes once delete succeeds, and with it the document and its record', async () => {
    const app = widgets();
    expect((await app.create()).metadata.finalizers).toEqual([FINALIZER]);
    await app.edit({}, DELETING);
    expect([app.ids(), app.made.size, app.state.all()]).toEqual([[], 0, []]);
  });

  test('stays while delete fails', async () => {
    const app = widgets();
    const working = app.handler.delete;
    await app.create();
    app.handler.delete = () => Promise.reject(new Error('down'));
    const widget = await app.edit({}, DELETING);
    expect(widget).toMatchObject({ metadata: { finalizers: [FINALIZER] }, status: { message: 'down' } });
    app.handler.delete = working;
    await app.tickAfter(MINUTE);
    expect(app.ids()).toEqual([]);
  });

  test("leaves another's finalizer, and so the document", async () => {
    const app = widgets();
    await app.create({}, { finalizers: ['theirs'] });
    expect((await app.edit({}, DELETING)).metadata.finalizers).toEqual(['theirs']);
    expect(app.made.size).toBe(0);
  });

  test('is never added to a resource that is being deleted', async () => {
    const app = widgets();
    await app.create({}, { ...DELETING, finalizers: ['theirs'] });
    expect([app.writes(), app.made.size]).toEqual([[], 0]);
  });

  test('comes back, with the status, after an overwrite', async () => {
    const app = widgets();
    await app.create();
    expect(await app.create()).toMatchObject({
      metadata: { finalizers: [FINALIZER] },
      status: { phase: 'complete' },
    });
  });
});

describe('the environment', () => {
  test('blocks when it changes, even by an overwrite, and deletion uses the first', async () => {
    const app = widgets();
    await app.create();
    expect((await app.create({}, PROD)).status.message).toContain('changed from "dev" to "prod"');
    expect([...app.made]).toEqual(['dev/w']);
    await app.edit({ unknown: 1 }, DELETING);
    expect([app.ids(), app.made.size]).toEqual([[], 0]);
  });

  test('may differ for a new resource of the same name, once the old one is cleaned up after', async () => {
    const app = widgets();
    await app.create({ parts: ['a'] });
    app.services.drop('default', 'Widget:w');
    await app.create({}, PROD);
    expect([app.ids(), [...app.made]]).toEqual([['Widget:w'], ['prod/w']]);
  });
});

describe('children', () => {
  test('that a pass does not ask for are deleted, also when it asks for none', async () => {
    const app = widgets();
    await app.create({ parts: ['a', 'b'] });
    await app.edit({ parts: ['b'] });
    expect(app.ids()).toEqual(['Widget:w', 'Part:b']);
    await app.edit({});
    expect(app.ids()).toEqual(['Widget:w']);
  });

  test.each([
    ['throws', () => Promise.reject(new Error('down'))],
    ['is blocked', () => Promise.reject(new BlockedError('no'))],
    ['fails', async () => ({ ...COMPLETE, phase: 'failed' })],
  ])('stay after a pass that %s', async (_, createOrUpdate) => {
    const app = widgets();
    await app.create({ parts: ['a'] });
    app.handler.createOrUpdate = createOrUpdate;
    await app.edit({});
    expect(app.ids()).toContain('Part:a');
  });

  test('hold up their owner while they are being deleted', async () => {
    const app = widgets();
    await app.create({ parts: ['a'] });
    const part = app.services.get('default', 'Part:a');
    await app.put({ ...part, metadata: { ...part.metadata, finalizers: ['theirs'] } });
    expect((await app.edit({}, DELETING)).status.message).toContain('1 child');
    app.services.drop('default', 'Part:a');
    await app.tickAfter(MINUTE);
    expect(app.ids()).toEqual([]);
  });

  test('are collected, with all else, when their owner is removed outright while Blocked', async () => {
    const app = widgets();
    await app.create({ parts: ['a'] });
    await app.edit({ unknown: 1 });
    app.services.drop('default', 'Widget:w');
    await app.tickAfter(HOUR);
    expect([app.ids(), app.made.size]).toEqual([[], 0]);
  });
});

describe('events', () => {
  test('are kept to the newest few', async () => {
    const app = widgets();
    app.handler.createOrUpdate = async (_, { event }) => {
      for (let n = 1; n <= 50; n++) event('Step', `${n}`);
      return COMPLETE;
    };
    const { events } = (await app.create()).status;
    expect([events.length, events.at(-1).message]).toEqual([10, '50']);
  });

  test('survive a conflict on the status', async () => {
    const app = widgets();
    const { createOrUpdate } = app.handler;
    app.handler.createOrUpdate = (...args) => {
      app.handler.createOrUpdate = createOrUpdate;
      app.services.put({ ...app.get(), theirs: 1 });
      return createOrUpdate(...args);
    };
    expect(await app.create()).toMatchObject({
      theirs: 1,
      status: { phase: 'complete', events: [{ reason: 'Made' }] },
    });
  });
});
