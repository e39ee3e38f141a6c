import { mkdirSync, mkdtempSync, readFileSync, rmSync, statSync, utimesSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setImmediate } from "node:timers/promises";
import { afterAll, expect, test } from "vitest";
import { awaitListener } from "../../../sidecar/runtime/probe.js";
import { appResolvConf, shareFile } from "../../../sidecar/runtime/resolv-conf.js";
import { freePort } from "../../support/ports.js";

const directory = mkdtempSync(join(tmpdir(), "dnsweir-"));
afterAll(() => rmSync(directory, { recursive: true }));

test("the app keeps every line but the nameservers", () => {
  const rest = "search a.svc.k8s svc.k8s k8s home.net\noptions ndots:2 edns0 single-request\n";
  expect(appResolvConf(`nameserver fd00::a\n${rest}nameserver 10.96.0.10`, "127.0.0.1")).toBe(
    `${rest}nameserver 127.0.0.1\n`,
  );
});

test("the shared file keeps its inode, and is not written again with the same text", () => {
  const path = join(directory, "kept");
  shareFile(path, "one\n");
  utimesSync(path, 1, 1);
  const { ino } = statSync(path);
  shareFile(path, "one\n");
  expect(statSync(path).mtimeMs).toBe(1000);
  shareFile(path, "two\n");
  expect([statSync(path).ino, readFileSync(path, "utf8")]).toEqual([ino, "two\n"]);
});

test("a directory that kubelet made in its place gives way", () => {
  const path = join(directory, "directory");
  mkdirSync(path);
  shareFile(path, "one\n");
  expect(readFileSync(path, "utf8")).toBe("one\n");
});

test("a missing volume is named", () => {
  expect(() => shareFile(join(directory, "none/file"), "")).toThrow("Mount an emptyDir");
});

async function closedServer() {
  const server = createServer((socket) => socket.destroy());
  return { server, endpoint: { host: "127.0.0.1", port: await freePort() } };
}

test("the probe fails while nothing listens, and waits for what starts late", async () => {
  const { server, endpoint } = await closedServer();
  expect(await awaitListener(endpoint, 50)).toBe(false);
  setTimeout(() => server.listen(endpoint), 50);
  expect(await awaitListener(endpoint, 20_000)).toBe(true);
  server.close();
});

test("a refusal that comes after the probe's deadline is no uncaught error", async () => {
  const { endpoint } = await closedServer();
  // Timers run right after immediates, so a deadline that passes here is seen before the refusal.
  await setImmediate();
  const result = awaitListener(endpoint, 1);
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 5);
  expect(await result).toBe(false);
});
