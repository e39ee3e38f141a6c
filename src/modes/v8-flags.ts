// How V8 should collect and compile in a process that does nothing but serve. The library leaves that to its host.
import { subscribe } from "node:diagnostics_channel";
import { setFlagsFromString } from "node:v8";

/** How soon V8 optimises a function: early, and late. */
const [EARLY, LATE] = process.version.startsWith("v20.")
  ? ["--interrupt-budget=8000", "--interrupt-budget=135168 --max-bytecode-size-for-early-opt=0"]
  : ["--invocation-count-for-turbofan=100", "--invocation-count-for-turbofan=6000"];

/** Call it before the config is read: a large one would grow the heap. */
export function tuneV8(): void {
  // Serving keeps next to nothing alive in the young generation, so letting that grow would only cost memory.
  setFlagsFromString("--semi-space-growth-factor=1");
  // The old one is small and quick to collect. Left alone, V8 lets it fill up with the cache index's outgrown tables.
  setFlagsFromString("--heap-growing-percent=20");
  // A query's loops are short. A second copy of each would cost the compiler memory, and win nothing.
  setFlagsFromString("--no-turbo-loop-peeling");
  // A branch that V8 has not seen taken throws the compiled path away when it is. So it should watch from the first query.
  setFlagsFromString("--no-lazy-feedback-allocation");
  // A query passes through many small functions, more than V8 would compile as one.
  setFlagsFromString("--max-inlined-bytecode-size-cumulative=4600");
}

export function tuneV8ForKernelCache(): void {
  // The kernel leaves so little to do that compiling functions as one costs more than it saves.
  setFlagsFromString("--max-inlined-bytecode-size-cumulative=0");
  // What it does leave comes in short bursts, and would take minutes to count as hot.
  setFlagsFromString(EARLY);
  // Once the path of its answers has been compiled, the rest is too rare to be worth compiling ahead of time.
  subscribe("dnsweir:kernel-cache:warm", () => setFlagsFromString(LATE));
}
