// Long computations that must not hold up serving. Write one as a generator that yields after each small step.
import { setImmediate as nextTurn } from "node:timers/promises";

export type Work<T> = Generator<void, T, void>;

/** The longest that a query waits for such work. */
const SLICE_MS = 3;

/** Lets the event loop run between slices of the work. */
export async function inSlices<T>(work: Work<T>): Promise<T> {
  for (;;) {
    for (const end = performance.now() + SLICE_MS; performance.now() < end;) {
      const step = work.next();
      if (step.done) return step.value;
    }
    await nextTurn();
  }
}

/** For where nothing is being served. */
export function atOnce<T>(work: Work<T>): T {
  for (;;) {
    const step = work.next();
    if (step.done) return step.value;
  }
}
