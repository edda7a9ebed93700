// What a reply means that is not the answer to its request.
import { PatternRefusedError, RefusedError } from '../keycloak/ports.ts';
import { ofCall, OutageError } from '../reconcile/errors.ts';
import { isRefusal } from '../reconcile/failed-call.ts';
import { listAt, textAt } from '../reconcile/json.ts';
import { truncate } from '../reconcile/text.ts';
import { failure, replyOf } from './failures.ts';
import { isKeycloaksError, type Reply } from './keycloak-answers.ts';

/** Keycloak's web server sends these with no body. They are about the one request, whoever sends them. */
const TOO_LARGE = [413, 414, 431];

/** Whether Keycloak itself has said no to this request. */
export function isRefused(reply: Reply): boolean {
  return isRefusal(reply) && (isKeycloaksError(reply) || TOO_LARGE.includes(reply.status));
}

/** For a reply that `isRefused`. `what` completes "refused to …". */
export function refusal(what: string, reply: Reply): RefusedError {
  const { status, body } = reply;
  const hint =
    status === 403
      ? "; idsync's account needs manage-users, view-realm and view-clients, and any administrative role that it gives (on Keycloak 26.4, realm-admin)"
      : '';
  const message = `Keycloak refused to ${what} (${reasonOf(reply)})${hint}`;
  if (mayBeForPattern(body)) return new PatternRefusedError(message, status);
  const fields = [body, ...listAt(body, 'errors')].flatMap((each) => textAt(each, 'field') ?? []);
  return new RefusedError(message, status, [...new Set(fields)]);
}

/** Older servers do not say which rule a new user's password breaks. */
function mayBeForPattern(body: unknown): boolean {
  return (
    textAt(body, 'error') === 'invalidPasswordRegexPatternMessage' ||
    textAt(body, 'errorMessage') === 'Password policy not met'
  );
}

export function reasonOf({ status, body }: Reply): string {
  const each = [body, ...listAt(body, 'errors')].flatMap((error) => {
    const description = textAt(error, 'error_description');
    // That description is Keycloak's filler for "see the server log".
    const text = description?.startsWith('For more') ? undefined : description;
    const parts = [textAt(error, 'field'), text ?? textAt(error, 'errorMessage') ?? textAt(error, 'error')];
    // Only the limits of a rule are shown, since its other params may hold the value.
    const limits = listAt(error, 'params').filter((each) => typeof each === 'number');
    return parts.filter(Boolean).join(': ') + (limits.length > 0 ? ` (${limits.join(', ')})` : '') || [];
  });
  return truncate([status, ...each].join(', '), 300);
}

/** For any other reply. Nothing of its body is shown, since a proxy's page may repeat the request. */
export function outage(what: string, reply: Reply): Error {
  const { status, retryAfter } = reply;
  // A server that is starting or overloaded sends these without JSON too.
  if (isKeycloaksError(reply) || status === 429 || status > 501)
    return failure('Keycloak', `Keycloak could not ${what}`, { status, code: undefined, retryAfter });
  const message = `Keycloak could not ${what}: something else answered ${status} in its place, which counts as an outage; if that lasts, check the connection secret's url`;
  return ofCall({ service: 'Keycloak' }, new OutageError(message));
}

/** For a request that got no reply. */
export function unanswered(what: string, error: unknown): Error {
  return failure('Keycloak', `Keycloak could not ${what}`, replyOf(error));
}
