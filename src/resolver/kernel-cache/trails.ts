// A trail is the last three steps under the cluster domain that one client has asked for, among names with the same
// first label. All the steps of a walk share that label, so a trail tells the kernel enough about the walk table to
// know when a verdict that rests on it still holds. The kernel and the proxy each add the steps that they answer.
// These functions mirror those in native/bpf/program.c. Nothing here allocates.
import type { Name } from "../../wire/name.js";
import { type Program, TRAILS } from "./program.js";

const TRAIL_BITS = 14;
const FRESH_MS = 500;
const IDLE_MS = 16_000;

// trail_t, in words.
export const STEPS = 3;
const AT = 3;
const UNSETTLED = 4;
/** Whether a step has come to the socket and has had no reply yet. The kernel does not read it. */
const STEP_PENDING = 5;
const TRAIL_WORDS = 6;

const GOLDEN = 0x9e3779b1 | 0;

/** `idle`: the client has no such walk open. `fresh`: it has just taken the trail's steps. */
export type TrailState = "idle" | "fresh" | "unknown";

export class Trails {
  private readonly words: Int32Array;

  constructor(
    program: Program,
    private readonly time: Float64Array,
  ) {
    this.words = new Int32Array(program.memory(TRAILS, (4 * TRAIL_WORDS) << TRAIL_BITS));
  }

  find(owner: number, { words, bytes }: Name): number {
    const size = bytes[0] + 1;
    const low = size < 4 ? words[0] & ((1 << (8 * size)) - 1) : words[0];
    const high = size <= 4 ? 0 : size < 8 ? words[1] & ((1 << (8 * (size - 4))) - 1) : words[1];
    return (Math.imul(Math.imul(owner ^ low, GOLDEN) ^ high, GOLDEN) >>> (32 - TRAIL_BITS)) * TRAIL_WORDS;
  }

  state(trail: number): TrailState {
    const age = (this.time[0] - this.words[trail + AT]) | 0;
    return age <= -FRESH_MS || age >= IDLE_MS ? "idle" : age < FRESH_MS ? "fresh" : "unknown";
  }

  /** Step 0 is the oldest. */
  step(trail: number, index: number): number {
    return this.words[trail + index];
  }

  hasPendingStep(trail: number): boolean {
    return this.words[trail + STEP_PENDING] !== 0;
  }

  /** A step has come to the socket. Until its reply, the kernel gives this trail no reply that rests on it. */
  beginStep(trail: number): void {
    this.words[trail + STEP_PENDING] = this.words[trail + UNSETTLED] = 1;
  }

  /** `step` is 0 for one that ends its walk. */
  endStep(trail: number, step: number): void {
    const { words } = this;
    const fresh = this.state(trail) === "fresh";
    words[trail + STEP_PENDING] = 0;
    if (step === 0 || (fresh && words[trail + 2] === step)) return;
    words[trail] = fresh ? words[trail + 1] : 0;
    words[trail + 1] = fresh ? words[trail + 2] : 0;
    words[trail + 2] = step;
    words[trail + AT] = this.time[0];
  }

  /** The socket has dealt with a query that the kernel passed. */
  settle(trail: number): void {
    Atomics.store(this.words, trail + UNSETTLED, this.words[trail + STEP_PENDING]);
  }

  /** Until they go idle, no trail says anything: the walk table may hold steps that they have not seen. */
  distrustAll(): void {
    for (let trail = 0; trail < this.words.length; trail += TRAIL_WORDS) {
      this.words[trail + AT] = this.time[0] - FRESH_MS;
      this.words[trail + STEP_PENDING] = 0;
    }
  }
}
