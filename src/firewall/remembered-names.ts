// The names, as applications typed them, that have led to a real record outside the cluster. The table has a fixed size
// and is shared without a lock: a name that is half written no longer has its hash, and is left out of the list.
import { MAX_NAME } from "../wire/constants.js";
import type { Hasher } from "../wire/hash.js";
import { Name } from "../wire/name.js";

const SETS = 1024;
const WAYS = 8;

// A slot, in 32-bit words: 64 bits of the name's hash, the second of its latest real answer, and how it has been used.
const HASH = 0;
const CHECK = 1;
const ANSWERED_AT = 2;
const USE = 3;
const SLOT_WORDS = 4;
const WORDS = SETS * WAYS * SLOT_WORDS;
const NAME_BYTES = MAX_NAME + 1;
export const REMEMBERED_BYTES: number = 4 * WORDS + SETS * WAYS * NAME_BYTES;

const UNUSED = 0;
const ONCE = 1;
/** It has been answered again later, or has spared a denial. A flood of new names evicts those that have not. */
const PROVEN = 2;

/** A monthly job keeps its names. */
const KEEP_SECONDS = 35 * 86_400;
/** A name in use is checked against the wildcard, and its time renewed, this often. */
const RENEW_SECONDS = 600;
const NONE = -1;

export interface RememberedName {
  name: string;
  /** Since its latest real answer. */
  ageSeconds: number;
}

export class RememberedNames {
  private readonly words: Int32Array;
  private readonly bytes: Uint8Array;

  /** `time[0]` is the present, in milliseconds. */
  constructor(
    private readonly hasher: Hasher,
    private readonly time: Float64Array,
    memory: Uint8Array,
  ) {
    this.words = new Int32Array(memory.buffer, memory.byteOffset, WORDS);
    this.bytes = memory.subarray(4 * WORDS);
  }

  /** Whether labels `from` up to `to` are remembered. Allocates nothing, like `isRecent` and `add`. */
  has(name: Name, from: number, to: number): boolean {
    const slot = this.find(name, from, to);
    if (slot !== NONE) this.words[slot + USE] = PROVEN;
    return slot !== NONE;
  }

  isRecent(name: Name, from: number, to: number): boolean {
    const slot = this.find(name, from, to);
    return slot !== NONE && this.ageOf(slot) < RENEW_SECONDS;
  }

  add(name: Name, from = 0, to: number = name.labels, ageSeconds = 0): void {
    const { words, bytes, hasher } = this;
    const known = this.find(name, from, to);
    const start = name.starts[from];
    const size = name.starts[to] - start;
    const hash = hasher.hash(name.bytes, start, start + size);
    const slot = known === NONE ? this.victim(hash) : known;
    if (known !== NONE && this.ageOf(slot) < ageSeconds) return;
    const text = (slot / SLOT_WORDS) * NAME_BYTES;
    for (let i = 0; i < size; i++) bytes[text + i] = name.bytes[start + i];
    bytes[text + size] = 0;
    words[slot + HASH] = hash;
    words[slot + CHECK] = hasher.extra;
    words[slot + ANSWERED_AT] = ((this.time[0] / 1000) | 0) - ageSeconds;
    words[slot + USE] = known === NONE && ageSeconds === 0 ? ONCE : PROVEN;
  }

  list(): RememberedName[] {
    const name = new Name();
    const found: RememberedName[] = [];
    for (let slot = 0; slot < WORDS; slot += SLOT_WORDS) {
      const text = (slot / SLOT_WORDS) * NAME_BYTES;
      if (!this.isLive(slot) || name.read(this.bytes, text, text + NAME_BYTES) < 0) continue;
      if (this.find(name, 0, name.labels) === slot)
        found.push({ name: name.toString(), ageSeconds: Math.max(this.ageOf(slot), 0) });
    }
    return found;
  }

  private ageOf(slot: number): number {
    return ((this.time[0] / 1000) | 0) - this.words[slot + ANSWERED_AT];
  }

  private isLive(slot: number): boolean {
    return this.words[slot + USE] !== UNUSED && this.ageOf(slot) < KEEP_SECONDS;
  }

  private find(name: Name, from: number, to: number): number {
    const { words, hasher } = this;
    const hash = hasher.hash(name.bytes, name.starts[from], name.starts[to]);
    const first = (hash & (SETS - 1)) * WAYS * SLOT_WORDS;
    for (let slot = first; slot < first + WAYS * SLOT_WORDS; slot += SLOT_WORDS) {
      if (words[slot + HASH] === hash && words[slot + CHECK] === hasher.extra && this.isLive(slot)) return slot;
    }
    return NONE;
  }

  /** A free slot, or else the newest name that is not proven, so that a flood replaces its own; or else the oldest. */
  private victim(hash: number): number {
    const first = (hash & (SETS - 1)) * WAYS * SLOT_WORDS;
    let victim = first;
    let highest = -KEEP_SECONDS;
    for (let slot = first; slot < first + WAYS * SLOT_WORDS; slot += SLOT_WORDS) {
      if (!this.isLive(slot)) return slot;
      const age = this.ageOf(slot);
      const expendability = this.words[slot + USE] === PROVEN ? age : 2 * KEEP_SECONDS - age;
      if (expendability < highest) continue;
      highest = expendability;
      victim = slot;
    }
    return victim;
  }
}
