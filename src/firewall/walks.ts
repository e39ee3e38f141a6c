// Which stems each client has just asked for under the cluster's suffixes. The table has a fixed size, allocates
// nothing, and lies in memory that worker threads can share.
import type { Hasher } from "../wire/hash.js";
import type { Name } from "../wire/name.js";
import { NOT_WALKED } from "./evidence.js";
import { SVC } from "./topology.js";

/** A stub takes milliseconds from one step to the next, unless an upstream is slow. */
export const WALK_MS = 2000;

// A stub asks for A and AAAA together, and fails if one is given the shortcut and the other told to walk on. So a
// choice binds the same client's queries for that step for a moment. A refusal lasts on while they keep coming, so that
// it cannot end between the two of a pair.
const CHOICE_MS = 250;
const PAIR_MS = 20;

const SETS = 8192;
const WAYS = 4;
const SLOTS = SETS * WAYS;

// A slot in 32-bit words: a 64-bit fingerprint of the client and the stem, the client, and the walk's serial number.
const HASH = 0;
const CHECK = 1;
const CLIENT = 2;
const SERIAL = 3;
const SLOT_WORDS = 8;
// Its other half, in doubles: until when `X.NS.svc.C` and `X.C` count as just asked.
const BEGUN_UNTIL = 2;
const WALKED_UNTIL = 3;
const SLOT_DOUBLES = 4;
// Apart from those, two labels: the NS of the latest `X.NS.svc.C`, and the one that `X.svc.C` has confirmed.
const LABEL_BYTES = 64;
const CANDIDATE = 0;
const CONFIRMED = LABEL_BYTES;

const SLOTS_BYTES = SLOTS * SLOT_WORDS * 4;
const LABELS_BYTES = SLOTS * 2 * LABEL_BYTES;
/** And for each slot one double: until when the shortcut is taken, or, below zero, declined. */
const CHOICES_BYTES = SLOTS * 8;
/** A lock for each set, and the latest serial number. */
const CONTROL_WORDS = SETS + 1;
const LATEST = SETS;
export const WALK_TABLE_BYTES: number = SLOTS_BYTES + LABELS_BYTES + CHOICES_BYTES + 4 * CONTROL_WORDS;

/** A lock is held for nanoseconds. One that outlasts this many tries belongs to a dead thread, and is taken over. */
const MOST_SPINS = 1_000_000;

export class Walks {
  private readonly words: Int32Array;
  private readonly doubles: Float64Array;
  private readonly labels: Uint8Array;
  private readonly choices: Float64Array;
  private readonly control: Int32Array;
  private readonly shared: boolean;
  private readonly label = new Uint8Array(LABEL_BYTES + 1);
  /** The set that `open` has locked. */
  private set = 0;

  /** `time[0]` is the present. Clients are known by a keyed hash of their address. */
  constructor(
    private readonly hasher: Hasher,
    private readonly time: Float64Array,
    memory: ArrayBufferLike = new ArrayBuffer(WALK_TABLE_BYTES),
  ) {
    this.words = new Int32Array(memory, 0, SLOTS * SLOT_WORDS);
    this.doubles = new Float64Array(memory, 0, SLOTS * SLOT_DOUBLES);
    this.labels = new Uint8Array(memory, SLOTS_BYTES, LABELS_BYTES);
    this.choices = new Float64Array(memory, SLOTS_BYTES + LABELS_BYTES, SLOTS);
    this.control = new Int32Array(memory, SLOTS_BYTES + LABELS_BYTES + CHOICES_BYTES, CONTROL_WORDS);
    this.shared = memory instanceof SharedArrayBuffer;
  }

  /** Notes a query for a name whose first `inner` labels stand before C. It may be any of a walk's three steps. */
  note(client: number, name: Name, inner: number): void {
    if (inner === 0) return;
    if (inner >= 2 && name.labelIs(inner - 1, SVC)) {
      if (inner >= 3) this.noteFirst(client, name, inner - 2);
      this.noteSecond(client, name, inner - 1);
    }
    this.noteThird(client, name, inner);
  }

  /** How many walks ago the client walked the first `stem` labels of the name, or NOT_WALKED. */
  recency(client: number, name: Name, stem: number): number {
    const slot = this.open(client, name, stem, false);
    const walked = this.holds(slot, WALKED_UNTIL);
    const ago = walked
      ? (this.control[LATEST] - this.words[slot * SLOT_WORDS + SERIAL]) & (NOT_WALKED - 1)
      : NOT_WALKED;
    this.unlock();
    return ago;
  }

  begun(client: number, name: Name, stem: number): boolean {
    const begun = this.holds(this.open(client, name, stem, false), BEGUN_UNTIL);
    this.unlock();
    return begun;
  }

  /** Writes the namespace that the walk showed to `out`. False if it showed none. */
  namespace(client: number, name: Name, stem: number, out: Name): boolean {
    const { label, labels } = this;
    const slot = this.open(client, name, stem, false);
    const at = 2 * LABEL_BYTES * slot + CONFIRMED;
    const size = this.holds(slot, WALKED_UNTIL) ? labels[at] : 0;
    for (let i = 1; i <= size; i++) label[i] = labels[at + i];
    this.unlock();
    label[0] = size;
    label[size + 1] = 0;
    return size > 0 && out.read(label, 0, label.length) > 0;
  }

  /** Whether this step has just been given the shortcut; undefined if no choice binds it. */
  chosen(client: number, name: Name, stem: number): boolean | undefined {
    const slot = this.open(client, name, stem, false);
    const choice = slot < 0 ? 0 : this.choices[slot];
    this.unlock();
    return Math.abs(choice) > this.time[0] ? choice > 0 : undefined;
  }

  /** Notes whether this step is given the shortcut. Returns that, or else what an earlier choice binds it to. */
  choose(client: number, name: Name, stem: number, shortcut: boolean): boolean {
    const { choices } = this;
    const now = this.time[0];
    const slot = this.open(client, name, stem, true);
    if (Math.abs(choices[slot]) <= now) choices[slot] = shortcut ? now + CHOICE_MS : -(now + CHOICE_MS);
    else if (choices[slot] < 0) choices[slot] = Math.min(choices[slot], -(now + PAIR_MS));
    const taken = choices[slot] > 0;
    this.unlock();
    return taken;
  }

  /** `X.NS.svc.C` */
  private noteFirst(client: number, name: Name, stem: number): void {
    const slot = this.open(client, name, stem, true);
    const start = name.starts[stem];
    const shift = 2 * LABEL_BYTES * slot + CANDIDATE - start;
    for (let at = start; at < name.starts[stem + 1]; at++) this.labels[at + shift] = name.bytes[at];
    this.doubles[slot * SLOT_DOUBLES + BEGUN_UNTIL] = this.time[0] + WALK_MS;
    this.unlock();
  }

  /** `X.svc.C` */
  private noteSecond(client: number, name: Name, stem: number): void {
    const { labels } = this;
    const slot = this.open(client, name, stem, false);
    if (this.holds(slot, BEGUN_UNTIL)) {
      const at = 2 * LABEL_BYTES * slot;
      for (let i = labels[at + CANDIDATE]; i >= 0; i--) labels[at + CONFIRMED + i] = labels[at + CANDIDATE + i];
    }
    this.unlock();
  }

  /** `X.C` */
  private noteThird(client: number, name: Name, stem: number): void {
    const slot = this.open(client, name, stem, true);
    if (!this.holds(slot, BEGUN_UNTIL)) this.labels[2 * LABEL_BYTES * slot + CONFIRMED] = 0;
    this.words[slot * SLOT_WORDS + SERIAL] = this.shared
      ? Atomics.add(this.control, LATEST, 1) + 1
      : ++this.control[LATEST];
    this.doubles[slot * SLOT_DOUBLES + WALKED_UNTIL] = this.time[0] + WALK_MS;
    this.unlock();
  }

  private holds(slot: number, until: number): boolean {
    return slot >= 0 && this.doubles[slot * SLOT_DOUBLES + until] > this.time[0];
  }

  /** Locks the stem's set and returns its slot. If it has none: -1, or with `create` a new one. */
  private open(client: number, name: Name, stem: number, create: boolean): number {
    const { words } = this;
    const hash = this.hasher.hash(name.bytes, 0, name.starts[stem], client);
    const check = this.hasher.extra;
    this.set = hash & (SETS - 1);
    if (this.shared) this.lock();
    const first = this.set * WAYS;
    for (let slot = first; slot < first + WAYS; slot++) {
      const at = slot * SLOT_WORDS;
      if (words[at + HASH] === hash && words[at + CHECK] === check && words[at + CLIENT] === client) return slot;
    }
    if (!create) return -1;
    const slot = this.victim(first, client);
    words[slot * SLOT_WORDS + HASH] = hash;
    words[slot * SLOT_WORDS + CHECK] = check;
    words[slot * SLOT_WORDS + CLIENT] = client;
    this.doubles[slot * SLOT_DOUBLES + BEGUN_UNTIL] = this.doubles[slot * SLOT_DOUBLES + WALKED_UNTIL] = 0;
    this.labels[2 * LABEL_BYTES * slot + CONFIRMED] = this.choices[slot] = 0;
    return slot;
  }

  /** An expired slot, or else the client's own oldest, or else the oldest: a flood pushes out little but itself. */
  private victim(first: number, client: number): number {
    const { doubles } = this;
    let victim = first;
    let lowest = Infinity;
    for (let slot = first; slot < first + WAYS; slot++) {
      const until = Math.max(doubles[slot * SLOT_DOUBLES + BEGUN_UNTIL], doubles[slot * SLOT_DOUBLES + WALKED_UNTIL]);
      if (until <= this.time[0]) return slot;
      const rank = this.words[slot * SLOT_WORDS + CLIENT] === client ? until - WALK_MS : until;
      if (rank < lowest) {
        lowest = rank;
        victim = slot;
      }
    }
    return victim;
  }

  private lock(): void {
    for (let spins = 0; spins < MOST_SPINS; spins++) if (Atomics.exchange(this.control, this.set, 1) === 0) return;
  }

  private unlock(): void {
    if (this.shared) Atomics.store(this.control, this.set, 0);
  }
}
