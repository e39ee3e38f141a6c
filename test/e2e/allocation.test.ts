import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";

test(
  "a million cache hits, and a million denials by shape, grow the heap by nothing",
  { timeout: 120_000 },
  async () => {
    // Compiling on the main thread makes the warm-up the same on a busy machine.
    const flags = [
      "--no-concurrent-recompilation",
      "--no-concurrent-osr",
      "--min-semi-space-size=32",
      "--max-semi-space-size=32",
    ];
    const { stdout } = await promisify(execFile)(process.execPath, [
      ...flags,
      join(import.meta.dirname, "allocation-run.js"),
    ]);
    const { hits, denials } = JSON.parse(stdout);
    for (const { million, sockets } of [hits, denials]) {
      expect(million).toMatchObject({ right: 1_000_000, collections: 0, excess: 0 });
      expect(sockets).toMatchObject({ right: 50_000, collections: 0, excess: 0 });
    }
  },
);
