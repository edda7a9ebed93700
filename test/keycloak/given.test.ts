import { expect, test } from 'vitest';
import { effective } from '../../src/keycloak/access/effective.ts';
import { withGiven } from '../../src/keycloak/access/given.ts';

const EDITOR = { type: 'role', name: 'editor', id: '1' } as const;
const owner = (grants) => ({
  document: 'KeycloakUser:ann',
  grants,
  owner: { lockOut: false, isValid: true },
});
const LOAN = { document: 'Assignment:a', grants: { roles: ['editor'] } };

test.each([
  ['she lacks it', {}, [], [], true],
  ['she had it by hand', {}, [], [EDITOR], false],
  ['her entry once gave it', {}, [EDITOR], [EDITOR], false],
  ['her entry once gave it, and she has lost it since', {}, [EDITOR], [], true],
  ['she had it, and her own list leaves it out', { roles: [] }, [], [EDITOR], true],
  ['her own list has it too, for now', { roles: ['editor'] }, [], [], true],
  ['her own list has it too, and gave it first', { roles: ['editor'] }, [EDITOR], [EDITOR], false],
])('whether a role is only lent when %s', (_, lists, given, held: any, isLent) => {
  const access = effective([owner(lists), LOAN], {}, 0);
  const after = withGiven({ access, given, target: { grants: [EDITOR as any] } }, held);
  expect(after.some(({ lentBy }) => lentBy)).toBe(isLent);
});
