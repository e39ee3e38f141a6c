import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";

/** Node itself makes one empty object at each turn of its event loop. A batch is at most one turn. */
const NODE_BYTES_A_TURN = 56;
/** For the promise and the statistics of the measurement itself, and for code that V8 compiles late. */
const SLACK = 64 << 10;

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
      String(NODE_BYTES_A_TURN),
      String(SLACK),
    ]);
    const { hits, denials } = JSON.parse(stdout);
    for (const { none, million, sockets } of [hits, denials]) {
      expect(million).toMatchObject({ right: 1_000_000, collections: 0, grown: none.grown });
      expect(sockets).toMatchObject({ right: 50_000, collections: 0 });
      expect(sockets.grown).toBeLessThan(sockets.batches * NODE_BYTES_A_TURN + SLACK);
    }
  },
);
