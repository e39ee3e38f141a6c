// The tools find the proxy that runs beside them. XDG_RUNTIME_DIR gives each test a place of its own, as a container has.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { until } from "../support/dns.js";
import { MAIN, runProgram, scratchDirectory } from "../support/proxy.js";
import { startPage, startWorld } from "../unit/inspect/page/world.js";

async function startSidecar(more, directory = scratchDirectory()) {
  const { flags } = await startWorld({ "ldap.infra": ["A 192.0.2.7"] });
  const resolvConf = join(scratchDirectory(), "resolv.conf");
  writeFileSync(
    resolvConf,
    "search shop1.svc.cluster.local svc.cluster.local cluster.local home.net\noptions ndots:5\n",
  );
  const env = { XDG_RUNTIME_DIR: directory, DNSWEIR_RESOLV_CONF: resolvConf };
  const args = ["sidecar", "--listen=127.0.0.1:0", `--write=${resolvConf}.app`, ...flags, ...more];
  const child = spawn(process.execPath, [MAIN, ...args], { env });
  const exited = once(child, "exit");
  const stop = (signal) => (child.kill(signal), exited);
  onTestFinished(() => stop("SIGKILL").then(() => {}));
  let log = "";
  child.stdout.on("data", (chunk) => (log += chunk));
  await until(() => log.includes('"serving"'), "the sidecar to serve", 20_000);
  return { child, stop, directory, flags, run: (...words) => runProgram(words, { env }) };
}

test("explain and report ask it, with no port or token given, and say so", async () => {
  const { run, child, directory, flags, stop } = await startSidecar([
    "--admin=127.0.0.1:0",
    "--admin-token=secret",
    "--deny=ldap.infra",
  ]);
  const asked = `Asked the sidecar proxy that runs here (process ${child.pid}).`;
  const explained = await run("explain", "ldap.infra");
  expect(explained).toMatchObject({ code: 1, stdout: expect.stringContaining(asked) });
  expect(explained.stdout).toMatch(/search shop1\.svc[^]*deny: denied/);
  expect(await run("report")).toMatchObject({ code: 0, stdout: expect.stringContaining(asked) });

  const whatIf = await run("explain", "ldap.infra", ...flags);
  expect(whatIf).toMatchObject({ code: 0, stdout: expect.stringContaining("No running proxy was asked") });
  expect(readdirSync(directory).map((name) => statSync(join(directory, name)).mode & 0o777)).toEqual([0o600]);
  await stop("SIGTERM");
  expect(readdirSync(directory)).toEqual([]);
});

test("with the admin port off, explain and an audit's report still work, and a killed proxy is forgotten", async () => {
  const first = await startSidecar(["--admin=off", "--deny=ldap.infra"]);
  expect((await first.run("explain", "ldap.infra")).stdout).toContain("deny: denied");
  expect(await first.run("report")).toMatchObject({ code: 1, stderr: expect.stringContaining("keeps no tallies") });

  const second = await startSidecar(["--admin=off", "--firewall=audit"], first.directory);
  expect(await second.run("report")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("Name one with --admin"),
  });
  await first.stop("SIGKILL");
  expect((await second.run("report")).stdout).toContain("Can I enforce?");
  expect(readdirSync(first.directory)).toHaveLength(1);
});

test("explain asks the proxy that --admin names, and fails if that one is gone", async () => {
  const { admin, proxy } = await startPage({ deny: "example.com*", adminToken: "t" });
  const explain = () => runProgram(["explain", "example.com", "-n", "shop1", "--admin", admin, "--token", "t"]);
  expect(await explain()).toMatchObject({ code: 1, stdout: expect.stringContaining(`Asked the proxy at ${admin}.`) });
  await proxy.close(0);
  expect(await explain()).toMatchObject({ code: 3, stdout: "", stderr: expect.stringContaining("ECONNREFUSED") });
});
