import { setImmediate as nextTurn } from "node:timers/promises";

/** A clock that moves only when it is told to. */
export class ManualClock {
  private time = 0;
  private readonly timers = new Set<{ at: number; callback: () => void }>();

  now() {
    return this.time;
  }

  after(ms, callback) {
    const timer = { at: this.time + ms, callback };
    this.timers.add(timer);
    return () => void this.timers.delete(timer);
  }

  /** Fires the timers on the way, and after each waits until what it sent has been dealt with. */
  async advance(ms) {
    const end = this.time + ms;
    for (;;) {
      const [next] = [...this.timers].filter(({ at }) => at <= end).sort((a, b) => a.at - b.at);
      if (!next) break;
      this.timers.delete(next);
      this.time = next.at;
      next.callback();
      await settle();
    }
    this.time = end;
  }

  /** Lets time pass as it does for a frozen process: the timers that fall due meanwhile fire late, at the next `advance`. */
  pause(ms) {
    this.time += ms;
    for (const timer of this.timers) timer.at = Math.max(timer.at, this.time);
  }

  /** Moves on until the promise is settled. Resolves to its value and the time that it took. */
  async runUntil<T>(promise: Promise<T>, limit = 10_000): Promise<[T, number]> {
    const start = this.time;
    let done = false;
    const watched = promise.finally(() => (done = true));
    watched.catch(() => {});
    await settle();
    while (!done && this.time - start < limit) await this.advance(10);
    return [await watched, this.time - start];
  }
}

/** How many calls of `settle` wait for the next turn. Their own immediates are no sign of work. */
let settling = 0;

/**
 * Waits until this process is idle: a whole turn of the event loop finds no socket ready, and no connect, write, file
 * request or immediate is under way. Loopback delivers within the call that sends, so every exchange between sockets of
 * this process is then over, however many hops it had. It does not wait for timers, threads or other processes.
 */
export async function settle() {
  // The first turn may be a part of one, which has already polled.
  for (let idleTurns = 0; idleTurns < 2;) {
    const before = eventsHandled();
    settling++;
    await nextTurn();
    settling--;
    idleTurns = eventsHandled() === before && !hasRequests() ? idleTurns + 1 : 0;
  }
}

function eventsHandled() {
  return performance.nodeTiming.uvMetricsInfo.events;
}

function hasRequests() {
  const resources = process.getActiveResourcesInfo();
  const immediates = resources.filter((kind) => kind === "Immediate").length;
  return immediates > settling || resources.some((kind) => /Req|ConnectWrap|WriteWrap|SendWrap/.test(kind));
}
