// The one place that reads the records of formats 1 and 2. Nothing that it makes of one leads to a write that the
// record's own release would not have made. A record is stored in the new form when it next changes.
import * as z from 'zod';
import { originSchema } from '../../contract/history.ts';
import { at } from '../../reconcile/json.ts';
import { findAll, findByIds, type Document, type Stores } from '../../runtime/store.ts';
import { validate } from '../../runtime/validation.ts';
import { ceilingOf } from '../access/ceiling.ts';
import { namesIn } from '../access/grants.ts';
import type { SliceLimits } from '../kinds.ts';
import { sameUser } from '../names.ts';
import { entryOf, type Entry } from './entry.ts';
import { keptAt, placesOf } from './plan/credentials.ts';
import { documentOf } from './plan/ownership.ts';
import {
  givenGrantSchema,
  recordSchema,
  VERSION,
  type Credential,
  type Life,
  type LockOut,
  type UserRecord,
} from './record.ts';

const [text, time, flag] = [z.string().optional(), z.number().optional(), z.boolean().optional()];
const names = z.array(z.string());

const sharedSchema = recordSchema.pick({
  keycloak: true,
  realm: true,
  username: true,
  environment: true,
  home: true,
  lock: true,
  unlockedBy: true,
});

const olderSchema = sharedSchema.extend({
  connectionSecret: z.string(),
  entry: z.string(),
  action: text,
  slice: text,
  stage: z.enum(['intended', 'created', 'active', 'retired', 'deleting']),
  intendedAt: time,
  userId: text,
  adopted: z.boolean(),
  retain: z.boolean(),
  retiredAt: time,
  keptUntil: time,
  leftBy: z.enum(['deletion', 'pruning']).optional(),
  reservedUntil: time,
  deleteAfter: time,
  condemnedBy: originSchema.optional(),
  absent: flag,
  enableOnce: flag,
  gaveUp: z.unknown().optional(),
  lockOut: z.enum(['none', 'begun', 'done']).optional(),
  expiresAt: time,
  realmMissingSince: time,
  password: recordSchema.shape.credential.shape.password,
  passwordRevision: text,
  passwordRefused: flag,
  secret: text,
  secretVersion: text,
  vault: text,
  strayVaults: names.optional(),
  requiredActions: names,
  attributes: names,
  links: names.optional(),
  invited: text,
  invitedEmail: text,
  granted: z.array(givenGrantSchema).optional(),
  unkept: text,
  doubtUntil: time,
  lateWrites: time,
});

type Older = z.infer<typeof olderSchema>;

export const OLDER_FIELDS = Object.keys(olderSchema.shape);

/** Whether an earlier format stored it for this entry, which could then have several accounts. */
export function wasOlderOf(stored: Document, entry: string): boolean {
  return stored.version === undefined && stored.entry === entry;
}

/** Format 2 had another name for the history that a record has yet to file. */
export function withUnfiled({ untold, ...stored }: Document): Document {
  return untold === undefined ? stored : { ...stored, unfiled: untold };
}

function parsed<T>(schema: z.ZodType<T>, stored: Document): T {
  const record = validate(schema, stored);
  if (record.ok) return record.value;
  const why = Number(stored.version) > VERSION ? 'is from a newer idsync' : `is malformed: ${record.message}`;
  throw new Error(`the record ${stored.id} in the state container ${why}`);
}

/** The records, in their order. An older one takes two more queries, since its document could have several accounts. */
export async function upgraded(
  { services, state }: Stores,
  documents: readonly Document[],
): Promise<UserRecord[]> {
  const records = new Map<Document, UserRecord>();
  const older = documents.filter((each) => each.version === undefined);
  for (const [partition, all] of Map.groupBy(older, (each) => each.partitionKey)) {
    for (let first = 0; first < all.length; first += 500) {
      const batch = all
        .slice(first, first + 500)
        .map((stored) => ({ stored, ...parsed(olderSchema, stored) }));
      const [entries, actions] = [
        batch.map(({ entry }) => entry),
        batch.flatMap(({ action }) => action ?? []),
      ];
      const ids = [...new Set([...entries, ...batch.map(documentOf)])];
      const byId = new Map((await findByIds(services, ids, partition)).map((each) => [each.id, each]));
      const same = [[['entry', 'in', entries]], [['action', 'in', actions]]] as const;
      const siblings = Map.groupBy(
        await findAll(state, {
          partition,
          where: [
            [null, 'anyOf', same],
            ['type', '=', 'user'],
          ],
        }),
        (each) => each.action ?? each.entry,
      );
      for (const { stored, ...record } of batch) {
        records.set(
          stored,
          fromOlder(record, {
            entry: entryOf(record.entry, byId.get(record.entry)),
            named: ceilingOf(byId.get(documentOf(record))).username,
            others: (siblings.get(record.action ?? record.entry) ?? []).filter(({ id }) => id !== stored.id),
            writtenAt: stored._ts * 1000,
          }),
        );
      }
    }
  }
  return documents.map((each) => records.get(each) ?? parsed(recordSchema, each));
}

interface Surroundings {
  readonly entry: Entry;
  /** The username in the document that people write. */
  readonly named: string | undefined;
  /** That document's other records, in any format. */
  readonly others: readonly Document[];
  readonly writtenAt: number;
}

function fromOlder(old: Older, context: Surroundings): UserRecord {
  const shared = sharedSchema.parse(old);
  const { entry } = context;
  const { life, isOwned, renameTo, credential = credentialOf(old) } = standingOf(old, context);
  // The entry of a pruned stranger was a name that no document had.
  const document =
    old.adopted && old.leftBy === 'pruning'
      ? undefined
      : { entry: old.entry, action: old.action, slice: old.slice };
  const isReplaced =
    isOwned &&
    entry.type === 'declared' &&
    !sameUser(old, entry.spec) &&
    entry.ceiling.renamedFrom !== old.username;
  return recordSchema.parse({
    version: VERSION,
    ...shared,
    server: { secret: old.connectionSecret },
    [isOwned ? 'owner' : 'formerOwner']: document,
    life,
    isAdopted: old.adopted || life.stage === 'released',
    lockOut: lockOutOf(old, context),
    credential,
    accepted: {
      expiresAt: life.stage === 'released' ? undefined : old.expiresAt,
      limits: old.action === undefined ? undefined : limitsCopiedTo(entry),
      deletionPolicy: old.retain ? 'retain' : undefined,
      deleteAfter: old.deleteAfter,
      replacement: isReplaced ? entry.spec : undefined,
    },
    given: {
      grants: old.granted ?? (isReplaced ? [] : namesIn(entry.ceiling)),
      attributes: old.attributes,
      links: old.links ?? [],
      requiredActions: old.requiredActions,
      invitation: old.invited === undefined ? undefined : { revision: old.invited, email: old.invitedEmail },
    },
    underWay: {
      creationAt: old.intendedAt,
      renameTo,
      doubtUntil: old.doubtUntil,
      lateWrites: old.lateWrites,
      realmMissingSince: old.realmMissingSince,
      unkept: old.unkept,
    },
  });
}

/** Both formats copied a slice's limits into its entries. Format 1 copied only the roles. */
function limitsCopiedTo({ ownLimits }: Entry): SliceLimits | undefined {
  if (ownLimits?.type !== 'entry') return undefined;
  const { roles = [], clientRoles = {} } = ownLimits.adminRoles ?? {};
  return {
    ...(roles.length > 0 && { allowedRoles: roles }),
    ...(Object.keys(clientRoles).length > 0 && { allowedClientRoles: clientRoles }),
    ...ownLimits.lists,
  };
}

interface Standing {
  readonly life: Life;
  readonly isOwned: boolean;
  readonly renameTo?: string;
  readonly credential?: Credential;
}

function standingOf(old: Older, context: Surroundings): Standing {
  const { stage, userId: id, retain, retiredAt, condemnedBy: by } = old;
  const { entry, named, others } = context;
  const isNamed = (record: Older | Document): boolean =>
    record.username === entry.ceiling.username && record.realm === entry.ceiling.realm;

  // A rename was cut short between the record of the new name and the removal of the old.
  const twin = others.find((other) => id !== undefined && other.userId === id);
  const isLeftover =
    twin &&
    (twin.version
      ? !at(twin, 'underWay', 'renameTo')
      : twin.stage !== 'deleting' && (stage === 'deleting' || isNamed(twin)));
  if (id && twin && isLeftover)
    return { life: { stage: 'live', id }, isOwned: true, renameTo: String(twin.username) };

  // Pruning has never deleted from a directory, and a document that was wrong kept its replaced account past the date.
  const isPruned = old.leftBy === 'pruning' || by?.actor === 'idsync';
  const isSpared = isPruned && old.home?.type === 'directory';
  const isHeld = !old.leftBy && (entry.type === 'malformed' || named === old.username);
  const retirement = {
    retiredAt: retiredAt ?? context.writtenAt,
    until: isSpared || isHeld ? undefined : old.keptUntil,
    cause: old.leftBy ?? (isPruned ? 'pruning' : 'replacement'),
    isAbsent: old.absent,
  } as const;
  if (stage === 'retired' || stage === 'deleting') {
    const isOwned =
      entry.type === 'deleting' &&
      (stage === 'retired' ? old.leftBy === 'deletion' && old.lockOut !== 'done' : retiredAt === undefined);
    const credential = stage === 'deleting' ? { ...credentialOf(old), password: 'own' as const } : undefined;
    if (id && retain) return { life: { stage: 'released', id }, isOwned, credential };
    if (id && (stage === 'retired' || isSpared))
      return { life: { stage: 'retired', id, retirement, by }, isOwned };
    return {
      life: { stage: 'deleting', id, retirement: retiredAt === undefined ? undefined : retirement, by },
      isOwned,
    };
  }

  // A replacement that had not finished does not finish. The document keeps its first account.
  const comesFirst = (other: Document): boolean => {
    if (other === twin) return false;
    if (other.version) return other.owner !== undefined;
    if (!['intended', 'created', 'active'].includes(String(other.stage))) return false;
    const rank = (record: Older | Document): string =>
      [
        record.stage !== 'active',
        record.userId === undefined,
        isNamed(record) === (record.stage === 'active'),
      ]
        .map(Number)
        .join('') +
      String(record.realm) +
      String(record.username);
    return rank(other) < rank(old);
  };
  if (others.some(comesFirst))
    return { life: id ? { stage: 'released', id } : { stage: 'creating' }, isOwned: false };
  const earlier = twin && !twin.version ? credentialOf(parsed(olderSchema, twin)) : undefined;
  const own = credentialOf(old);
  return {
    life: id && stage === 'active' ? { stage: 'live', id } : { stage: 'creating', id },
    isOwned: true,
    // The secret of the old name is the only one yet, or else a copy that has to go.
    credential:
      earlier &&
      own.secret &&
      (own.version ? { ...own, ...keptAt(own, own.secret, ...placesOf(earlier)) } : earlier),
  };
}

function credentialOf({ secret: name, vault, strayVaults, ...old }: Older): Credential {
  return {
    password: old.password,
    revision: old.passwordRevision,
    wasRefused: old.passwordRefused,
    secret: name === undefined ? undefined : { name, vault },
    version: old.secretVersion,
    copies: name === undefined ? undefined : strayVaults?.map((each) => ({ name, vault: each || undefined })),
  };
}

/** Neither format recorded who had disabled an account. Where it may have been an administrator, only `unlock` enables it. */
function lockOutOf(old: Older, { entry, writtenAt }: Surroundings): LockOut | undefined {
  const { lockOut, enableOnce, stage } = old;
  // So that the upgrade signs nobody out. The first look takes it off an account that is enabled.
  const unknown = stage === 'active' ? ({ progress: 'begun', undo: 'never' } as const) : undefined;
  // Format 1 recorded no lock-out, and ended no session.
  if (lockOut === undefined && !enableOnce)
    return entry.ceiling.lockOut && entry.verdict?.phase === 'complete'
      ? { progress: 'paused', undo: 'whenDeclared' }
      : unknown;
  const progress = lockOut === 'done' ? 'done' : 'begun';
  if (enableOnce || stage === 'created')
    return lockOut === 'none' && !enableOnce ? undefined : { progress, undo: 'whenOver' };
  if (lockOut === 'none') return unknown;
  const wasHeld = old.lock ?? (stage === 'retired' || (old.expiresAt ?? Infinity) <= writtenAt + 1000);
  return { progress, undo: wasHeld ? 'never' : 'whenDeclared' };
}
