// `--allow` and `--deny`. Matching allocates nothing, and costs about the same for ten patterns as for ten thousand:
// each pattern is filed under its rarest run of four symbols, and only those whose run occurs in the name are tried.
import { MAX_NAME } from "../wire/constants.js";
import type { Name } from "../wire/name.js";

// A name is spelled as its bytes and these, so that a dot inside a label is no separator.
const SEPARATOR = 256;
const EDGE = 257;
const WILDCARD = 258;
const ASTERISK = 0x2a;
const RUN = 4;

export class Patterns {
  private readonly buckets: (number[][] | undefined)[];
  private readonly shift: number;
  /** Those with no run long enough to be filed under. */
  private readonly unfiled: number[][] = [];
  private readonly symbols = new Uint16Array(MAX_NAME + 1);
  private readonly empty: boolean;

  constructor(patterns: readonly Name[]) {
    this.empty = patterns.length === 0;
    const bits = Math.ceil(Math.log2(8 * patterns.length + 256));
    this.shift = 32 - bits;
    this.buckets = Array.from({ length: this.empty ? 0 : 1 << bits });
    const globs = patterns.map((pattern) =>
      Array.from(this.symbols.subarray(0, this.spell(pattern)), (symbol) => (symbol === ASTERISK ? WILDCARD : symbol)),
    );
    const uses = new Uint32Array(this.buckets.length);
    for (const glob of globs) for (const bucket of this.bucketsOf(glob)) uses[bucket]++;
    for (const glob of globs) {
      const [rarest] = this.bucketsOf(glob).sort((a, b) => uses[a] - uses[b]);
      (rarest === undefined ? this.unfiled : (this.buckets[rarest] ??= [])).push(glob);
    }
  }

  matches(name: Name): boolean {
    if (this.empty) return false;
    const length = this.spell(name);
    if (this.anyMatches(this.unfiled, length)) return true;
    for (let at = 0, run = 0; at < length; at++) {
      run = extend(run, this.symbols[at]);
      const globs = this.buckets[this.bucketOf(run)];
      if (globs !== undefined && this.anyMatches(globs, length)) return true;
    }
    return false;
  }

  private bucketOf(run: number): number {
    return Math.imul(run, 0x9e3779b1 | 0) >>> this.shift;
  }

  private bucketsOf(glob: number[]): number[] {
    const buckets: number[] = [];
    let run = 0;
    let literal = 0;
    for (const symbol of glob) {
      run = extend(run, symbol);
      literal = symbol === WILDCARD ? 0 : literal + 1;
      if (literal >= RUN) buckets.push(this.bucketOf(run));
    }
    return buckets;
  }

  /** Writes the name to `symbols`, with an EDGE at each end, and returns their number. */
  private spell(name: Name): number {
    const { symbols } = this;
    for (let at = 0; at < name.length; at++) symbols[at] = name.bytes[at];
    for (let label = 1; label < name.labels; label++) symbols[name.starts[label]] = SEPARATOR;
    const last = Math.max(name.length - 1, 1);
    symbols[0] = symbols[last] = EDGE;
    return last + 1;
  }

  private anyMatches(globs: number[][], length: number): boolean {
    for (let i = 0; i < globs.length; i++) if (globMatches(globs[i], this.symbols, length)) return true;
    return false;
  }
}

/** The last four symbols, a byte of each. */
function extend(run: number, symbol: number): number {
  return (run << 8) | (symbol & 0xff);
}

/** Only the latest wildcard is ever widened, which bounds the work by the product of the lengths. */
function globMatches(glob: number[], symbols: Uint16Array, length: number): boolean {
  let g = 0;
  let resumeGlob = -1;
  let resumeAt = 0;
  for (let at = 0; at < length;) {
    if (glob[g] === WILDCARD) {
      resumeGlob = ++g;
      resumeAt = at;
    } else if (glob[g] === symbols[at]) {
      g++;
      at++;
    } else if (resumeGlob < 0) {
      return false;
    } else {
      g = resumeGlob;
      at = ++resumeAt;
    }
  }
  return g === glob.length;
}
