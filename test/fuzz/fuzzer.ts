// Mutates inputs, and keeps those that take the code somewhere new, as AFL and libFuzzer do.
import { seededRandom } from "./random.js";

export interface Target {
  seeds: (Buffer | string)[];
  /** Pieces that mean something to the parser. */
  words: (Buffer | string)[];
  /** Throws if an invariant does not hold. */
  check(input: Buffer): void;
}

const MAX_INPUT = 4096;
const EDGES = [0, 1, 2, 12, 13, 41, 63, 64, 127, 128, 192, 193, 254, 255];

/** Moves istanbul's counters into one array, which is quick to scan. */
export class Coverage {
  private readonly counts: Uint32Array;
  /** For each counter, one bit for each power of two that it has reached in a single run. */
  private readonly seen: Uint32Array;

  constructor(files: Record<string, any>) {
    const slots = Object.values(files).flatMap((file) => [
      { owner: file, key: "s", size: Object.keys(file.statementMap).length },
      ...Object.keys(file.b).map((key) => ({ owner: file.b, key, size: file.b[key].length })),
    ]);
    this.counts = new Uint32Array(slots.reduce((sum, { size }) => sum + size, 0));
    this.seen = new Uint32Array(this.counts.length);
    let at = 0;
    for (const { owner, key, size } of slots) owner[key] = this.counts.subarray(at, (at += size));
  }

  /** Statements and branches that any input has run. */
  get reached() {
    return this.seen.filter(Boolean).length;
  }

  /** Whether the run since the last call did something new. */
  grew() {
    const { counts, seen } = this;
    let grew = false;
    for (let i = 0; i < counts.length; i++) {
      if (counts[i] === 0) continue;
      const bit = 1 << (31 - Math.clz32(counts[i]));
      grew ||= (seen[i] & bit) === 0;
      seen[i] |= bit;
      counts[i] = 0;
    }
    return grew;
  }
}

/** Without coverage it mutates the seeds alone. The same seed gives the same inputs. */
export class Fuzzer {
  readonly corpus: Buffer[];
  executions = 0;
  /** The latest input: the finding, if `run` has thrown. */
  input: Buffer = Buffer.alloc(0);
  private readonly below: (limit: number) => number;

  constructor(
    private readonly target: Target,
    seed: number,
    private readonly coverage?: Coverage,
  ) {
    this.corpus = target.seeds.map((input) => Buffer.from(input));
    this.below = seededRandom(seed);
  }

  run(count: number) {
    for (; count > 0; count--) {
      const isSeed = this.executions < this.target.seeds.length;
      this.input = isSeed ? this.corpus[this.executions] : this.pick(this.corpus);
      for (let left = isSeed ? 0 : 1 << this.below(3); left > 0; left--) this.input = this.mutate(this.input);
      this.executions++;
      this.target.check(Buffer.from(this.input));
      if (this.coverage?.grew() && !isSeed) this.corpus.push(this.input);
    }
  }

  private pick<T>(items: readonly T[]): T {
    return items[this.below(items.length)];
  }

  private piece(of: Buffer) {
    const start = this.below(of.length);
    return of.subarray(start, start + 1 + this.below(64));
  }

  private mutate(input: Buffer): Buffer {
    const { below } = this;
    const at = below(input.length + 1);
    const put = (bytes, replaced = bytes.length) =>
      Buffer.concat([input.subarray(0, at), Buffer.from(bytes), input.subarray(at + replaced)]).subarray(0, MAX_INPUT);
    return this.pick([
      () => put([input[at] ^ (1 << below(8))]),
      () => put([input[at] + below(9) - 4]),
      () => put([below(256)]),
      () => put([this.pick(EDGES)]),
      // A compression pointer.
      () => put([0xc0, below(Math.min(input.length, 256))]),
      () => put([], 1 + below(16)),
      () => put(this.pick(this.target.words)),
      () => put(this.pick(this.target.words), 0),
      () => put(this.piece(this.pick(this.corpus))),
      () => put(this.piece(this.pick(this.corpus)), 0),
      () => put(Buffer.concat(Array(1 + below(40)).fill(this.piece(input))), 0),
      () => put(this.pick(this.corpus).subarray(at), input.length),
      () => input.subarray(0, at),
    ])();
  }
}
