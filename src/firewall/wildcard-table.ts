// What each suffix has answered for names that cannot exist. It holds until a probe shows otherwise. The table has a
// fixed size, allocates nothing, and is shared without a lock: a lost update is made again by the next probes.

const SETS = 32;
const WAYS = 4;

// A record is for one suffix and one type. In 32-bit words, with times in seconds:
const KEY = 0;
const STATE = 1;
/** When it was last sampled at all, when enough to tell a real name from it, and when for all of its addresses. */
const SAMPLED_AT = 2;
const NEXT = 5;
const SIGNATURES = 6;
const RECORD_WORDS = 128;
const MAX_SIGNATURES = RECORD_WORDS - SIGNATURES;
export const WILDCARD_TABLE_BYTES: number = 4 * SETS * WAYS * RECORD_WORDS;

export const NEVER_SAMPLED = 0;
export const NO_WILDCARD = 1;
export const WILDCARD = 2;
/** A wildcard that gives different addresses in turn. */
export const ROTATING = 3;

/** How thoroughly a suffix was sampled, from the least. */
export const ONE_SAMPLE = 0;
export const FEW_SAMPLES = 1;
export const MANY_SAMPLES = 2;

export class WildcardTable {
  constructor(private readonly words: Int32Array) {}

  /** The record for this hash of a suffix and a type. A new one replaces the one that was sampled the longest ago. */
  open(key: number): number {
    const { words } = this;
    const first = (key & (SETS - 1)) * WAYS * RECORD_WORDS;
    let victim = first;
    for (let at = first; at < first + WAYS * RECORD_WORDS; at += RECORD_WORDS) {
      if (words[at + KEY] === key) return at;
      if (words[at + SAMPLED_AT] < words[victim + SAMPLED_AT]) victim = at;
    }
    for (let i = 0; i < SIGNATURES; i++) words[victim + i] = 0;
    words[victim + KEY] = key;
    return victim;
  }

  state(record: number): number {
    return this.words[record + STATE];
  }

  setState(record: number, state: number): void {
    this.words[record + STATE] = state;
    if (state === NO_WILDCARD) this.words[record + NEXT] = 0;
  }

  /** Whether it has been sampled to this depth in or after this second. */
  wasSampled(record: number, depth: number, second: number): boolean {
    const at = this.words[record + SAMPLED_AT + depth];
    return at !== 0 && at > second;
  }

  noteSampled(record: number, depth: number, second: number): void {
    for (let i = 0; i <= depth; i++) this.words[record + SAMPLED_AT + i] = second + 1;
  }

  has(record: number, signature: number): boolean {
    const { words } = this;
    const count = Math.min(words[record + NEXT], MAX_SIGNATURES);
    for (let i = 0; i < count; i++) if (words[record + SIGNATURES + i] === signature) return true;
    return false;
  }

  /** Past MAX_SIGNATURES, the oldest is replaced. */
  add(record: number, signature: number): void {
    const { words } = this;
    if (!this.has(record, signature))
      words[record + SIGNATURES + (words[record + NEXT]++ % MAX_SIGNATURES)] = signature;
  }
}
