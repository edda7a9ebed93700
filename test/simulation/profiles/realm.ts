// The realm and the cast of a run with profiles, and the API through which people write its documents.
import { backendOf } from '../../../src/api/backend.ts';
import { put } from '../../../src/api/resources/put.ts';
import { remove } from '../../../src/api/resources/remove.ts';
import { answerAssignment } from '../../../src/keycloak/assignment/answer.ts';
import { Refusal } from '../../../src/kind/refusal.ts';
import { requestRun } from '../../../src/runtime/records.ts';
import { writersOf } from '../writers.ts';
import { ACTION, ADMINISTRATIVE, ASSIGNMENT, PROFILE, SLICE, USER } from './documents.ts';

const caller = (actor, digit) => ({ actor, principal: `${digit.repeat(8)}-1111-4111-8111-111111111111` });
export const [ASKER, BOSS, DEPUTY] = [caller('asker', '1'), caller('boss', '2'), caller('deputy', '3')];
/** An approver who has an account in the realm too. */
export const SAM = caller('sam', '4');
export const KEY = { actor: 'ops', key: 'manage' };
export const APPROVERS = [BOSS, DEPUTY, SAM].map(({ principal }) => principal);

/** Each profile has one role that nothing else gives, and that no edit takes out. */
export const MARKS = {
  sales: 'seller',
  payroll: 'payer',
  review: 'reviewer',
  'prod-ops': 'deployer',
  'on-call': 'pager',
};
export const IN_SHOP = { keycloak: 'sso', realm: 'shop' };
export const profile = (name, { roles = [], ...fields }: any = {}) => ({
  ...IN_SHOP,
  roles: [MARKS[name], ...roles],
  ...fields,
});
export const slice = (fields = {}) => ({
  serviceType: 'keycloak',
  ...IN_SHOP,
  allowedRoles: ['viewer', 'editor', 'seller', 'payer', 'reviewer'],
  allowedClientRoles: { app: ['read'] },
  allowedGroups: ['/staff'],
  allowedAttributes: ['team'],
  allowedProfiles: ['sales', 'payroll', 'review'],
  ...fields,
});
export const SIDE = slice({ allowedRoles: ['viewer', 'editor'], allowedProfiles: undefined });

/** cat is an action's user, and the other declared people have entries. */
export const kindOf = (person) => (person === 'cat' ? ACTION : USER);
export const declared = (person, fields = {}) =>
  kindOf(person) === ACTION
    ? { serviceType: 'keycloak', slice: 'main', params: { ActionType: 'user', username: person, ...fields } }
    : { ...IN_SHOP, username: person, ...fields };

export const heldBy = ({ keycloak }, account): string[] =>
  keycloak.offered
    .filter(({ id, name }) => account.grants.has(id) && name !== 'default')
    .map(({ name }) => name);

/** A refusal is the API's answer, and no failure of the run. */
const refusalOf = (work: Promise<unknown>): Promise<Refusal | undefined> =>
  work.then(
    () => undefined,
    (error) => (error instanceof Refusal ? error : Promise.reject(error)),
  );

export function openRealm(world, realmFields = {}) {
  const { keycloak, stores } = world;
  const roles = [...Object.values(MARKS), 'keyholder', 'outsider'];
  const management = { id: 'client-management', name: 'realm-management' };
  keycloak.offered.push(
    ...roles.map((name) => ({ type: 'role', id: `role-${name}`, name, composite: false })),
    { type: 'clientRole', id: 'admin', name: ADMINISTRATIVE, composite: false, client: management },
  );
  const writers = writersOf(world);
  const sso = {
    connectionSecret: 'dev',
    realms: [
      { name: 'shop', prune: 'owned', deleteAfter: '1d', ...realmFields },
      { name: 'lab', prune: 'owned' },
    ],
  };
  writers.apply('Keycloak', 'sso', sso);
  writers.apply(SLICE, 'main', slice());
  writers.apply(SLICE, 'side', SIDE);

  const { api } = writers;
  const backend = backendOf({ runtime: api.runtime, keycloak: api, passes: [], settings: {} } as any);
  const addressOf = (kind, name) => ({
    kind: backend.kinds.find((each) => each.kind === kind)!,
    partition: 'default',
    name,
  });
  const get = (kind, name) => stores.services.get('default', `${kind}:${name}`);

  return {
    writers,
    sso,
    get,
    /** The API's calls answer at once, so nothing gets in between. Each gives the refusal, if there is one. */
    put(kind, name, spec, origin: any = ASKER) {
      const metadata = { name, labels: { environment: 'dev' } };
      const input = JSON.parse(JSON.stringify({ apiVersion: 'idsync/v1', kind, metadata, spec }));
      world.trace?.(`WORKLOAD put ${kind} ${name} by ${origin.actor} ${JSON.stringify(spec)}`);
      return refusalOf(put(backend, addressOf(kind, name), input, { dryRun: false, origin }));
    },
    delete(kind, name, force = false) {
      world.trace?.(`WORKLOAD delete ${kind} ${name}${force ? ' by force' : ''}`);
      return refusalOf(remove(backend, addressOf(kind, name), { force, origin: ASKER }));
    },
    async answer(name, verb, by) {
      const document = get(ASSIGNMENT, name);
      const answer = world.without?.answerAssignment ?? answerAssignment;
      const refusal = await refusalOf(answer(api, document, { verb, by }));
      world.trace?.(`WORKLOAD ${verb} ${name} by ${by.actor}: ${refusal?.message ?? 'accepted'}`);
      world.onAnswer?.(name, verb, by, refusal);
      if (!refusal)
        await requestRun(api.runtime, 'Keycloak', { partition: 'default', name: document.id }, {});
      return refusal;
    },
    giveByHand(account, grant) {
      world.trace?.(`WORKLOAD give ${account.username} ${grant} by hand`);
      account.grants.add(keycloak.offered.find(({ name }) => name === grant).id);
      (account.story.byHand ??= new Set()).add(grant);
    },
    /** Nobody restores a database under a running app. */
    restore(container, backup) {
      const { past } = world;
      world.trace?.(`WORKLOAD restore ${container}`);
      for (const instance of world.instances.slice()) instance.crash();
      past.isRestoring = true;
      for (const { partitionKey, id } of stores[container].all()) stores[container].drop(partitionKey, id);
      for (const document of backup) stores[container].put(document);
      past.isRestoring = false;
      if (container === 'services') past.noteServicesRestored(backup);
      else past.noteStateRestored();
    },
    /** Profiles that match everybody, and are for another realm, environment or namespace. */
    addForeignProfiles() {
      const spec = { ...IN_SHOP, roles: ['outsider'], members: { team: ['red', 'blue'] } };
      writers.apply(PROFILE, 'of-lab', { ...spec, realm: 'lab' });
      writers.apply(PROFILE, 'of-prod', spec, { environment: 'prod' });
      const { metadata, ...rest } = get(PROFILE, 'of-lab');
      const id = `${PROFILE}:of-others`;
      stores.services.put({
        ...rest,
        id,
        partitionKey: 'others',
        metadata: { ...metadata, name: 'of-others' },
        spec,
      });
    },
  };
}
