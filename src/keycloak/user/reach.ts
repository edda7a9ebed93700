// From the Keycloak and the realm that an entry or a record names, to that realm on its server.
import { at } from '../../reconcile/json.ts';
import { documentId } from '../../reconcile/names.ts';
import { environmentOf } from '../../reconcile/resource.ts';
import { blocked, type Verdict } from '../../reconcile/status.ts';
import { quote } from '../../reconcile/text.ts';
import { parseDuration } from '../../reconcile/time.ts';
import { parseResource, verdictOf } from '../../runtime/resources.ts';
import type { Draft } from '../../runtime/store.ts';
import { KEYCLOAK } from '../kinds.ts';
import type { UserRef } from '../names.ts';
import { newMemo } from '../realm/catalog.ts';
import {
  moveFrom,
  notListed,
  realmIn,
  type KeycloakOptions,
  type Open,
  type Opened,
} from '../realm/server.ts';
import { CONNECTION_FAILED, failed, SERVER_CHANGED } from './plan/verdicts.ts';
import type { UserRecord } from './record.ts';

/** The way to a namespace's realms, for one run. */
export interface Reach {
  readonly options: KeycloakOptions;
  readonly namespace: string;
  keycloak(name: string): Promise<Draft | undefined>;
  open(place: Pick<UserRef, 'keycloak' | 'realm'>, via: Via): Promise<Reached>;
}

interface Via {
  readonly environment: string;
  /** A record's own connection secret serves when its Keycloak resource cannot, so that access can still end. */
  readonly server?: UserRecord['server'];
  /** It is for a lock-out, which a suspension does not hold back. */
  readonly isUrgent?: boolean;
}

interface Reached {
  readonly opened: Opened;
  /** The realm's. Undefined if no Keycloak resource lists it. */
  readonly deleteAfter?: number;
  readonly suspension?: Verdict;
  /** Set if the record is of another server than the Keycloak resource now leads to. */
  readonly move?: Verdict;
}

export function newReach(
  options: KeycloakOptions,
  namespace: string,
  open: Open,
  read: (id: string) => Promise<Draft | undefined>,
): Reach {
  const once = newMemo();
  const keycloak: Reach['keycloak'] = (name) => once(name, () => read(documentId(KEYCLOAK.kind, name)));

  async function reach(
    { keycloak: name, realm }: Pick<UserRef, 'keycloak' | 'realm'>,
    { environment, server }: Via,
  ): Promise<Reached> {
    const document = await keycloak(name);
    async function fallBack(obstacle: Verdict, connectionSecret = server?.secret): Promise<Opened> {
      if (server === undefined || connectionSecret === undefined) return { type: 'closed', obstacle };
      return open({ name, namespace, environment, connectionSecret, realms: [] }, realm);
    }
    const parsed =
      document && environmentOf(document) === environment ? parseResource(KEYCLOAK, document) : undefined;
    const where = document ? `environment ${quote(environment)}` : `namespace ${quote(namespace)}`;
    const spec = parsed?.ok ? parsed.value.spec : undefined;
    const rules = spec?.realms.find((each) => each.name === realm);
    const opened = spec
      ? await (rules
          ? open({ name, namespace, environment, ...spec }, realm)
          : fallBack(notListed(name, realm), spec.connectionSecret))
      : await fallBack(
          blocked(
            parsed?.ok === false
              ? `Keycloak ${name} is malformed: ${parsed.message}`
              : `spec.keycloak: there is no Keycloak ${name} in ${where}`,
          ),
        );
    const deleteAfter = rules && parseDuration(rules.deleteAfter);
    if (server === undefined) {
      // Until a move is confirmed, nothing new is made on the other server either.
      const own = document && verdictOf(document);
      return {
        opened: own?.reason === SERVER_CHANGED ? { type: 'closed', obstacle: failed(own) } : opened,
        deleteAfter,
      };
    }

    const isOwnSecret = (spec?.connectionSecret ?? server.secret) === server.secret;
    if (opened.type === 'closed') {
      const isCutOff = !isOwnSecret && opened.obstacle.reason === CONNECTION_FAILED;
      return { opened: isCutOff ? await fallBack(opened.obstacle) : opened, deleteAfter };
    }
    // Another server must not make idsync forget the accounts on the first. A record may not say which that was.
    const mayHaveMoved = !isOwnSecret && (server.url === undefined || moveFrom(server, opened, name, spec));
    const first = mayHaveMoved ? await fallBack(notListed(name, realm)) : undefined;
    const there = first && realmIn(first);
    const move = moveFrom(
      { url: there?.connection.url, realmKey: there?.key, ...server },
      opened,
      name,
      spec,
    );
    if (move === undefined) return { opened, deleteAfter };
    const isReachable = first && there && (server.realmKey ?? there.key) === there.key;
    return { opened: isReachable ? first : { type: 'closed', obstacle: move }, deleteAfter, move };
  }

  async function unlessSuspended(place: Pick<UserRef, 'keycloak' | 'realm'>, via: Via): Promise<Reached> {
    const document = await keycloak(place.keycloak);
    const isVisible = via.server !== undefined || environmentOf(document) === via.environment;
    if (!isVisible || at(document, 'spec', 'suspend') !== true) return reach(place, via);
    const message = `Keycloak ${place.keycloak} is suspended: edits, repairs and deletions wait until spec.suspend is removed`;
    const after = options.runtime.settings.maxBackoff;
    const suspension: Verdict = { phase: 'in-progress', reason: 'Suspended', message, after };
    return {
      ...(via.isUrgent ? await reach(place, via) : { opened: { type: 'closed', obstacle: suspension } }),
      suspension,
    };
  }
  return { options, namespace, keycloak, open: unlessSuspended };
}
