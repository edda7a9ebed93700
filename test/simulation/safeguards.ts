// Ways to take one safeguard out from under the real code, to show that the checks would notice.

const UNSAVED = 'never stored';

const isIntent = ({ life }) => life?.stage === 'creating' && !life.id;

export const SAFEGUARDS = {
  /** Every replace and delete goes through, whatever was read. */
  etag: {
    store(store, memory) {
      const current = (document) => ({
        ...document,
        get _etag() {
          return memory.get(document.partitionKey, document.id)?._etag;
        },
      });
      return {
        ...store,
        replace: (document) => store.replace(current(document)),
        remove: (document) => store.remove(current(document)),
      };
    },
  },

  lease: { pass: (pass) => ({ ...pass, exclusive: undefined }) },

  /** The first that is stored of a user is their id. */
  intent: {
    store: (store) => ({
      ...store,
      create: async (draft) => (isIntent(draft) ? { ...draft, _etag: UNSAVED } : store.create(draft)),
      async replace(document) {
        if (isIntent(document)) return document;
        return document._etag === UNSAVED ? store.create(document) : store.replace(document);
      },
    }),
  },

  /** The timers find no changed documents, and run only what is due. */
  watermark: {
    store: (store) => ({
      ...store,
      query: async (query) =>
        query.where.some(([path]) => path === '_ts') ? { documents: [] } : store.query(query),
    }),
  },
};
