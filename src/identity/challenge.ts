/** A scheme, or one of its parameters. A quoted value may hold anything, commas and other schemes too. */
const PART = /([^\s,="]+)(?:\s*=(?:\s*"((?:[^"\\]|\\.)*)"|([^\s,]*)))?/g;
const AUTHORITY = /^https:\/\/[^/"\s]+\/([0-9a-z][0-9a-z.-]{0,252})\/?$/i;

/** The tenant in `Bearer authorization="https://AUTHORITY/TENANT"`. Nothing else in a challenge is trusted. */
export function tenantInChallenge(header: string): string {
  let scheme = '';
  for (const [, name = '', quoted, bare] of header.matchAll(PART)) {
    const value = quoted ?? bare;
    if (value === undefined) scheme = name;
    const isAuthority = /^bearer authorization$/i.test(`${scheme} ${name}`);
    const tenant = isAuthority ? AUTHORITY.exec(value ?? '')?.[1] : undefined;
    if (tenant !== undefined) return tenant;
  }
  throw new Error('the data plane\'s challenge is not Bearer authorization="https://AUTHORITY/TENANT"');
}
