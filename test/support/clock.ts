import { setTimeout as sleep } from "node:timers/promises";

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

  /** Fires the timers on the way, and after each leaves loopback a moment to carry what it sent. */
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

/** Enough rounds of the event loop for an exchange between sockets of this process, however slow the machine. */
export async function settle() {
  for (let round = 0; round < 60; round++) await new Promise((resolve) => setImmediate(resolve));
  await sleep(0);
}
