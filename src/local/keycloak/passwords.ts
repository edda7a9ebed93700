import { createHmac, randomUUID } from 'node:crypto';
import { refusal } from '../refusal.ts';
import { unsupported } from './errors.ts';
import type { CredentialInput } from './inputs.ts';
import type { User } from './store.ts';

interface Rule {
  name: string;
  message: string;
  holds(password: string, n: string, user: User): boolean;
}

const atLeast = (name: string, kind: RegExp, what: string): Rule => ({
  name,
  message: `must contain at least N ${what}`,
  holds: (password, n) => (password.match(kind)?.length ?? 0) >= Number(n),
});

const RULES = new Map<string, Rule>(
  Object.entries<Rule>({
    length: {
      name: 'MinLength',
      message: 'minimum length N',
      holds: (password, n) => password.length >= Number(n),
    },
    maxLength: {
      name: 'MaxLength',
      message: 'maximum length N',
      holds: (password, n) => password.length <= Number(n),
    },
    digits: atLeast('MinDigits', /\p{Nd}/gu, 'numerical digits'),
    specialChars: atLeast('MinSpecialChars', /[^\p{L}\p{Nd}]/gu, 'special characters'),
    upperCase: atLeast('MinUpperCaseChars', /\p{Lu}/gu, 'upper case characters'),
    lowerCase: atLeast('MinLowerCaseChars', /\p{Ll}/gu, 'lower case characters'),
    // JavaScript's patterns, which agree with Java's on the common syntax.
    regexPattern: {
      name: 'RegexPattern',
      message: 'fails to match regex pattern(s)',
      holds: (password, pattern) => new RegExp(`^(?:${pattern})$`, 'u').test(password),
    },
    notUsername: {
      name: 'NotUsername',
      message: 'must not be equal to the username',
      holds: (password, _, user) => password.toLowerCase() !== user.username,
    },
    passwordHistory: {
      name: 'History',
      message: 'must not be equal to any of last N passwords',
      holds: (password, n, user) => !user.password?.hashes.slice(0, Number(n)).includes(hash(user, password)),
    },
  }),
);

export function parsePolicy(policy: string | undefined): { rule: Rule; n: string }[] {
  return (policy ? policy.split(' and ') : []).map((term) => {
    const [, name = '', n = ''] = /^([^(]*)(?:\((.*)\))?/.exec(term.trim()) ?? [];
    return { rule: RULES.get(name) ?? unsupported(`the password policy ${name}`), n };
  });
}

export function withPassword(user: User, { value, temporary }: CredentialInput, policy?: string): User {
  if (!value.trim()) throw refusal(400, { error: 'Empty password not allowed' });
  const broken = parsePolicy(policy).find(({ rule, n }) => !rule.holds(value, n, user));
  if (broken) {
    throw refusal(400, {
      error: `invalidPassword${broken.rule.name}Message`,
      error_description: `Invalid password: ${broken.rule.message.replace('N', broken.n)}.`,
    });
  }
  const hashes = [hash(user, value), ...(user.password?.hashes ?? [])];
  return {
    ...user,
    password: { id: user.password?.id ?? randomUUID(), createdDate: Date.now(), hashes },
    requiredActions: temporary
      ? [...new Set([...user.requiredActions, 'UPDATE_PASSWORD'])]
      : user.requiredActions,
  };
}

export function hasPassword(user: User, password: string): boolean {
  return user.password?.hashes[0] === hash(user, password);
}

// Fast on purpose: these passwords open only the stand-in.
function hash(user: User, password: string): string {
  return createHmac('sha256', user.id).update(password).digest('base64');
}
