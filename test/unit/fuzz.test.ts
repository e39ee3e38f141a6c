// Every fuzz target, for a moment and with fixed seeds. `npm run fuzz` is the long run, guided by coverage.
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { Fuzzer } from "../fuzz/fuzzer.js";

const EXECUTIONS = 400;
const targets = readdirSync(join(import.meta.dirname, "../fuzz/targets")).map((file) => file.replace(/\.ts$/, ""));

test.each(targets)("the invariants of %s hold", async (name) => {
  const fuzzer = new Fuzzer(await import(`../fuzz/targets/${name}.ts`), 1);
  try {
    fuzzer.run(EXECUTIONS);
  } catch (error) {
    expect.fail(`${(error as Error).stack}\nfor the input ${fuzzer.input.toString("hex")}`);
  }
});
