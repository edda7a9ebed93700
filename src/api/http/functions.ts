/** The HTTP functions. Each has a key of its own. */
export const FUNCTIONS = ['actions', 'read', 'manage'] as const;
export type FunctionName = (typeof FUNCTIONS)[number];
