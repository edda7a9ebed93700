// The plan is what happens: while no trigger fires, things are changed, planned, and then left to the pass.
import { preview } from '../../src/keycloak/realm/preview.ts';
import { KEYCLOAK } from '../../src/keycloak/kinds.ts';
import { requestRun } from '../../src/runtime/records.ts';
import { parseResource } from '../../src/runtime/resources.ts';
import { round } from './outcome.ts';

/** The writes to Keycloak that a line of the plan stands for, in the words of the fake server. */
const LINES: [RegExp, string][] = [
  [/^(create|enable|disable|delete)(,|$)/, '$1'],
  [/^sign out$/, 'signOut'],
  [/^(link|unlink) /, '$1'],
  [/^send an invitation/, 'invite'],
  [/^set a password$/, 'setPassword'],
  [/^remove the password$/, 'removePassword'],
  [/^add (role|group) "(.*?)"/, 'grant $2'],
  [/^remove (role|group) "(.*?)"/, 'revoke $2'],
  [/^(set|remove|ask for) (?!a password|the password)/, 'update'],
];

function foretold(details: string[]): string[] {
  return details.flatMap((line) => {
    const [pattern, event] = LINES.find(([each]) => each.test(line)) ?? [];
    return pattern ? line.match(pattern)![0].replace(pattern, event!) : [];
  });
}

/** The plan has a line for each field, while one update sets them all, and so does a creation. */
const merged = (events: string[]) =>
  events.filter((event, index) => event !== 'update' || !['update', 'create'].includes(events[index - 1]));

export function planOf({ clock, stores, instances }) {
  const document = stores.services.get('default', 'Keycloak:sso');
  return clock.run(
    preview(instances[0].keycloak, (parseResource(KEYCLOAK, document) as any).value, document),
  );
}

export async function comparePlan(world, disturb: () => void) {
  if (world.oracle.now().audits) await comparePlanWithPass(world, disturb);
}

/** Returns the writes that the pass has made. */
export async function comparePlanWithPass(world, disturb: () => unknown) {
  const { clock, instances } = world;
  const { keycloak: options } = instances[0];
  async function audit() {
    await clock.run(
      requestRun(
        options.runtime,
        'Keycloak',
        { partition: 'default', name: 'Keycloak:sso' },
        { force: true },
      ),
    );
    for (let turn = 0; turn < 2; turn++) await round(world);
  }
  world.frozen = true;
  await clock.advance(10_000);
  await audit();

  await disturb();
  world.done = [];
  world.renames = [];
  const startedAt = clock.now();
  const plan = await planOf(world);
  if (world.done.length > 0) world.violate('planning changed the realm');
  await audit();
  // Time stands still here, so an entry that ran just before its name was freed would back off for ever.
  if ([...departures(world, plan, startedAt)].length > 0) await audit();
  for (const each of departures(world, plan, startedAt)) world.violate(each);
  world.compared = (world.compared ?? 0) + world.done.length;
  const { done } = world;
  world.done = undefined;
  return done;
}

/** For a world with no oracle of owners. */
const NO_RIVALS = { claimants: (_name): string[] => [], now: () => ({ wishes: [] as any[] }) };

/** Where the writes that have been made since the plan are not the plan's. */
function* departures({ done, renames, clock, oracle = NO_RIVALS }, plan, startedAt) {
  const planned = new Map<string, string[]>();
  for (const { realm, username, details } of plan.changes)
    planned.set(`${realm}/${username}`, [
      ...(planned.get(`${realm}/${username}`) ?? []),
      ...foretold(details),
    ]);
  const namesIn = (pattern) =>
    plan.problems
      .filter(({ message }) => pattern.test(message))
      .map(({ realm, username }) => `${realm}/${username}`);
  // The plan does not follow a freed email to whoever waits for it.
  const waiting = namesIn(
    /already (asks|belongs|linked)|waiting for|which is missing|name is free|cannot be renamed|movedFrom/,
  ).map((name) => name.split('/')[1]);
  // Nor can it tell who wins a race, and so whose earlier account is retired.
  const racers = namesIn(/already asks/).flatMap((name) => oracle.claimants(name));
  // Nor does it follow an account that has yet to be made to the document that waits to take it.
  const sources = [...planned].flatMap(([name, events]) =>
    events.includes('create') ? oracle.claimants(name) : [],
  );
  for (const { id, movedFrom } of oracle.now().wishes)
    if (sources.includes(movedFrom)) racers.push(id, movedFrom);
  const isUnforeseeable = (name) =>
    waiting.includes(name.split('/')[1]) || oracle.claimants(name).some((id) => racers.includes(id));

  for (const name of new Set<string>([...planned.keys(), ...done.map((each) => each.name)])) {
    // A renamed account's steps go by either of its names, so their order is lost.
    const names: string[] = [...renames, ...done.map(({ aliases }) => aliases)].find(
      (all) => all.length > 1 && all.includes(name),
    ) ?? [name];
    const tidy = (events: string[]) => (names.length > 1 ? [...new Set(events)].sort() : merged(events));
    const actual = tidy(
      done
        .filter((each) => names.includes(each.name))
        .flatMap(({ event, grants }) => grants?.map((grant) => `${event} ${grant.name}`) ?? event),
    );
    const expected = tidy(names.flatMap((each) => planned.get(each) ?? []));
    // A time that runs out while the pass works is no part of the plan.
    const ranOut =
      clock.now() > startedAt &&
      ['delete', 'disable,signOut'].some((more) => actual.join() === [...expected, more].join());
    if (actual.join() !== expected.join() && !ranOut && !names.some(isUnforeseeable))
      yield `the plan for ${name} was [${expected.join(', ')}], and the pass did [${actual.join(', ')}]`;
  }
}
