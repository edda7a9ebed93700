// The email with which Keycloak invites a user.
import { quote } from '../../../reconcile/text.ts';
import type { Fault } from '../../reasons.ts';
import type { Known, Reachable } from '../facts.ts';
import type { UserRecord } from '../record.ts';
import type { Target } from '../target.ts';
import type { Step } from './steps.ts';

export function isInviteDue({ invitation, inviteRevision }: Target, record: UserRecord | undefined): boolean {
  const sent = record?.given.invitation?.revision;
  return invitation !== undefined && (sent === undefined || (inviteRevision ?? sent) !== sent);
}

/** Whether it is the invited user who chooses the password. */
export function choosesPassword({ invitation }: Target): boolean {
  return invitation?.actions.includes('UPDATE_PASSWORD') === true;
}

export function inviteFaults({ target, info }: Reachable, { record, seen }: Known): Fault[] {
  const account = seen.type === 'found' ? seen.account : undefined;
  if (!isInviteDue(target, account && record)) return [];
  const lacks = [
    !info.hasMailServer && `realm ${quote(record.realm)} has no mail server`,
    !(target.email ?? account?.email) && 'they have no email',
  ].filter(Boolean);
  const message = `user ${quote(target.username)} cannot be invited: ${lacks.join(', and ')}`;
  return lacks.length > 0 ? [{ reason: 'CannotInvite', message }] : [];
}

/** It goes on record only once it is sent, so a crash may repeat it and cannot lose it. */
export function inviteSteps(user: UserRecord, target: Target): Step[] {
  const { invitation, inviteRevision = '' } = target;
  if (invitation === undefined || !isInviteDue(target, user)) return [];
  // Else a later document with no invitation would generate a password over the one that they choose.
  const isChosen = user.credential.password === 'none' && choosesPassword(target);
  const intent = isChosen ? ({ credential: { password: 'own' } } as const) : undefined;
  const done = { given: { invitation: { revision: inviteRevision, email: target.email } } };
  return [{ subject: user, intent, write: { type: 'invite', invitation }, done, waits: true }];
}

/** For the status of an account that has all else. */
export function describeInvitation(target: Target, record: UserRecord, isDisabled: boolean): string {
  const { email, invitation } = target;
  const { email: invitedEmail = email } = record.given.invitation ?? {};
  const isDue = isInviteDue(target, record);
  if (invitation === undefined) return '';
  if (isDue && isDisabled) return 'they will be invited once they are enabled';
  return isDue || !invitedEmail || (email ?? invitedEmail) === invitedEmail
    ? 'an invitation has been sent'
    : `their invitation was sent to ${quote(invitedEmail)}; a new inviteRevision sends another`;
}
