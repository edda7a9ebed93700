// The rules for the two sections of an SPC's status. Each fetch pass owns one.
import { BlockedError, combine, messageOf, RetryableError } from '../reconcile/errors.ts';
import { at, isObject, objectAt, sameJson, textAt, type JsonObject } from '../reconcile/json.ts';
import { counted, quote, truncate } from '../reconcile/text.ts';
import { DECLARED_PATH, type Wanted } from './cluster.ts';
import type { Answer, Ids, Lookup } from './ports.ts';
import { distinctIds, idKey, storedKeys } from './resource-id.ts';

export const MSI_PATH = ['properties', 'status', 'msiManagedIdentities'];
export const DATA_PLANE_PATH = ['properties', 'status', 'dataPlaneOperatorsManagedIdentities'];

export interface Fetched {
  /** With a failure it has no recheck time, so that the retry asks again. */
  readonly section: JsonObject;
  /** Thrown once the section is stored. */
  readonly failure?: Error;
}

export function requireService(wanted: Wanted): string {
  if (wanted.service !== undefined) return wanted.service;
  throw new BlockedError(`${[...DECLARED_PATH, 'serviceManagedIdentity'].join('.')}: is required`);
}

export function msiIds(wanted: Wanted): string[] {
  return distinctIds([...wanted.operators, requireService(wanted)]);
}

export function msiCovers(section: unknown, wanted: Wanted): boolean {
  return (
    sameIds(objectAt(section, 'controlPlaneOperatorsIdentities'), wanted.operators) &&
    serviceEntry(section, wanted.service ?? '') !== undefined
  );
}

export function dataPlaneCovers(section: unknown, wanted: Wanted): boolean {
  return sameIds(objectAt(section, 'identities'), wanted.operators);
}

function sameIds(entries: JsonObject, ids: readonly string[]): boolean {
  return sameJson(Object.keys(entries).sort(), ids.map(idKey).sort());
}

export function operatorEntry(
  section: unknown,
  map: 'controlPlaneOperatorsIdentities' | 'identities',
  id: string,
): JsonObject | undefined {
  return storedKeys(id)
    .map((key) => at(section, map, key))
    .find(isObject);
}

/** The service identity's entry, if it is this identity's. */
export function serviceEntry(section: unknown, id: string): JsonObject | undefined {
  const entry = objectAt(section, 'serviceManagedIdentity');
  return typeof entry.resourceId === 'string' && idKey(entry.resourceId) === idKey(id) ? entry : undefined;
}

/** Every entry of either section, with the id that it is stored under. The service identity's may be absent. */
export function entriesOf(section: unknown): (readonly [id: string | undefined, entry: unknown])[] {
  const service = at(section, 'serviceManagedIdentity');
  return [
    ...Object.entries(objectAt(section, 'controlPlaneOperatorsIdentities')),
    ...Object.entries(objectAt(section, 'identities')),
    [textAt(service, 'resourceId'), service],
  ];
}

/** The ids that either section holds, by `idKey`. */
function idsIn(section: unknown): Map<string, { identity: string; ids: Ids }> {
  return new Map(
    entriesOf(section).flatMap(([key, entry]) => {
      if (key === undefined || !isObject(entry)) return [];
      const identity = textAt(entry, 'resourceId') ?? textAt(entry, 'resourceID') ?? key;
      const ids = { clientId: textAt(entry, 'clientId'), principalId: textAt(entry, 'principalId') };
      return [[idKey(identity), { identity, ids }] as const];
    }),
  );
}

/** The identities of either section that lack their ids. */
export function unresolvedIn(section: unknown): string[] {
  return [...idsIn(section)].flatMap(([key, { ids }]) => (ids.clientId && ids.principalId ? [] : key)).sort();
}

/** The identities that both versions of a section have, with other ids. */
export function changedIds(before: unknown, after: unknown): { identity: string; old: Ids; new: Ids }[] {
  const earlier = idsIn(before);
  return [...idsIn(after)].flatMap(([key, { identity, ids }]) => {
    const old = earlier.get(key)?.ids;
    return old && !sameJson(old, ids) ? { identity, old, new: ids } : [];
  });
}

/** Pairs each id that was asked for with its answer. Throws unless they pair off exactly. */
export function matchAnswers(asked: readonly string[], answers: readonly Answer[]): Map<string, Lookup> {
  if (answers.length !== asked.length) {
    throw new RetryableError(`the data plane gave ${answers.length} answers for ${asked.length} identities`);
  }
  const matched = new Map<string, Lookup>();
  for (const { resourceId, ...ids } of answers) {
    if (!resourceId) throw new RetryableError('the data plane gave an answer with no resource id');
    matched.set(idKey(resourceId), { type: 'found', ids });
  }
  const missing = asked.find((id) => !matched.has(idKey(id)));
  if (missing !== undefined) throw new RetryableError(`the data plane gave no answer for ${quote(missing)}`);
  return matched;
}

/** `lookups` is by `idKey`. An error proves neither presence nor absence, so that entry stays as it was. */
export function msiSection(
  previous: JsonObject,
  wanted: Wanted,
  lookups: ReadonlyMap<string, Lookup>,
  recheckTime: string,
): Fetched {
  function entry(resourceId: string, before: JsonObject | undefined): JsonObject | undefined {
    const lookup = lookups.get(idKey(resourceId));
    if (lookup?.type !== 'found' && lookup?.type !== 'missing') return before;
    const { clientId, principalId }: Ids = lookup.type === 'found' ? lookup.ids : {};
    return {
      ...before,
      resourceId,
      clientId: clientId || undefined,
      principalId: principalId || undefined,
      // Only another writer leaves one here.
      retrievalError: clientId && principalId ? undefined : before?.retrievalError,
    };
  }
  const service = requireService(wanted);
  const operators = wanted.operators.map(
    (id) => [idKey(id), entry(id, operatorEntry(previous, 'controlPlaneOperatorsIdentities', id))] as const,
  );
  const section = {
    ...previous,
    controlPlaneOperatorsIdentities: mapOrAbsent(operators),
    serviceManagedIdentity: entry(service, serviceEntry(previous, service)),
  };
  return concluded(section, lookups, recheckTime);
}

/** `lookups` is by each id as the cluster spells it. */
export function dataPlaneSection(
  previous: JsonObject,
  lookups: ReadonlyMap<string, Lookup>,
  recheckTime: string,
): Fetched {
  const entries = [...lookups].map(([resourceID, lookup]) => {
    if (lookup.type === 'empty') throw noProperties(resourceID);
    const { clientId, principalId }: Ids = lookup.type === 'found' ? lookup.ids : {};
    const fault =
      lookup.type === 'found'
        ? undefined
        : lookup.type === 'missing'
          ? lookup.message
          : messageOf(lookup.error);
    const retrievalError = fault && truncate(fault, 1024);
    const before = operatorEntry(previous, 'identities', resourceID);
    return [idKey(resourceID), { ...before, resourceID, clientId, principalId, retrievalError }] as const;
  });
  return concluded({ ...previous, identities: mapOrAbsent(entries) }, lookups, recheckTime);
}

/** Throws, so that nothing is written, if ARM has put off any of the calls. */
function concluded(section: JsonObject, lookups: ReadonlyMap<string, Lookup>, recheckTime: string): Fetched {
  const errors = [...lookups].flatMap(([id, lookup]) =>
    lookup.type === 'empty' ? noProperties(id) : 'error' in lookup ? lookup.error : [],
  );
  if (errors.length === 0) return { section: { ...section, earliestRecheckTime: recheckTime } };
  const failure = combine(`could not get ${counted(errors.length, 'identity', 'identities')}`, errors);
  if ([...lookups.values()].some(({ type }) => type === 'deferred')) throw failure;
  return { section: { ...section, earliestRecheckTime: undefined }, failure };
}

function noProperties(resourceId: string): Error {
  return new RetryableError(`ARM returned ${quote(resourceId)} without properties`);
}

function mapOrAbsent(
  entries: readonly (readonly [string, JsonObject | undefined])[],
): JsonObject | undefined {
  const present = entries.filter(([, entry]) => entry !== undefined);
  return present.length > 0 ? Object.fromEntries(present) : undefined;
}

/** A cluster's identity map with the same keys, and each value as the MSI section has it. */
export function resolvedIdentities(identities: JsonObject, section: unknown): JsonObject {
  return Object.fromEntries(
    Object.entries(identities).map(([key, value]) => {
      const match =
        operatorEntry(section, 'controlPlaneOperatorsIdentities', key) ?? serviceEntry(section, key);
      if (match === undefined) return [key, {}];
      const ids = { clientId: textAt(match, 'clientId'), principalId: textAt(match, 'principalId') };
      return [key, { ...objectAt(value), ...ids }];
    }),
  );
}
