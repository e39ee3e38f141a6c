// The namespaces that walks have shown, so that a walk's slot need only hold a hash. Threads share the memory without
// a lock: a label that was overwritten, or is half written, no longer has its hash and is taken as lost.
import { MAX_LABEL } from "../wire/constants.js";
import type { Hasher } from "../wire/hash.js";
import type { Name } from "../wire/name.js";

/** Every walk writes its label anew, so two that share a slot disturb each other only when they run at once. */
const SLOTS = 8192;
/** A length, the label, and the zero that makes it a name. */
const SLOT_BYTES = MAX_LABEL + 2;
export const LABELS_BYTES: number = SLOTS * SLOT_BYTES;
export const NO_LABEL = 0;

export class Labels {
  constructor(
    private readonly hasher: Hasher,
    private readonly bytes: Uint8Array,
  ) {}

  /** Keeps label `at` of the name, and returns what recalls it. */
  keep(name: Name, at: number): number {
    const { bytes } = this;
    const source = name.bytes;
    const start = name.starts[at];
    const end = name.starts[at + 1];
    const hash = this.hasher.hash(source, start, end);
    const shift = (hash & (SLOTS - 1)) * SLOT_BYTES - start;
    for (let i = start; i < end; i++) bytes[shift + i] = source[i];
    bytes[shift + end] = 0;
    return hash;
  }

  recall(hash: number, out: Name): boolean {
    const start = (hash & (SLOTS - 1)) * SLOT_BYTES;
    if (hash === NO_LABEL || out.read(this.bytes, start, start + SLOT_BYTES) < 0) return false;
    return this.hasher.hash(out.bytes, 0, out.length - 1) === hash;
  }
}
