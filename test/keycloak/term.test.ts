// When an assignment begins and ends. The rules are pure, so these need no store.
import * as fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import {
  advance,
  approved,
  ended,
  LAPSE,
  newRecord,
  standingOf,
} from '../../src/keycloak/assignment/term.ts';
import { timestamp } from '../../src/reconcile/time.ts';

const HOUR = 3_600_000;
const START = Date.UTC(2030, 0, 1);
const ANN = { keycloak: 'sso', realm: 'shop', username: 'ann', id: '1' };
const BOSS = { actor: 'boss', principal: 'b' };

/** One bound assignment, whose spec, profile and clock a test changes. */
function assignment(spec, rules = {}, earlier?) {
  const t = {
    now: START,
    spec,
    rules: { roles: ['editor'], ...rules } as any,
    told: undefined as any,
    record: undefined as any,
    facts(): any {
      const full = { username: 'ann', profile: 'prod', ...t.spec };
      const request = { rid: 'r', environment: 'dev', hash: JSON.stringify(full), spec: full, told: t.told };
      const grants = { roles: t.rules?.roles, clientRoles: {}, groups: [] };
      return {
        request,
        offer: t.rules && { ...ANN, grants, profile: { name: 'prod', ...t.rules } },
        now: t.now,
      };
    },
    /** Changes things, lets some hours pass first, and looks. */
    next(change = {}, hours = 0) {
      Object.assign(t, change, { now: t.now + hours * HOUR });
      t.record = advance(t.record, t.facts());
      return t.standing();
    },
    approve() {
      t.record = approved(t.record, BOSS, t.facts());
      return t.standing();
    },
    standing: () => ({
      ...standingOf(t.record, t.facts(), 'ann'),
      hours: (t.record.term?.ends - START) / HOUR,
    }),
  };
  t.record = { ...newRecord(t.facts().request, earlier, START), account: ANN };
  t.next();
  return t;
}

describe('its end', () => {
  test.each([
    [{ duration: '4h' }, 'active', 4],
    [{ expiresAt: timestamp(START + 2 * HOUR) }, 'active', 2],
    [{ startsAt: timestamp(START + HOUR), duration: '4h' }, 'scheduled', 5],
    [{ startsAt: timestamp(START - HOUR), duration: '4h' }, 'active', 3],
    [{ expiresAt: timestamp(START) }, 'ended', NaN],
  ])('follows from %j', (spec, state, hours) => {
    expect(assignment(spec).standing()).toMatchObject({ state, hours });
  });

  test('is moved by a new spec, and never later by one that it has had', () => {
    const t = assignment({ duration: '4h' });
    expect(t.next({ spec: { duration: '8h' } }, 1).hours).toBe(8);
    expect(t.next({ spec: { duration: '3h' } }).hours).toBe(3);
    expect(t.next({ spec: { duration: '8h' } })).toMatchObject({ hours: 3, isOldFile: true });
  });

  test('is final, even if nobody has looked before the edit', () => {
    expect(assignment({ duration: '1h' }).next({ spec: { duration: '8h' } }, 2).state).toBe('ended');
  });

  test('comes while its profile is missing', () => {
    expect(assignment({ duration: '1h' }).next({ rules: undefined }, 1).state).toBe('ended');
  });

  test('follows a maxDuration down, and not up again', () => {
    const t = assignment({ duration: '8h' }, { maxDuration: '8h' });
    expect(t.next({ rules: { maxDuration: '2h' } }).hours).toBe(2);
    expect(t.next({ rules: { maxDuration: '8h' } }).hours).toBe(2);
  });

  test.each([{}, { duration: '9h' }, { expiresAt: timestamp(START + 9 * HOUR) }])(
    'must be within maxDuration, so %j does not begin, even later',
    (spec) => {
      const t = assignment(spec, { maxDuration: '8h' });
      expect(t.next({}, 2)).toMatchObject({ state: 'pending', fault: { reason: 'TooLong' } });
    },
  );

  test('stays for a later document with the same spec, but not with another, or one that must be approved', () => {
    const gone = { ...ended(assignment({ duration: '1h' }).record, 'deleted', START), isGone: true };
    expect(assignment({ duration: '1h' }, {}, gone).standing().state).toBe('ended');
    expect(assignment({ duration: '2h' }, {}, gone).standing().state).toBe('active');
    expect(assignment({ duration: '1h' }, { approvers: ['b'] }, gone).standing().state).toBe('pending');
  });
});

describe('an approval', () => {
  const rules = { roles: ['editor'], approvers: ['b'] };

  test('starts the clock', () => {
    const t = assignment({ duration: '4h' }, rules);
    expect(t.next({}, 3)).toMatchObject({ state: 'pending', awaitsApproval: true });
    expect(t.approve()).toMatchObject({ state: 'active', hours: 7, awaitsApproval: false });
  });

  test('that never comes lets the request lapse', () => {
    const t = assignment({ duration: '4h' }, rules);
    expect(t.next({}, LAPSE / HOUR - 1).state).toBe('pending');
    t.next({}, 1);
    expect(t.record.end.why).toBe('lapsed');
  });

  test.each([
    [{ spec: { duration: '8h' } }, { hours: 8 }],
    [{ spec: {} }, { hours: NaN }],
    [{ rules: { ...rules, roles: ['editor', 'admin'] } }, { gives: { roles: ['editor', 'admin'] } }],
  ])('does not cover the edit %j, which needs another', (edit, afterwards) => {
    const t = assignment({ duration: '4h' }, rules);
    t.approve();
    expect(t.next(edit, 1)).toMatchObject({ hours: 4, gives: { roles: ['editor'] }, awaitsApproval: true });
    expect(t.approve()).toMatchObject({ ...afterwards, awaitsApproval: false });
  });

  test('covers an edit that narrows, and no other profile or person', () => {
    const t = assignment({ duration: '4h' }, rules);
    t.approve();
    expect(t.next({ spec: { duration: '2h' } })).toMatchObject({ hours: 2, awaitsApproval: false });
    expect(t.next({ spec: { duration: '2h', profile: 'other' } }).state).toBe('pending');
    expect(t.next({ spec: { duration: '2h', username: 'bob' } }).fault.reason).toBe('AccountChanged');
  });

  test('cannot be written into a status', () => {
    const told = {
      state: 'active',
      approvedBy: 'boss',
      startsAt: timestamp(START),
      record: { revision: 9, bornAt: START },
    };
    expect(assignment({ duration: '4h' }, rules).next({ told })).toMatchObject({ state: 'pending' });
  });
});

test('whatever is edited, looking again changes nothing, and an approved term is never outlasted', async () => {
  const duration = fc.constantFrom('1h', '4h', '9h', undefined);
  const edit = fc.oneof(
    fc.record({ spec: fc.record({ duration, reason: fc.constantFrom('a', 'b') }) }),
    fc.record({
      rules: fc.option(fc.record({ approvers: fc.constant(['b']), maxDuration: duration }), {
        nil: undefined,
      }),
    }),
  );
  await fc.assert(
    fc.property(fc.array(fc.tuple(edit, fc.nat(2))), (edits) => {
      const t = assignment({ duration: '4h' }, { approvers: ['b'] });
      t.approve();
      for (const [change, hours] of edits) {
        expect(t.next(change, hours).hours).toBeLessThanOrEqual(4);
        expect(advance(t.record, t.facts())).toEqual(t.record);
      }
    }),
    { seed: 25, numRuns: 300 },
  );
});

test('one that finds no account lapses too, but not before its start', () => {
  const lapsed = (spec) => {
    const t = assignment(spec);
    t.record = newRecord(t.facts().request, undefined, START);
    t.next();
    return t.next({}, LAPSE / HOUR).state;
  };
  expect([lapsed({}), lapsed({ startsAt: timestamp(START + 2 * LAPSE) })]).toEqual(['ended', 'pending']);
});
