// The rules for the two sections of an SPC's status. Each fetch pass owns one.
import { BlockedError, messageOf, RetryableError } from '../reconcile/errors.ts';
import { at, isObject, objectAt, sameJson, textAt, type JsonObject } from '../reconcile/json.ts';
import { quote, truncate } from '../reconcile/text.ts';
import { DECLARED_PATH, type Wanted } from './cluster.ts';
import type { Answer, Ids, Lookup } from './ports.ts';
import { distinctIds } from './resource-id.ts';

export const MSI_PATH = ['properties', 'status', 'msiManagedIdentities'];
export const DATA_PLANE_PATH = ['properties', 'status', 'dataPlaneOperatorsManagedIdentities'];

/** NaN when there is none. */
export function recheckTimeOf(section: unknown): number {
  return Date.parse(textAt(section, 'earliestRecheckTime') ?? '');
}

/** How many entries of either section lack their ids. */
export function countUnresolved(section: unknown): number {
  const entries = [
    ...Object.values(objectAt(section, 'controlPlaneOperatorsIdentities')),
    ...Object.values(objectAt(section, 'identities')),
    at(section, 'serviceManagedIdentity'),
  ];
  return entries.filter((entry) => isObject(entry) && !(entry.clientId && entry.principalId)).length;
}

export function requireService(wanted: Wanted): string {
  if (wanted.service !== undefined) return wanted.service;
  throw new BlockedError(`${[...DECLARED_PATH, 'serviceManagedIdentity'].join('.')}: is required`);
}

export function msiIds(wanted: Wanted): string[] {
  return distinctIds([...wanted.operators, requireService(wanted)]);
}

export function msiCovers(section: unknown, wanted: Wanted): boolean {
  const service = textAt(section, 'serviceManagedIdentity', 'resourceId');
  return (
    sameIds(objectAt(section, 'controlPlaneOperatorsIdentities'), wanted.operators) &&
    service?.toLowerCase() === wanted.service?.toLowerCase()
  );
}

export function dataPlaneCovers(section: unknown, wanted: Wanted): boolean {
  return sameIds(objectAt(section, 'identities'), wanted.operators);
}

function sameIds(entries: JsonObject, ids: readonly string[]): boolean {
  return sameJson(Object.keys(entries).sort(), ids.map((id) => id.toLowerCase()).sort());
}

/** Pairs each id that was asked for with its answer, by lowercased id. Throws unless they pair off exactly. */
export function matchAnswers(asked: readonly string[], answers: readonly Answer[]): Map<string, Ids> {
  if (answers.length !== asked.length) {
    throw new RetryableError(`the data plane gave ${answers.length} answers for ${asked.length} identities`);
  }
  const matched = new Map<string, Ids>();
  for (const { resourceId, ...ids } of answers) {
    if (!resourceId) throw new RetryableError('the data plane gave an answer with no resource id');
    matched.set(resourceId.toLowerCase(), ids);
  }
  const missing = asked.find((id) => !matched.has(id.toLowerCase()));
  if (missing !== undefined) throw new RetryableError(`the data plane gave no answer for ${quote(missing)}`);
  return matched;
}

export function msiSection(
  previous: JsonObject,
  wanted: Wanted,
  answers: ReadonlyMap<string, Ids>,
  earliestRecheckTime: string,
): JsonObject {
  function entry(resourceId: string, before: JsonObject): JsonObject {
    const ids = answers.get(resourceId.toLowerCase());
    return {
      ...before,
      resourceId,
      clientId: ids?.clientId || undefined,
      principalId: ids?.principalId || undefined,
    };
  }
  const operators = wanted.operators.map((id) => {
    const key = id.toLowerCase();
    return [key, entry(id, objectAt(previous, 'controlPlaneOperatorsIdentities', key))] as const;
  });
  return {
    ...previous,
    controlPlaneOperatorsIdentities: mapOrAbsent(operators),
    serviceManagedIdentity: entry(requireService(wanted), objectAt(previous, 'serviceManagedIdentity')),
    earliestRecheckTime,
  };
}

/** With any failure the recheck time goes, so that the retry asks again. */
export function dataPlaneSection(
  previous: JsonObject,
  lookups: ReadonlyMap<string, Lookup>,
  earliestRecheckTime: string,
): { section: JsonObject; failures: Error[] } {
  const failures: Error[] = [];
  const entries = [...lookups].map(([resourceID, lookup]) => {
    if (lookup.type === 'empty') throw noProperties(resourceID);
    if (lookup.type === 'error') failures.push(lookup.error);
    const { clientId, principalId }: Ids = lookup.type === 'found' ? lookup.ids : {};
    const fault =
      lookup.type === 'found'
        ? undefined
        : lookup.type === 'error'
          ? messageOf(lookup.error)
          : lookup.message;
    const retrievalError = fault && truncate(fault, 1024);
    const key = resourceID.toLowerCase();
    return [
      key,
      { ...objectAt(previous, 'identities', key), resourceID, clientId, principalId, retrievalError },
    ] as const;
  });
  const recheck = failures.length === 0 ? earliestRecheckTime : undefined;
  return {
    section: { ...previous, identities: mapOrAbsent(entries), earliestRecheckTime: recheck },
    failures,
  };
}

export function noProperties(resourceId: string): Error {
  return new RetryableError(`ARM returned ${quote(resourceId)} without properties`);
}

function mapOrAbsent(entries: readonly (readonly [string, JsonObject])[]): JsonObject | undefined {
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}

/** A cluster's identity map with the same keys, and each value as the MSI section has it. */
export function resolvedIdentities(identities: JsonObject, section: unknown): JsonObject {
  const service = at(section, 'serviceManagedIdentity');
  return Object.fromEntries(
    Object.entries(identities).map(([key, value]) => {
      const isService = textAt(service, 'resourceId')?.toLowerCase() === key.toLowerCase();
      const match =
        at(section, 'controlPlaneOperatorsIdentities', key.toLowerCase()) ??
        (isService ? service : undefined);
      if (!isObject(match)) return [key, {}];
      const ids = { clientId: textAt(match, 'clientId'), principalId: textAt(match, 'principalId') };
      return [key, { ...objectAt(value), ...ids }];
    }),
  );
}
