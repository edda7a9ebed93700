/** Runs the work when its lane's turn comes. */
export type TakeTurn = <T>(lane: string, work: () => Promise<T>) => Promise<T>;

interface Lane {
  running: number;
  readonly waiting: (() => void)[];
}

/**
 * Shares `slots` among lanes: a free slot goes to the lane that has the fewest. A lane that has none may take
 * one of the `spare` slots, so that work which hangs in one lane cannot shut the others out.
 */
export function newLanes(slots: number, spare: number): TakeTurn {
  const lanes = new Map<string, Lane>();
  let running = 0;

  function startNext(): void {
    let next: [string, Lane] | undefined;
    for (const each of lanes) {
      if (each[1].waiting.length > 0 && each[1].running < (next?.[1].running ?? Infinity)) next = each;
    }
    if (next === undefined) return;
    const [name, lane] = next;
    if (running >= slots + (lane.running === 0 ? spare : 0)) return;
    // It goes to the back, so that equal lanes take turns.
    lanes.delete(name);
    lanes.set(name, lane);
    running++;
    lane.running++;
    lane.waiting.shift()?.();
  }

  return async (name, work) => {
    const lane = lanes.get(name) ?? { running: 0, waiting: [] };
    lanes.set(name, lane);
    await new Promise<void>((start) => {
      lane.waiting.push(start);
      startNext();
    });
    try {
      return await work();
    } finally {
      running--;
      if (--lane.running === 0 && lane.waiting.length === 0) lanes.delete(name);
      startNext();
    }
  };
}
