// The three ways to see a document: as stored, as a row of a table, and with all that `describe` shows.
import { listAt, textAt } from '../reconcile/json.ts';
import { ownerOf } from '../reconcile/resource.ts';
import type { Schedule } from '../reconcile/schedule.ts';
import { timestamp } from '../reconcile/time.ts';
import { readSchedule } from '../runtime/records.ts';
import type { Document, Draft } from '../runtime/store.ts';
import type { Backend } from './backend.ts';
import { factsOf, type ClusterFacts } from './cluster-facts.ts';
import { clusterSummary, identitiesOf, spcSummary } from './cluster-state.ts';
import { isIgnored } from './declare-resource.ts';
import { ACTIONS, CLUSTERS, SLICES, type ApiKind, type ServiceKind } from './kinds.ts';
import { redact } from './redact.ts';
import { ACTION_PASS, KEYCLOAK_PASS, ownKey } from './related.ts';
import type { Detail, PassHealth, Summary } from './replies.ts';
import { resourceSummary } from './resource-state.ts';

export function shown(kind: ApiKind, document: Draft): Draft {
  return kind.container === 'clusters' ? redact(document) : document;
}

export async function summariesOf(
  backend: Backend,
  kind: ApiKind,
  documents: readonly Document[],
): Promise<Summary[]> {
  if (kind.container === 'services') return documents.map((each) => resourceSummary(kind, each));
  return kind === CLUSTERS
    ? (await factsOf(backend, documents)).map(clusterSummary)
    : documents.map(spcSummary);
}

const NOTHING = { conditions: [], events: [], passes: [], identities: [], realms: [] };

export async function detailsOf(
  backend: Backend,
  kind: ApiKind,
  documents: readonly Document[],
): Promise<Detail[]> {
  if (kind.container === 'services')
    return Promise.all(documents.map((each) => resourceDetail(backend, kind, each)));
  if (kind === CLUSTERS) return (await factsOf(backend, documents)).map(clusterDetail);
  return documents.map((spc) => ({ ...spcSummary(spc), ...NOTHING }));
}

function clusterDetail(facts: ClusterFacts): Detail {
  return {
    ...clusterSummary(facts),
    ...NOTHING,
    passes: facts.passes.map(({ pass, record }) => passHealth(pass, record)),
    identities: identitiesOf(facts),
  };
}

async function resourceDetail({ runtime }: Backend, kind: ServiceKind, document: Document): Promise<Detail> {
  const pass = kind === ACTIONS ? ACTION_PASS : KEYCLOAK_PASS;
  const hasPass = kind !== SLICES && !isIgnored(kind, document);
  const key = hasPass && ownKey(document);
  const owner = ownerOf(document);
  const list = (field: string): readonly unknown[] => listAt(document, 'status', field);
  return {
    ...resourceSummary(kind, document),
    owner: owner && `${owner.kind}/${owner.name}`,
    conditions: list('conditions').map((each) =>
      texts(each, 'type', 'status', 'reason', 'message', 'lastTransitionTime'),
    ),
    events: list('events').map((each) => texts(each, 'time', 'type', 'reason', 'message')),
    passes: key ? [passHealth(pass, await readSchedule(runtime.stores.state, pass, key))] : [],
    identities: [],
    realms: list('realms').map((realm) => ({
      ...texts(realm, 'name'),
      problem: textAt(realm, 'problem'),
      strangers: listAt(realm, 'strangers').filter((each) => typeof each === 'string'),
    })),
  };
}

/** Any writer may have put anything in a status. */
function texts<Field extends string>(value: unknown, ...fields: Field[]): Record<Field, string> {
  return Object.fromEntries(fields.map((field) => [field, textAt(value, field) ?? ''])) as Record<
    Field,
    string
  >;
}

export function passHealth(pass: string, record: Schedule | undefined): PassHealth {
  const time = (ms: number | null | undefined): string | undefined =>
    ms && !Number.isNaN(new Date(ms).getTime()) ? timestamp(ms) : undefined;
  return {
    pass,
    state: record?.state ?? 'new',
    failures: record?.failures ?? 0,
    message: record?.message,
    lastRunAt: time(record?.finishedAt),
    nextRunAt: time(record?.dueAt),
  };
}
