// Which stems each client has just asked for under the cluster's suffixes. The table has a fixed size, allocates
// nothing, and lies in memory that worker threads can share.
import { type Hasher, stir } from "../wire/hash.js";
import type { Name } from "../wire/name.js";
import { NOT_WALKED } from "./evidence.js";
import { LABELS_BYTES, Labels, NO_LABEL } from "./labels.js";
import { SVC } from "./topology.js";

/** A stub takes milliseconds from one step to the next, unless an upstream is slow. */
export const WALK_MS = 2000;

// A stub asks for A and AAAA together, and fails if one is given the shortcut and the other told to walk on. So a
// choice binds the same client's queries for that step for a moment. A refusal lasts on while they keep coming, so that
// it cannot end between the two of a pair.
const CHOICE_MS = 250;
const PAIR_MS = 20;

const SETS = 4096;
const WAYS = 4;

// A slot, in 32-bit words. First a 64-bit fingerprint of the client and the stem, the client, and the walk's number.
const HASH = 0;
const CHECK = 1;
const CLIENT = 2;
const SERIAL = 3;
// Until when `X.NS.svc.C` and `X.C` count as just asked, in milliseconds that wrap around.
const BEGUN_UNTIL = 4;
const WALKED_UNTIL = 5;
// The NS of the latest `X.NS.svc.C`, and the one that `X.svc.C` has confirmed.
const CANDIDATE = 6;
const CONFIRMED = 7;
const SLOT_WORDS = 8;
// A choice has a slot of its own, keyed by the whole name, with these in the place of the two times.
const TAKEN_UNTIL = BEGUN_UNTIL;
const DECLINED_UNTIL = WALKED_UNTIL;
const CHOICE = 1;
const STEM = 0;

// After the slots: a lock for each set; by client, until when any walk of its counts; and the latest walk's number.
const LOCKS = SETS * WAYS * SLOT_WORDS;
const WALKERS = LOCKS + SETS;
const WALKER_SLOTS = 4096;
const LATEST = WALKERS + WALKER_SLOTS;
const WORDS = LATEST + 1;
export const WALK_TABLE_BYTES: number = 4 * WORDS + LABELS_BYTES;

/** A lock is held for nanoseconds. One that outlasts this many tries belongs to a dead thread, and is taken over. */
const MOST_SPINS = 1_000_000;
const NONE = -1;

export class Walks {
  private readonly words: Int32Array;
  private readonly labels: Labels;
  private readonly shared: boolean;
  /** The lock that `open` has taken, and the time at which it did. */
  private lock = 0;
  private now = 0;

  /** `time[0]` is the present. Clients are known by a keyed hash of their address. */
  constructor(
    private readonly hasher: Hasher,
    private readonly time: Float64Array,
    memory: ArrayBufferLike = new ArrayBuffer(WALK_TABLE_BYTES),
  ) {
    this.words = new Int32Array(memory, 0, WORDS);
    this.labels = new Labels(hasher, new Uint8Array(memory, 4 * WORDS));
    this.shared = true;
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
    const { words } = this;
    // A client that is not walking at all is spared the look into a table that is too large for the processor's cache.
    this.now = this.time[0] | 0;
    if (this.left(WALKERS, client & (WALKER_SLOTS - 1)) === 0) return NOT_WALKED;
    const slot = this.open(client, name, stem, STEM, false);
    const ago =
      this.left(slot, WALKED_UNTIL) > 0 ? (words[LATEST] - words[slot + SERIAL]) & (NOT_WALKED - 1) : NOT_WALKED;
    this.close();
    return ago;
  }

  /** Keeps a walk alive for `ms` more, 4 s at most, while one of its steps waits for a probe. */
  prolong(client: number, name: Name, stem: number, ms: number): void {
    const slot = this.open(client, name, stem, STEM, false);
    if (this.left(slot, WALKED_UNTIL) > 0) {
      this.holdAtLeast(slot, WALKED_UNTIL, ms);
      this.holdAtLeast(WALKERS, client & (WALKER_SLOTS - 1), ms);
    }
    this.close();
  }

  begun(client: number, name: Name, stem: number): boolean {
    const begun = this.left(this.open(client, name, stem, STEM, false), BEGUN_UNTIL) > 0;
    this.close();
    return begun;
  }

  /** Writes the namespace that the walk showed to `out`. False if it showed none. */
  namespace(client: number, name: Name, stem: number, out: Name): boolean {
    const slot = this.open(client, name, stem, STEM, false);
    const label = this.left(slot, WALKED_UNTIL) > 0 ? this.words[slot + CONFIRMED] : NO_LABEL;
    this.close();
    return this.labels.recall(label, out);
  }

  /** Whether this step has just been given the shortcut; undefined if no choice binds it. */
  chosen(client: number, name: Name): boolean | undefined {
    const slot = this.open(client, name, name.labels, CHOICE, false);
    const choice = this.left(slot, TAKEN_UNTIL) > 0 ? true : this.left(slot, DECLINED_UNTIL) > 0 ? false : undefined;
    this.close();
    return choice;
  }

  /** Notes whether this step is given the shortcut. Returns that, or else what an earlier choice binds it to. */
  choose(client: number, name: Name, shortcut: boolean): boolean {
    const slot = this.open(client, name, name.labels, CHOICE, true);
    if (this.left(slot, DECLINED_UNTIL) > 0) this.holdAtLeast(slot, DECLINED_UNTIL, PAIR_MS);
    else if (this.left(slot, TAKEN_UNTIL) === 0) this.hold(slot, shortcut ? TAKEN_UNTIL : DECLINED_UNTIL, CHOICE_MS);
    const taken = this.left(slot, TAKEN_UNTIL) > 0;
    this.close();
    return taken;
  }

  /** `X.NS.svc.C` */
  private noteFirst(client: number, name: Name, stem: number): void {
    const label = this.labels.keep(name, stem);
    const slot = this.open(client, name, stem, STEM, true);
    this.words[slot + CANDIDATE] = label;
    this.hold(slot, BEGUN_UNTIL, WALK_MS);
    this.close();
  }

  /** `X.svc.C` */
  private noteSecond(client: number, name: Name, stem: number): void {
    const slot = this.open(client, name, stem, STEM, false);
    if (this.left(slot, BEGUN_UNTIL) > 0) this.words[slot + CONFIRMED] = this.words[slot + CANDIDATE];
    this.close();
  }

  /** `X.C` */
  private noteThird(client: number, name: Name, stem: number): void {
    const { words } = this;
    const slot = this.open(client, name, stem, STEM, true);
    if (this.left(slot, BEGUN_UNTIL) === 0) words[slot + CONFIRMED] = NO_LABEL;
    words[slot + SERIAL] = this.shared ? Atomics.add(words, LATEST, 1) + 1 : ++words[LATEST];
    this.hold(slot, WALKED_UNTIL, WALK_MS);
    this.holdAtLeast(WALKERS, client & (WALKER_SLOTS - 1), WALK_MS);
    this.close();
  }

  /** The milliseconds that are left of one of a slot's times. Threads read the clock at different moments. */
  private left(slot: number, until: number): number {
    const left = slot === NONE ? 0 : (this.words[slot + until] - this.now) | 0;
    return left > 0 && left <= 2 * WALK_MS ? left : 0;
  }

  private hold(slot: number, until: number, ms: number): void {
    this.words[slot + until] = this.now + ms;
  }

  private holdAtLeast(slot: number, until: number, ms: number): void {
    this.hold(slot, until, Math.max(this.left(slot, until), ms));
  }

  /** Locks the stem's set and returns its slot's first word. If it has none: NONE, or with `create` a new one. */
  private open(client: number, name: Name, stem: number, kind: number, create: boolean): number {
    const { words } = this;
    const hash = stir(this.hasher.ofName(name, stem), client + kind);
    const check = this.hasher.extra;
    const set = hash & (SETS - 1);
    this.now = this.time[0] | 0;
    if (this.shared) this.take(LOCKS + set);
    const first = set * WAYS * SLOT_WORDS;
    for (let slot = first; slot < first + WAYS * SLOT_WORDS; slot += SLOT_WORDS) {
      if (words[slot + HASH] === hash && words[slot + CHECK] === check && words[slot + CLIENT] === client) return slot;
    }
    if (!create) return NONE;
    const slot = this.victim(first, client);
    words[slot + HASH] = hash;
    words[slot + CHECK] = check;
    words[slot + CLIENT] = client;
    words[slot + BEGUN_UNTIL] = words[slot + WALKED_UNTIL] = this.now - WALK_MS;
    words[slot + CONFIRMED] = NO_LABEL;
    return slot;
  }

  /** An expired slot, or else the client's own oldest, or else the oldest: a flood pushes out little but itself. */
  private victim(first: number, client: number): number {
    let victim = first;
    let lowest = 4 * WALK_MS;
    for (let slot = first; slot < first + WAYS * SLOT_WORDS; slot += SLOT_WORDS) {
      const left = Math.max(this.left(slot, BEGUN_UNTIL), this.left(slot, WALKED_UNTIL));
      if (left === 0) return slot;
      const rank = this.words[slot + CLIENT] === client ? left - WALK_MS : left;
      if (rank < lowest) {
        lowest = rank;
        victim = slot;
      }
    }
    return victim;
  }

  private take(lock: number): void {
    this.lock = lock;
    for (let spins = 0; spins < MOST_SPINS; spins++) if (Atomics.exchange(this.words, lock, 1) === 0) return;
  }

  private close(): void {
    if (this.shared) Atomics.store(this.words, this.lock, 0);
  }
}
