import { kept } from "./ledger.js";

/** Above the clients, suffixes or groups of names that a real log has. */
const MAX_KEYS = 20_000;

/** A table with a limit. When it is full the lighter half goes, so that what matters stays, though counted short. */
export class Tally<T> {
  /** Whether anything had to go. */
  overflowed = false;
  private entries = new Map<string, T>();

  constructor(
    private readonly create: () => T,
    private readonly weight: (value: T) => number,
    private readonly maxKeys = MAX_KEYS,
  ) {}

  /** The value of `key`, made if it is new. */
  at(key: string): T {
    let value = this.entries.get(key);
    if (value !== undefined) return value;
    if (this.entries.size >= this.maxKeys) {
      const byWeight = [...this.entries].sort(([, a], [, b]) => this.weight(b) - this.weight(a));
      this.entries = new Map(byWeight.slice(0, this.maxKeys >> 1));
      this.overflowed = true;
    }
    this.entries.set(kept(key), (value = this.create()));
    return value;
  }

  get(key: string): T | undefined {
    return this.entries.get(key);
  }

  get size(): number {
    return this.entries.size;
  }

  /** Heaviest first, and equal ones by key. */
  sorted(): [string, T][] {
    return [...this.entries].sort(([p, a], [q, b]) => this.weight(b) - this.weight(a) || byText(p, q));
  }
}

export function byText(a: string, b: string): number {
  return a < b ? -1 : Number(a > b);
}

/** The first few of the texts that it is given, in sorted order, so that it holds the same whatever order they come in. */
export class Few {
  readonly items: string[] = [];

  constructor(private readonly limit: number) {}

  add(text: string): void {
    const { items } = this;
    if ((items.length === this.limit && text > items[this.limit - 1]) || items.includes(text)) return;
    items.push(kept(text));
    items.sort(byText).splice(this.limit);
  }

  get size(): number {
    return this.items.length;
  }
}
