// The history against what the fake Keycloak has seen: no change is missing, and none is made up.

/** How the history words each write. */
const WORDS = {
  create: /^create,/,
  enable: /^enable$/,
  disable: /^disable$/,
  signOut: /^sign out$/,
  delete: /^delete$/,
  setPassword: /^set a password$/,
  removePassword: /^remove the password$/,
  grant: /^add (role|group) /,
  revoke: /^remove (role|group) /,
  update: /^(set \w+ to|(set|remove) attribute|ask for) /,
  link: /^link /,
  unlink: /^unlink /,
  invite: /^send an invitation/,
};
/** A record has the time at which its steps began, and a few stalls may come between. */
const EARLIEST = 300_000;

export function* untold(world) {
  // A restore of `state` takes the history back too.
  if (world.stateRestored) return;
  const history = world.stores.state.all().filter(({ type }) => type === 'history');
  const isOf =
    (change) =>
    ({ happening: { account } }) =>
      account?.id === change.id || change.aliases.includes(`${account?.realm}/${account?.username}`);
  for (const change of world.changes) {
    const lines = history
      .filter(isOf(change))
      .filter(({ since }) => since >= change.at - EARLIEST)
      .flatMap(({ happening: { what, perhaps = [] } }) => [...what, ...perhaps]);
    if (!lines.some((line) => WORDS[change.event].test(line)))
      yield `the history lacks ${change.event} of ${change.name}`;
  }
  for (const record of history) {
    const seen = world.changes.filter((change) => isOf(change)(record)).map(({ event }) => event);
    for (const event of ['create', 'enable', 'disable', 'setPassword', 'link', 'invite']) {
      if (record.happening.what.some((line) => WORDS[event].test(line)) && !seen.includes(event))
        yield `the history makes up ${event} of ${record.happening.account.username}`;
    }
  }
}
