// What must hold at every step.
import { isDeepStrictEqual } from 'node:util';
import { CLIENT_SECRET } from './instance.ts';

export const SIGNATURE = 'sig=the-signature';

/** Each realm is one environment's. */
export const environmentOfRealm = (realm) => (realm === 'vault' ? 'prod' : 'dev');

export function watchInvariants(world) {
  const violate = (what) => {
    world.violations.push(what);
    world.trace?.(`VIOLATION ${what}`);
    const records = world.trace ? world.stores.state.all().filter(({ type }) => type === 'user') : [];
    for (const each of world.trace ? [...world.keycloak.all().map(({ user }) => user), ...records] : [])
      if (what.split(/[^\w-]/).includes(each.username)) world.trace(`ABOUT ${JSON.stringify(each)}`);
  };
  world.violate = violate;

  world.asIdsync = (write) => {
    world.byIdsync = true;
    try {
      return write();
    } finally {
      world.byIdsync = false;
    }
  };

  function checkNoSecret(where, value) {
    const text = JSON.stringify(value ?? null);
    if (
      [
        CLIENT_SECRET,
        SIGNATURE,
        ...[world.vault, ...Object.values<any>(world.vaults)].flatMap(({ passwords }) => [...passwords]),
      ].some((secret) => text.includes(secret))
    ) {
      violate(`a secret appears in ${where}`);
    }
  }

  const onWrite = (container, check) =>
    world.stores[container].listeners.push((before, after) => {
      const problem = world.byIdsync && world.wellFormed && check(before, after);
      if (problem) violate(`${problem} in ${(after ?? before).id}`);
    });
  onWrite('state', (_before, after) => checkNoSecret('state', after));
  onWrite('services', (before, after) => {
    checkNoSecret('a resource', after);
    return (
      lostInResource(before, after) || (after && (crossedEnvironments(after) || inconsistency(before, after)))
    );
  });
  onWrite('clusters', (before, after) => {
    checkNoSecret('a status', after?.properties.status);
    return lostInCluster(before, after);
  });

  const running = new Set<any>();
  world.observeRun = async (instance, pass, key, work) => {
    const run = { instance, name: key.name, startedAt: world.clock.now() };
    const hasLease = (other) =>
      !other.instance.dead && other.instance.stalledUntil < other.startedAt - 10_000;
    if (
      pass === 'Keycloak' &&
      hasLease(run) &&
      [...running].some((other) => other.name === key.name && hasLease(other))
    ) {
      violate(`two runs of ${key.name} overlap, and neither has stalled`);
    }
    running.add(run);
    const ending = await work();
    running.delete(run);
    checkNoSecret('a log line', ending.message);
    // Faults have the service's name for a prefix, and the rest are ours. A TypeError's text is neither.
    if (
      /Cannot read|is not a function|is not iterable|no record yet|read only|not extensible/.test(
        ending.message,
      )
    ) {
      violate(`${pass} broke: ${ending.message}`);
    }
    world.trace?.(
      `#${instance.id} ${pass} ${key.name.split('/').at(-1)} ended: ${ending.type} ${ending.message ?? ''}`,
    );
    return ending;
  };
}

function lostInResource(before, after) {
  if (!before) return undefined;
  const foreign = (document) =>
    (document?.metadata.finalizers ?? []).filter((name) => !name.startsWith('idsync/'));
  if (!isDeepStrictEqual(foreign(before), foreign(after))) return "another controller's finalizer was lost";
  const isOwn = before.metadata.owner !== undefined;
  if (!after)
    return !isOwn && !before.metadata.deletionTimestamp && 'a document that nobody deleted was removed';
  const theirs = (document) => [
    document.note,
    isOwn || document.metadata.labels,
    document.metadata.annotations,
    document.status?.note,
    isOwn || document.spec,
  ];
  if (!isDeepStrictEqual(theirs(before), theirs(after))) return 'a write was lost';
  return before.metadata.deletionTimestamp && !after.metadata.deletionTimestamp && 'a deletion was lost';
}

function lostInCluster(before, after) {
  if (!after) return !before.resourceType.endsWith('serviceProviderClusters') && 'a cluster was removed';
  if (!before) return undefined;
  if (before.deletionTimestamp) return 'a tombstone was written';
  const [was, is] = [before, after].map(
    ({ note, properties: { identity, status = {}, cosmosMetadata, ...rest } }) => ({
      theirs: [note, rest, status.note, Object.keys(identity?.userAssignedIdentities ?? {})],
      sections: [status.msiManagedIdentities, status.dataPlaneOperatorsManagedIdentities],
      version: cosmosMetadata.instanceVersion,
    }),
  );
  if (!isDeepStrictEqual(was.theirs, is.theirs)) return 'a write was lost';
  if (!was.sections.some((section, index) => isDeepStrictEqual(section, is.sections[index])))
    return "the other pass's section was lost";
  return is.version !== was.version + 1 && 'instanceVersion did not rise by one';
}

function crossedEnvironments({ kind, metadata, spec }) {
  const made = kind === 'KeycloakUser' && metadata.owner;
  return (
    made && metadata.labels.environment !== environmentOfRealm(spec.realm) && 'environments were crossed'
  );
}

const CONDITIONS = {
  'in-progress': 'Unknown True Working',
  complete: 'True False Done',
  failed: 'False False Done',
  blocked: 'False False Blocked',
};

function inconsistency(before, { status }) {
  if (!status?.conditions) return undefined;
  const [ready, processing, ...more] = status.conditions;
  if (ready.type !== 'Ready' || processing.type !== 'Processing' || more.length > 0)
    return 'the conditions are not Ready and Processing';
  const actual = `${ready.status} ${processing.status} ${processing.reason}`;
  const expected = status.phase === 'modified' ? Object.values(CONDITIONS) : [CONDITIONS[status.phase]];
  if (ready.reason === 'Retrying' && status.phase !== 'failed')
    expected.splice(0, Infinity, 'False True Working');
  if (!expected.includes(actual)) return `phase ${status.phase} comes with conditions ${actual}`;
  if (ready.message !== status.message || !ready.reason) return 'a message is stale';
  if ((status.events?.length ?? 0) > 10) return 'the events are unbounded';
  const moved = (was, index) =>
    was.status === status.conditions[index].status &&
    was.lastTransitionTime !== status.conditions[index].lastTransitionTime;
  return before?.status?.conditions?.some(moved) && 'a transition time moved with no transition';
}
