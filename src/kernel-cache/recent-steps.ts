// The last three steps under the cluster domain that each client has asked for, in one slot for all names with the same
// first label. All the steps of a walk share that label, so a slot tells the kernel enough about the walk table to
// know how the proxy would read a name. The kernel and the proxy each add the steps that they answer: this mirrors
// native/bpf/program.c. Nothing here allocates.
import type { Topology } from "../firewall/topology.js";
import { SHORTCUT } from "../firewall/verdict.js";
import { NOERROR } from "../wire/constants.js";
import type { Hasher } from "../wire/hash.js";
import { Name } from "../wire/name.js";
import type { Query } from "../server/query.js";
import { type Program, RECENT_STEPS } from "./program.js";

// These match native/bpf/layout.h.
const SLOT_BITS = 14;
const FRESH_MS = 500;
const IDLE_MS = 16_000;
/**
 * The bit of a step `X.S.C`. While that walk may be open, the name `X.S` is either its bare name or a step for X.
 * Alone, it marks a stub that asks for X bare first: the kernel cannot tell when such a walk has ended.
 */
export const AMBIGUOUS = 1;
/** The bit of a first step that might have been given the shortcut. Neither its pair's other query nor the next step may then be. */
export const NO_SHORTCUT = 2;
/** In place of a step: a reply with which a walk may end. */
const ENDS = 3;
// recent_steps_t, in words, after its three steps.
const AT = 3;
const AMBIGUOUS_AT = 4;
const NO_SHORTCUT_AT = 5;
const UNSETTLED = 6;
/** Whether a step has come to the socket and has had no reply yet. The kernel does not read it. */
const STEP_PENDING = 7;
/** Set from a reply that ENDS until the next step. Meanwhile `X.S` may be a full name. */
const ENDED = 8;
const SLOT_WORDS = 10;

const GOLDEN = 0x9e3779b1 | 0;

export class RecentSteps {
  private readonly words: Int32Array;
  private readonly baseName = new Name();

  constructor(
    program: Program,
    private readonly hasher: Hasher,
    private readonly time: Float64Array,
  ) {
    this.words = new Int32Array(program.memory(RECENT_STEPS, (4 * SLOT_WORDS) << SLOT_BITS));
  }

  find(owner: number, { words, bytes }: Name): number {
    const size = bytes[0] + 1;
    const low = size < 4 ? words[0] & ((1 << (8 * size)) - 1) : words[0];
    const high = size <= 4 ? 0 : size < 8 ? words[1] & ((1 << (8 * (size - 4))) - 1) : words[1];
    return (Math.imul(Math.imul(owner ^ low, GOLDEN) ^ high, GOLDEN) >>> (32 - SLOT_BITS)) * SLOT_WORDS;
  }

  /** What stands for a name under the cluster domain in a slot. It is never 0. */
  stepFor(name: Name, topology: Topology): number {
    const baseName = this.baseName.assign(name, 0, name.labels - topology.domain.labels);
    const bits = (topology.suffixOf(baseName) ? AMBIGUOUS : 0) | (topology.firstStepLabels(name) > 1 ? NO_SHORTCUT : 0);
    return (this.hasher.ofName(name, name.labels) << 3) | 4 | bits;
  }

  /** What an answered query adds to its slot: 0 if it is no step, or one that ends its walk at the start. */
  stepOf({ name, verdict, rcode, answers, context }: Query, topology: Topology): number {
    if (!name.endsWith(topology.domain)) {
      if (context.walked && (context.baseLabels === name.labels || verdict.action === "forward")) return ENDS;
      return context.bareFirst || context.mayBeginBareFirst(name, rcode, answers) ? AMBIGUOUS : 0;
    }
    const ends = rcode === NOERROR && (verdict === SHORTCUT || topology.firstStepLabels(name) === 1);
    return ends ? 0 : this.stepFor(name, topology);
  }

  isAmbiguous(slot: number): boolean {
    return this.isWithin(slot + AMBIGUOUS_AT, IDLE_MS);
  }

  /** A step has come to the socket. Until its reply, the kernel gives no reply that rests on this slot. */
  beginStep(slot: number): void {
    this.words[slot + STEP_PENDING] = this.words[slot + UNSETTLED] = 1;
  }

  /** The socket has replied to a query that the kernel passed. `step` is from `stepOf`. */
  noteReply(slot: number, step: number, owner: number, isClusterName: boolean): void {
    const { words } = this;
    if (step === AMBIGUOUS) words[slot + AMBIGUOUS_AT] = this.time[0];
    else if (step !== 0) words[slot + ENDED] = Number(step === ENDS);
    if (isClusterName) this.addStep(slot, step, owner);
    Atomics.store(words, slot + UNSETTLED, words[slot + STEP_PENDING]);
  }

  private addStep(slot: number, step: number, owner: number): void {
    const { words } = this;
    const fresh = this.isWithin(slot + AT, FRESH_MS);
    words[slot + STEP_PENDING] = 0;
    if (step & AMBIGUOUS) words[slot + AMBIGUOUS_AT] = this.time[0];
    if (step & NO_SHORTCUT) words[slot + NO_SHORTCUT_AT] = this.time[0];
    if (step === 0 || (fresh && words[slot + 2] === (step ^ owner))) return;
    words[slot] = fresh ? words[slot + 1] : 0;
    words[slot + 1] = fresh ? words[slot + 2] : 0;
    words[slot + 2] = step ^ owner;
    words[slot + AT] = this.time[0];
  }

  /** For when the walk table may hold steps that the slots have missed. Each is idle only once those are too old. */
  distrustAll(): void {
    for (let slot = 0; slot < this.words.length; slot += SLOT_WORDS) {
      this.words.fill(this.time[0] - FRESH_MS, slot + AT, slot + UNSETTLED);
      this.words[slot + STEP_PENDING] = 0;
    }
  }

  private isWithin(word: number, ms: number): boolean {
    const age = (this.time[0] - this.words[word]) | 0;
    return age > -FRESH_MS && age < ms;
  }
}
