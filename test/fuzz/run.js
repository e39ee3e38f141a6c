// Coverage-guided fuzzing: node test/fuzz/run.js [--seconds N] [--seed N] [TARGET...]
// A finding is written to a file, which `--replay FILE TARGET` runs again.
import { readFileSync, readdirSync, writeFileSync } from "node:fs";
import { register } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { Script, createContext } from "node:vm";
import { register as registerTypeScript } from "tsx/esm/api";

/** A batch of inputs that takes longer has met an endless loop. */
const HANG_MS = 60_000;
const BATCH = 200;

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { seconds: { type: "string", default: "600" }, seed: { type: "string" }, replay: { type: "string" } },
});
const known = readdirSync(join(import.meta.dirname, "targets")).map((file) => file.replace(/\.ts$/, ""));
const unknown = positionals.find((name) => !known.includes(name));
if (unknown) throw new Error(`${unknown} is no target. The targets are ${known.join(", ")}.`);

registerTypeScript();
register("./instrument.js", import.meta.url);
const { Coverage, Fuzzer } = await import("./fuzzer.ts");

for (const name of positionals.length > 0 ? positionals : known) {
  const target = await import(`./targets/${name}.ts`);
  if (values.replay) {
    target.check(readFileSync(values.replay));
    continue;
  }
  const seed = Number(values.seed ?? Date.now() % 1e9);
  const coverage = new Coverage(globalThis.__coverage__);
  const fuzzer = new Fuzzer(target, seed, coverage);
  // Only a script's timeout can interrupt a loop that never yields.
  const [batch, context] = [new Script("run()"), createContext({ run: () => fuzzer.run(BATCH) })];
  const cpu = process.cpuUsage();
  try {
    for (const end = Date.now() + 1000 * Number(values.seconds); Date.now() < end;) {
      batch.runInContext(context, { timeout: HANG_MS });
      await new Promise(setImmediate);
    }
  } catch (error) {
    const file = join(tmpdir(), `dnsweir-fuzz-${name}-${seed}`);
    writeFileSync(file, fuzzer.input);
    console.error(`${name}: finding, saved as ${file}\n`, error);
    process.exitCode = 1;
  }
  const { user, system } = process.cpuUsage(cpu);
  const { executions, corpus } = fuzzer;
  const cpuSeconds = Math.round((user + system) / 1e6);
  console.log(JSON.stringify({ name, seed, executions, cpuSeconds, corpus: corpus.length, reached: coverage.reached }));
}
