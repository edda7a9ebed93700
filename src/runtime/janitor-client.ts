import { BlockedError, ConflictError } from '../reconcile/errors.ts';
import { withValue } from '../reconcile/json.ts';
import { documentId } from '../reconcile/names.ts';
import { diffOwned, isChildOf } from '../reconcile/owned.ts';
import { isDeleting, ownerOf, type Ref } from '../reconcile/resource.ts';
import type { Clock } from './pass.ts';
import { isReady } from './resources.ts';
import { ScopedClient, type Manifest, type Scope } from './scoped-client.ts';
import { findAll, save, type Clause, type Document, type Draft, type Store } from './store.ts';

export interface Ownership {
  readonly owner: Ref;
  /** The ids of the children that it had after its last run. */
  readonly remembered: readonly string[];
  /** Throws if what the run decided on is out of date. Called before a child is changed or deleted. */
  confirm(): Promise<void>;
}

export type Claim =
  | { readonly type: 'ours'; readonly child: Document }
  /** Our own earlier child of that name, which has to finish going first. */
  | { readonly type: 'leaving'; readonly child: Document }
  /** `holder` is missing when it is in another environment. */
  | { readonly type: 'taken'; readonly holder?: Document };

/** A ScopedClient for one owner. The children that a run does not apply are deleted after it. */
export class JanitorClient extends ScopedClient {
  readonly #ownership: Ownership;
  readonly #wanted = new Set<string>();
  #children: Map<string, Document> | undefined;
  #changed = false;
  #sweeps = true;

  constructor(store: Store<'services'>, scope: Scope, clock: Pick<Clock, 'now'>, ownership: Ownership) {
    super(store, scope, clock);
    this.#ownership = ownership;
  }

  /** Creates or updates a child. Throws `BlockedError` if the name is not this owner's to use. */
  override async apply(manifest: Manifest): Promise<Document> {
    const claim = await this.claim(manifest);
    if (claim.type !== 'taken') return claim.child;
    throw new BlockedError(`${manifest.kind} ${manifest.name} exists, and is not this resource's own`);
  }

  /** Deletes a child. Anything else of that name is left alone. */
  override async delete({ kind, name }: Ref): Promise<void> {
    const child = (await this.#owned()).get(documentId(kind, name));
    this.#wanted.delete(documentId(kind, name));
    if (child) await this.#discard(child);
  }

  /** Like `apply`, but says who has the name. `prepare` adds to a child that is about to be written. */
  async claim(manifest: Manifest, prepare: (child: Draft) => Draft = (child) => child): Promise<Claim> {
    const id = documentId(manifest.kind, manifest.name);
    const children = await this.#owned();
    const existing = children.get(id);
    if (existing === undefined) {
      const holder = await this.store.read(this.scope.namespace, id);
      if (holder && this.#isChild(holder)) throw new ConflictError('another run made the child');
      if (holder) return { type: 'taken', holder: this.sees(holder) ? holder : undefined };
    }
    this.#wanted.add(id);
    if (existing && isDeleting(existing)) return { type: 'leaving', child: existing };

    const declared = this.declared(manifest, existing);
    if (existing && declared === existing && ownerOf(existing)) return { type: 'ours', child: existing };
    if (existing) await this.#ownership.confirm();
    const child = await save(
      this.store,
      existing,
      prepare(withValue(declared, ['metadata', 'owner'], this.#ownership.owner)),
    );
    children.set(id, child);
    this.#changed = true;
    return { type: 'ours', child };
  }

  /** Every child, as it is now. */
  async children(): Promise<Document[]> {
    return [...(await this.#owned()).values()];
  }

  /** Leaves it to the handler, for this run, to delete what it no longer wants. */
  skipSweep(): void {
    this.#sweeps = false;
  }

  /** Deletes the children that were not applied in this run, and returns those that are still going. */
  async sweep(): Promise<Document[]> {
    if (!this.#sweeps) return [];
    const children = await this.#owned();
    for (const child of diffOwned([...children.values()], this.#wanted).remove) await this.#discard(child);
    return diffOwned([...children.values()], this.#wanted).leaving;
  }

  /** Whether this run has created, changed or deleted a child. */
  get changed(): boolean {
    return this.#changed;
  }

  /** Whether every child applied in this run is ready for the spec that it was given. */
  get allReady(): boolean {
    return diffOwned([...(this.#children?.values() ?? [])], this.#wanted).keep.every(isReady);
  }

  get childIds(): readonly string[] {
    return this.#children ? [...this.#children.keys()].sort() : this.#ownership.remembered;
  }

  async #discard(child: Document): Promise<void> {
    await this.#ownership.confirm();
    const remaining = await this.remove(child);
    if (remaining) this.#children?.set(child.id, remaining);
    else this.#children?.delete(child.id);
    this.#changed = true;
  }

  #isChild(document: Document): boolean {
    return this.sees(document) && isChildOf(document, this.#ownership.owner, this.#ownership.remembered);
  }

  async #owned(): Promise<Map<string, Document>> {
    if (this.#children) return this.#children;
    const found = await childrenOf(this.store, this.scope.namespace, this.#ownership.owner);
    for (const id of this.#ownership.remembered.filter((each) => !found.some((child) => child.id === each))) {
      const document = await this.store.read(this.scope.namespace, id);
      if (document) found.push(document);
    }
    this.#children ??= new Map(
      found.filter((child) => this.#isChild(child)).map((child) => [child.id, child]),
    );
    return this.#children;
  }
}

/** Every document that names this owner, in whatever environment. */
export function childrenOf(store: Store<'services'>, namespace: string, owner: Ref): Promise<Document[]> {
  return findAll(store, { partition: namespace, where: ownedBy(owner) });
}

export function ownedBy({ kind, name }: Ref): Clause<'services'>[] {
  return [
    ['metadata.owner.name', '=', name],
    ['metadata.owner.kind', '=', kind],
  ];
}
