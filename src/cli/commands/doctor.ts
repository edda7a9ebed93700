import type { Check, Checks } from '../../contract/replies.ts';
import { connect } from '../api/client.ts';
import type { Common } from '../options.ts';
import { printData, printTable, type Cell } from '../output/terminal.ts';

export async function doctor(options: Common & { output?: 'json' }): Promise<void> {
  const checks = await runChecks(options);
  if (options.output) await printData({ checks }, options.output);
  else printTable(checks.flatMap(rowsOf));
  if (checks.some(({ ok }) => !ok)) process.exitCode = 1;
}

async function runChecks(options: Common): Promise<Check[]> {
  try {
    const client = connect(options);
    const { checks } = await client.call<Checks>('GET', 'doctor');
    return [
      { name: 'API', ok: true, message: `${client.origin} takes the ${client.signsInWith}` },
      ...checks,
    ];
  } catch (error) {
    // The client's errors are all of the form "what is wrong; what to do".
    const [message = '', ...fix] = (error as Error).message.split('; ');
    return [{ name: 'API', ok: false, message, fix: fix.join('; ') }];
  }
}

function rowsOf({ name, ok, message, fix }: Check): Cell[][] {
  const verdict: Cell = ok ? { text: 'ok', colour: 'green' } : { text: 'FAIL', colour: 'red' };
  return [[verdict, name, message], ...(fix ? [['', '', `fix: ${fix}`]] : [])];
}
