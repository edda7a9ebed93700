import { refusal } from '../refusal.ts';

const CODES = {
  400: 'BadRequest',
  401: 'Unauthorized',
  403: 'Forbidden',
  404: 'NotFound',
  409: 'Conflict',
  410: 'Gone',
  412: 'PreconditionFailed',
  413: 'RequestEntityTooLarge',
};

export function cosmosError(status: keyof typeof CODES, message: string, substatus = 0, more = {}): Error {
  return refusal(status, { code: CODES[status], message, ...more }, { 'x-ms-substatus': String(substatus) });
}
