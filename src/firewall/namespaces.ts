// The namespaces that walks have shown, so that the tables need only hold a number. Threads share the labels without a
// lock: one that was overwritten, or is half written, no longer has its hash and counts as lost.
import { MAX_LABEL } from "../wire/constants.js";
import { type Hasher, SMALL_HASH } from "../wire/hash.js";
import { Name } from "../wire/name.js";

/** Every walk writes its label anew, so two that share a slot disturb each other only when they run at once. */
const SLOTS = 4096;
/** A length, the label, and the zero that makes it a name. */
const SLOT_BYTES = MAX_LABEL + 2;
export const NAMESPACES_BYTES: number = SLOTS * SLOT_BYTES;
export const NO_NAMESPACE = 0;

export class Namespaces {
  /** This thread's copies, which never change. Emptied when it has SLOTS of them. */
  private readonly names = new Map<number, Name>();
  private readonly label = new Name();

  constructor(
    private readonly hasher: Hasher,
    private readonly bytes: Uint8Array,
  ) {}

  /** Keeps label `at` of the name, and returns its id. Allocates nothing. */
  keep(name: Name, at: number): number {
    const { bytes } = this;
    const start = name.starts[at];
    const end = name.starts[at + 1];
    const id = this.hasher.hash(name.bytes, start, end) & SMALL_HASH;
    const shift = (id & (SLOTS - 1)) * SLOT_BYTES - start;
    for (let i = start; i < end; i++) bytes[shift + i] = name.bytes[i];
    bytes[shift + end] = 0;
    return id;
  }

  /** Allocates only the first time that a namespace is recalled. */
  recall(id: number): Name | undefined {
    return id === NO_NAMESPACE ? undefined : (this.names.get(id) ?? this.copy(id));
  }

  private copy(id: number): Name | undefined {
    const { label, names } = this;
    const start = (id & (SLOTS - 1)) * SLOT_BYTES;
    if (label.read(this.bytes, start, start + SLOT_BYTES) < 0) return undefined;
    if ((this.hasher.hash(label.bytes, 0, label.length - 1) & SMALL_HASH) !== id) return undefined;
    if (names.size >= SLOTS) names.clear();
    const name = new Name(label.length, 1).assign(label);
    names.set(id, name);
    return name;
  }
}
