// Which branches of the planners the seeds reach, by V8's own block coverage. Start it before the planners are loaded.
import { readFileSync } from 'node:fs';
import { Session } from 'node:inspector/promises';
import { fileURLToPath } from 'node:url';

const PLANNER = /\/src\/keycloak\/((account\/plan|access)\/[\w-]+|realm\/prune-plan|action\/rules)\.ts$/;

export async function startCoverage() {
  const session = new Session();
  session.connect();
  await session.post('Profiler.enable');
  await session.post('Profiler.startPreciseCoverage', { callCount: true, detailed: true });

  /** Each branch that no seed has taken, as FILE:LINE and its text. */
  return async (): Promise<string[]> => {
    const { result } = await session.post('Profiler.takePreciseCoverage');
    return result
      .filter(({ url }) => PLANNER.test(url))
      .flatMap(({ url, functions }) => {
        const source = readFileSync(fileURLToPath(url), 'utf8');
        const missed = functions.flatMap(({ ranges }) => ranges).filter(({ count }) => count === 0);
        return missed.map(({ startOffset, endOffset }) => {
          const line = source.slice(0, startOffset).split('\n').length;
          const text = source.slice(startOffset, endOffset).replace(/\s+/g, ' ').trim();
          return `${PLANNER.exec(url)![1]}.ts:${line} ${text.slice(0, 80)}`;
        });
      });
  };
}
