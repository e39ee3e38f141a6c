import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { scratchDirectory } from "../../support/proxy.js";

const MODULE = join(import.meta.dirname, "../../../dist/src/base/log-output.js");

/** Logs 100 lines to `target`, in a process whose files end at 1 kB, runs `then`, and returns how many were dropped. */
function dropped(target, then = "") {
  const script = `
    process.on("SIGXFSZ", () => {});
    const { LogOutput } = await import(${JSON.stringify(MODULE)});
    const output = new LogOutput({ logLevel: "info", logFormat: "json" });
    for (let n = 0; n < 100; n++) {
      output.logger.info({ n }, "line");
      if (n % 10 === 9) await new Promise(setImmediate);
    }
    ${then}
    console.error(output.dropped);`;
  const command = 'ulimit -f 2; exec "$0" --input-type=module -e "$1" 2>&1 >>"$2"';
  return Number(execFileSync("sh", ["-c", command, process.execPath, script, target], { encoding: "utf8" }));
}

test("every line that a full device refuses is counted", () => {
  expect(dropped("/dev/full")).toBe(100);
});

test("a line that a filling disk cuts short is counted too", () => {
  const file = join(scratchDirectory(), "log");
  const lost = dropped(file);
  const whole = readFileSync(file, "utf8").split("\n").length - 1;
  expect(whole).toBeGreaterThan(0);
  expect(whole + lost).toBe(100);
});

test("once there is room again, the log starts a new line and says what was lost", () => {
  const file = join(scratchDirectory(), "log");
  const lost = dropped(
    file,
    `(await import("node:fs")).ftruncateSync(1, 5); output.logger.info({}, "again"); await new Promise(setImmediate);`,
  );
  const [, ...lines] = readFileSync(file, "utf8").trim().split("\n");
  expect(lines.map((line) => JSON.parse(line))).toMatchObject([{ msg: "again" }, { level: "warn", lines: lost }]);
});
