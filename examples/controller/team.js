// A controller for the kind Team, which asks for one Keycloak user for each of its members.
import { BlockedError, readSettings, registerController, setting, z } from 'idsync';

const { maxMembers } = readSettings(process.env, {
  maxMembers: setting.integer('TEAM_MAX_MEMBERS', '25', 1, 1000),
});

export const team = {
  kind: 'Team',
  spec: z.object({
    slice: z.string(),
    members: z.array(z.string().regex(/^[a-z0-9]{3,40}$/, 'must be 3 to 40 lowercase letters and digits')),
    roles: z.array(z.string()).default([]),
  }),
  owns: ['SharedServiceAction'],

  async createOrUpdate({ name, spec: { slice, members, roles } }, { client, event }) {
    if (members.length > maxMembers) {
      throw new BlockedError(`a team has at most ${maxMembers} members; split it, or raise TEAM_MAX_MEMBERS`);
    }
    // A member who has left is not applied, so idsync deletes their action, and with it the user.
    for (const username of members) {
      await client.apply({
        kind: 'SharedServiceAction',
        name: `${name}-${username}`,
        labels: { team: name },
        spec: { serviceType: 'keycloak', slice, params: { ActionType: 'user', username, roles } },
      });
    }
    if (client.changed) event('Applied', 'asked for the users');

    return client.allReady
      ? { phase: 'complete', reason: 'Staffed', message: 'every member has a user' }
      : { phase: 'in-progress', reason: 'Waiting', message: 'waiting for users', after: 60_000 };
  },

  // The children go by themselves, and a team makes nothing else.
  async delete() {},
};

registerController(team);
