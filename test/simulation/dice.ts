import { seededRandom } from "../fuzz/random.js";

export class Dice {
  readonly below: (limit: number) => number;

  constructor(seed: number) {
    this.below = seededRandom(seed);
  }

  /** From 0 up to 1. */
  fraction() {
    return this.below(2 ** 30) / 2 ** 30;
  }

  /** Undefined rather than false, so that a printed world leaves it out. */
  flag(chance: number): true | undefined {
    return this.fraction() < chance || undefined;
  }

  pick<T>(items: readonly T[]): T {
    return items[this.below(items.length)];
  }

  times<T>(count: number, make: (index: number) => T): T[] {
    return Array.from({ length: count }, (_, index) => make(index));
  }
}
