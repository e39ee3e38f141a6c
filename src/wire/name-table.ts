import { MAX_NAME } from "./constants.js";
import type { Name } from "./name.js";

const FNV_OFFSET = 0x811c9dc5 | 0;
const FNV_PRIME = 0x01000193;

/** FNV-1a, with its high bits folded into the low ones that pick a slot. */
export function hashLabels(bytes: Uint8Array, start: number, end: number): number {
  let hash = FNV_OFFSET;
  for (let at = start; at < end; at++) hash = Math.imul(hash ^ bytes[at], FNV_PRIME);
  return hash ^ (hash >> 15);
}

/**
 * A map from names to values, looked up by labels of another name without allocating. It holds configured names only,
 * never ones from the network, so its hash needs no secret.
 */
export class NameTable<T> {
  /** Every key's labels, end to end. Entry `i` has those from `ends[i]` to `ends[i + 1]`. */
  private keys = new Uint8Array(64);
  private readonly ends = [0];
  private readonly values: T[] = [];
  /** Open addressing: an entry's index plus one, or 0. */
  private slots = new Int32Array(8);
  private mostLabels = 0;
  /** 1 for each length that a key has, which turns most names away before they are hashed. */
  private readonly lengths = new Uint8Array(MAX_NAME);

  constructor(entries: Iterable<readonly [Name, T]> = []) {
    for (const [name, value] of entries) this.set(name, value);
  }

  get size(): number {
    return this.values.length;
  }

  set(name: Name, value: T): void {
    const size = name.length - 1;
    const slot = this.slotOf(name.bytes, 0, size);
    if (this.slots[slot] !== 0) {
      this.values[this.slots[slot] - 1] = value;
      return;
    }
    const start = this.ends[this.size];
    if (start + size > this.keys.length) {
      const keys = new Uint8Array(2 * (start + size));
      keys.set(this.keys);
      this.keys = keys;
    }
    for (let i = 0; i < size; i++) this.keys[start + i] = name.bytes[i];
    this.ends.push(start + size);
    this.slots[slot] = this.values.push(value);
    this.lengths[size] = 1;
    this.mostLabels = Math.max(this.mostLabels, name.labels);
    if (2 * this.size > this.slots.length) this.grow();
  }

  /** The value for exactly labels `from` up to `to` of `name`. */
  get(name: Name, from = 0, to: number = name.labels): T | undefined {
    const start = name.starts[from];
    const end = name.starts[to];
    if (this.lengths[end - start] === 0) return undefined;
    const entry = this.slots[this.slotOf(name.bytes, start, end)];
    return entry === 0 ? undefined : this.values[entry - 1];
  }

  /** The value of the longest key that the first `to` labels of `name` end in. The root is a suffix of every name. */
  closest(name: Name, to: number = name.labels): T | undefined {
    if (this.values.length === 0) return undefined;
    for (let from = Math.max(to - this.mostLabels, 0); from <= to; from++) {
      const value = this.get(name, from, to);
      if (value !== undefined) return value;
    }
    return undefined;
  }

  private slotOf(bytes: Uint8Array, start: number, end: number): number {
    const { keys, ends, slots } = this;
    const mask = slots.length - 1;
    for (let slot = hashLabels(bytes, start, end) & mask; ; slot = (slot + 1) & mask) {
      const entry = slots[slot];
      if (entry === 0) return slot;
      const shift = ends[entry - 1] - start;
      if (ends[entry] - shift !== end) continue;
      let at = start;
      while (at < end && keys[at + shift] === bytes[at]) at++;
      if (at === end) return slot;
    }
  }

  private grow(): void {
    this.slots = new Int32Array(2 * this.slots.length);
    for (let i = 0; i < this.size; i++) this.slots[this.slotOf(this.keys, this.ends[i], this.ends[i + 1])] = i + 1;
  }
}
