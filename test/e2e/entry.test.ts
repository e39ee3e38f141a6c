import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { openSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { MAIN } from "../support/proxy.js";

const CHECK = ["check", "--upstream", "127.0.0.9", "--resolv-conf", "/dev/null"];
const NEEDED = JSON.parse(readFileSync(join(import.meta.dirname, "../../package.json"), "utf8")).engines.node.slice(2);

function runAsNode(version) {
  const pretend = `data:text/javascript,Object.defineProperty(process.versions, "node", { value: "${version}" })`;
  return spawnSync(process.execPath, ["--import", pretend, MAIN, "--version"], { encoding: "utf8" });
}

test("an older line of Node.js is refused in one sentence, and an older release of this line is warned of", () => {
  const message = `Node.js ${NEEDED} or later is needed, and ${process.execPath} is`;
  expect(runAsNode("18.20.4")).toMatchObject({ status: 1, stdout: "", stderr: expect.stringContaining(message) });
  expect(runAsNode("20.19.2")).toMatchObject({ status: 0, stderr: expect.stringContaining(`warning: ${message}`) });
  expect(runAsNode(`${NEEDED}.0`)).toMatchObject({ status: 0, stderr: "" });
});

test.each([
  ["stdout", ["--help"], 0],
  ["stdout", CHECK, 0],
  ["stdout", ["migrate", "--help"], 0],
  ["stdout", ["analyze", "--help"], 0],
  ["stderr", ["srve"], 2],
])("with nobody reading %s, %j ends quietly with its own exit code", async (closed, args, code) => {
  const child = spawn(process.execPath, [MAIN, ...args]);
  child[closed].destroy();
  const other = text(closed === "stdout" ? child.stderr : child.stdout);
  expect(await Promise.all([once(child, "exit"), other])).toEqual([[code, null], ""]);
});

test.runIf(process.platform === "linux")("output that a full disk loses is an error, said once", () => {
  const stdio = ["ignore", openSync("/dev/full", "w"), "pipe"];
  expect(spawnSync(process.execPath, [MAIN, ...CHECK], { stdio, encoding: "utf8" })).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(/^dnsweir: cannot write to standard output: ENOSPC.*\n$/),
  });
});
