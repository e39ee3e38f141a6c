// Regular expressions as deterministic automata: matching takes one table look-up a byte, whatever the expression, and
// allocates nothing. An expression whose table would be too large is refused when it is compiled.
import { createRequire } from "node:module";
import type * as Regexpp from "@eslint-community/regexpp";
import type { AST } from "@eslint-community/regexpp";

export const MAX_REGEX_LENGTH = 1024;
/** With its repeats written out, as `a{3}` is `aaa`. */
const MAX_NODES = 2048;
const MAX_STATES = 2048;
/** Nodes visited while compiling one expression: a few tens of milliseconds. */
const MAX_WORK = 2_000_000;

/** The two states that end a match early. */
const REJECTED = 0;
const ACCEPTED = 1;
const START = 2;

/** What stands on one side of a position in the text. */
type Side = "edge" | "word" | "other";

/** A node of the nondeterministic automaton. It takes a byte, tests a position, or only branches. */
interface Node {
  id: number;
  next: Node[];
  /** 1 for each byte that it takes. */
  bytes?: Uint8Array;
  holds?: (before: Side, after: Side) => boolean;
}

const BYTES = Array.from({ length: 256 }, (_, byte) => byte);

/**
 * Finds a match anywhere in lower-case text, as `RegExp.test` does with the flags `i` and `s`. A capital in the text is
 * the caller's own mark, which only `.` and negated classes take.
 */
export class Automaton {
  readonly states: number;
  /** Bytes that the expression does not tell apart share a column. Column 0 is the end of the text. */
  private readonly columnOf = new Uint8Array(256);
  private readonly columns: number;
  private readonly table: Uint16Array;

  /** Throws a SyntaxError that says what is wrong with `source`. */
  constructor(source: string) {
    const graph = new Graph(source);
    const columnByKey = new Map<string, number>();
    /** One byte of each column. */
    const samples = [-1];
    for (const byte of BYTES) {
      const key = graph.sideOf(byte) + [...graph.byteSets.values()].map((set) => set[byte]).join("");
      if (!columnByKey.has(key)) columnByKey.set(key, samples.push(byte) - 1);
      this.columnOf[byte] = columnByKey.get(key) ?? 0;
    }
    this.columns = samples.length;
    this.table = determinize(graph, samples);
    this.states = this.table.length / this.columns;
  }

  /** Reads `text` from `start` up to `end`. */
  matches(text: Uint8Array, start: number, end: number): boolean {
    const { table, columns, columnOf } = this;
    let state = START;
    for (let at = start; at < end && state >= START; at++) state = table[state * columns + columnOf[text[at]]];
    return table[state * columns] === ACCEPTED;
  }
}

/** The subset construction: a state is the nodes that the text so far has led to, and the kind of its last byte. */
function determinize(graph: Graph, samples: number[]): Uint16Array {
  const table = [...samples.map(() => REJECTED), ...samples.map(() => ACCEPTED)];
  const states: { nodes: Node[]; before: Side }[] = [{ nodes: [], before: "edge" }];
  const numbers = new Map<string, number>();
  const startsLater = (["word", "other"] as const).some((before) =>
    (["word", "other", "edge"] as const).some((after) => graph.reach([], before, after).length > 0),
  );
  const stateOf = (nodes: Node[], before: Side): number => {
    if (nodes.length === 0 && !startsLater) return REJECTED;
    const key = before + String.fromCharCode(...Uint16Array.from(nodes, ({ id }) => id).sort());
    const number = numbers.get(key) ?? START + states.push({ nodes, before }) - 1;
    if (number >= MAX_STATES) throw tooLarge();
    numbers.set(key, number);
    return number;
  };
  for (const { nodes, before } of states) {
    const reached: Partial<Record<Side, Node[]>> = {};
    for (const byte of samples) {
      const side = graph.sideOf(byte);
      const ready = (reached[side] ??= graph.reach(nodes, before, side));
      graph.spend(ready.length);
      if (ready.includes(graph.final)) table.push(ACCEPTED);
      else if (byte < 0) table.push(REJECTED);
      else {
        const next = ready.filter(({ bytes }) => bytes?.[byte]).map((node) => node.next[0]);
        table.push(stateOf([...new Set(next)], side));
      }
    }
  }
  return Uint16Array.from(table);
}

function tooLarge(): SyntaxError {
  return new SyntaxError("It is too complex to match in bounded time. Anchor it with ^, lower its counts, or split it");
}

/** Thompson's construction, built from the end of the expression to its start. */
class Graph {
  readonly byteSets = new Map<string, Uint8Array>();
  readonly final: Node;
  private readonly start: Node;
  private size = 0;
  private work = 0;
  private hasWordBoundary = false;

  constructor(source: string) {
    if (source.length > MAX_REGEX_LENGTH) throw new SyntaxError(`It is over ${MAX_REGEX_LENGTH} characters. Split it`);
    if (/[^ -~]/.test(source)) throw new SyntaxError("Write it in ASCII, with international names as xn--");
    if (/\[:\^?[a-z]+:\]/.test(source)) throw new SyntaxError("Write a range such as [0-9] in place of a POSIX class");
    // Loaded on first use: most configs have no regular expression.
    const { RegExpParser } = createRequire(import.meta.url)("@eslint-community/regexpp") as typeof Regexpp;
    const { alternatives } = new RegExpParser({ ecmaVersion: 2024 }).parsePattern(source);
    this.final = this.node([]);
    this.start = this.either(alternatives, this.final);
  }

  /** -1 is the end of the text. */
  sideOf(byte: number): Side {
    return byte < 0 ? "edge" : this.hasWordBoundary && /[a-z\d_]/.test(String.fromCharCode(byte)) ? "word" : "other";
  }

  /** The nodes that take a byte, and the final one, that `from` or a fresh start leads to at such a position. */
  reach(from: Node[], before: Side, after: Side): Node[] {
    const seen = new Set(from).add(this.start);
    for (const node of seen) {
      if (!node.bytes && (node.holds?.(before, after) ?? true)) for (const next of node.next) seen.add(next);
    }
    this.spend(seen.size);
    return [...seen].filter((node) => node.bytes !== undefined || node === this.final);
  }

  spend(work: number): void {
    if ((this.work += work) > MAX_WORK) throw tooLarge();
  }

  private node(next: Node[], bytes?: Node["bytes"], holds?: Node["holds"]): Node {
    if (this.size === MAX_NODES) throw tooLarge();
    return { id: this.size++, next, bytes, holds };
  }

  private either(alternatives: AST.Alternative[], next: Node): Node {
    return this.node(
      alternatives.map(({ elements }) => elements.reduceRight((rest, element) => this.element(element, rest), next)),
    );
  }

  private element(element: AST.Element, next: Node): Node {
    if (element.type === "Group" || element.type === "CapturingGroup") return this.either(element.alternatives, next);
    if (element.type === "Quantifier") return this.repeat(element, next);
    if (element.type === "Assertion" && (element.kind === "start" || element.kind === "end"))
      return this.node([next], undefined, (before, after) => (element.kind === "start" ? before : after) === "edge");
    if (element.type === "Assertion" && element.kind === "word") {
      this.hasWordBoundary = true;
      return this.node(
        [next],
        undefined,
        (before, after) => ((before === "word") !== (after === "word")) !== element.negate,
      );
    }
    if (element.type === "Assertion" || element.type === "Backreference")
      throw new SyntaxError(
        `${element.raw} cannot be matched in bounded time. Do without lookarounds and backreferences`,
      );
    // JavaScript reads other dialects' \A, \z and \pL as plain letters, which nobody means.
    if (element.type === "Character" && /^\\(?:[^\Wfnrtv_0-7]|\d{3})$/.test(element.raw))
      throw new SyntaxError(`${element.raw} is not supported. Use ^, $, a class such as [a-z], or \\xHH`);
    return this.node([next], this.byteSet(element.raw));
  }

  private repeat({ element, min, max }: AST.Quantifier, next: Node): Node {
    let first = next;
    if (max === Infinity) {
      first = this.node([next]);
      first.next.push(this.element(element, first));
    } else for (let i = min; i < max; i++) first = this.node([this.element(element, first), next]);
    for (let i = 0; i < min; i++) first = this.element(element, first);
    return first;
  }

  /** `raw` is a character or a class, so RegExp can say which bytes it takes. */
  private byteSet(raw: string): Uint8Array {
    let set = this.byteSets.get(raw);
    if (!set) {
      const one = new RegExp(`^(?:${raw === "\\" ? "\\\\" : raw})$`, "is");
      set = Uint8Array.from(BYTES, (byte) =>
        Number(one.test(byte >= 0x41 && byte <= 0x5a ? "\uffff" : String.fromCharCode(byte))),
      );
      this.byteSets.set(raw, set);
    }
    return set;
  }
}
