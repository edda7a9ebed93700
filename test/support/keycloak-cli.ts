import { expect } from 'vitest';
import { start } from '../cli/running.ts';

/** The built command, pointed at an app from `useKeycloakApp` and at a tenant's namespace. */
export function cliFor(app, { namespace }, env = {}) {
  /** Gives the exit code and what was printed. `documents` are its standard input, for `-f -`. */
  function run(line, documents = []) {
    const args = line.split(' ');
    const scope = args.includes('-A') ? [] : ['-n', namespace];
    const input = documents.map((document) => JSON.stringify(document)).join('\n---\n');
    return start([...args, ...scope, '--dir', app.dir], { input, env }).done;
  }

  /** Gives the standard output of a command that must end with this code. */
  async function exits(expected, line, documents?) {
    const { code, stdout, stderr } = await run(line, documents);
    expect(code, stdout + stderr).toBe(expected);
    return stdout;
  }
  const ok = (line, documents?) => exits(0, line, documents);
  const json = async (line, documents?) => JSON.parse(await ok(`${line} -o json`, documents));

  return { run, exits, ok, json };
}
