// How a step changes a record.
import { sameJson } from '../../../reconcile/json.ts';
import type { Holding, Life, Retirement, UserRecord } from '../record.ts';

/** The Functions host ends a run after this long, so no write of a stalled one comes later. */
export const DOUBT = 30 * 60_000;

type Grouped = 'credential' | 'accepted' | 'given' | 'underWay';
type Stage<Each = Life> = Each extends Life ? Omit<Each, 'id'> : never;

/** It leaves alone what it does not name, within the record's groups too. An undefined value removes a field. */
export type Patch = Partial<Omit<UserRecord, Grouped | 'life' | 'holdings'>> & {
  readonly [Group in Grouped]?: Partial<UserRecord[Group]>;
} & {
  /** These two are apart, since a plan sets the stage of an account that has no id yet. */
  readonly life?: Stage;
  readonly id?: string;
  readonly holdings?: Readonly<Record<string, Holding | undefined>>;
};

export function patched(record: UserRecord, ...patches: readonly (Patch | undefined)[]): UserRecord {
  return patches.reduce<UserRecord>((before, { id = before.life.id, ...patch } = {}) => {
    const holdings = Object.entries({ ...before.holdings, ...patch.holdings }).filter(
      (each): each is [string, Holding] => each[1] !== undefined,
    );
    return {
      ...before,
      ...patch,
      life: { ...(patch.life ?? before.life), id } as Life,
      credential: { ...before.credential, ...patch.credential },
      accepted: { ...before.accepted, ...patch.accepted },
      given: { ...before.given, ...patch.given },
      underWay: { ...before.underWay, ...patch.underWay },
      holdings: holdings.length > 0 ? Object.fromEntries(holdings) : undefined,
    };
  }, record);
}

export function changes(record: UserRecord, patch: Patch): boolean {
  return !sameJson(record, patched(record, patch));
}

export type Identity = Pick<UserRecord, 'keycloak' | 'realm' | 'username' | 'environment' | 'server'>;

/** For an account that idsync has given nothing. It is one that idsync found, unless it is `creating`. */
export function newRecord(
  { keycloak, realm, username, environment, server }: Identity,
  life: Life,
): UserRecord {
  const isAdopted = life.stage !== 'creating';
  return {
    version: 3,
    keycloak,
    realm,
    username,
    environment,
    server,
    life,
    isAdopted,
    credential: { password: isAdopted ? 'own' : 'none' },
    accepted: {},
    given: { grants: [], attributes: [], links: [], requiredActions: [] },
    underWay: {},
  };
}

export function isInUse({ life }: UserRecord): boolean {
  return life.stage === 'creating' || life.stage === 'live';
}

/** Also while the retired account is being deleted. */
export function retirementOf({ life }: UserRecord): Retirement | undefined {
  return 'retirement' in life ? life.retirement : undefined;
}

/** A stranger who is on record for an assignment alone. That declares nobody, so they are pruned like any other. */
export function isOnlyAssigned({ life, lock, holdings }: UserRecord): boolean {
  return life.stage === 'stranger' && !lock && holdings !== undefined;
}
