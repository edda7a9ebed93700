#!/usr/bin/env node
import { CommanderError } from 'commander';
import { Misuse } from './options.ts';
import { program } from './program.ts';
import { tell } from './output/terminal.ts';

// The reader has seen enough, as with `| head`.
process.stdout.on('error', (error: NodeJS.ErrnoException) => process.exit(error.code === 'EPIPE' ? 0 : 1));

try {
  await program().parseAsync();
} catch (error) {
  if (error instanceof CommanderError) process.exitCode = error.exitCode === 0 ? 0 : 2;
  else {
    const errors: unknown[] = error instanceof AggregateError ? error.errors : [error];
    for (const each of errors) tell(`error: ${each instanceof Error ? each.message : String(each)}`);
    process.exitCode = error instanceof Misuse ? 2 : 1;
  }
}
