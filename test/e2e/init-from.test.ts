// The config that init writes from a log, tried on the proxy.
import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { parseConfigFile } from "../../src/config/sources.js";
import { createProxy } from "../../src/proxy.js";
import { ask } from "../../src/tools/doctor/client.js";
import { A } from "../../src/wire/constants.js";
import { fileOf, members, pihole } from "../unit/tools/analyze/logs.js";
import { OUTSIDE_ABSENT, startResolver } from "../unit/tools/doctor/resolver.js";

const WILDCARD = "203.0.113.66";
const LAN = ["nas", "web-01", "web-backup", "web", "web-1a", "myweb-1", "web-1.iot"].map((host) => `${host}.home.net`);
const PUBLIC = ["heise.de", "web-1.example.com"];

function init(...flags: string[]) {
  const command = [join(import.meta.dirname, "../../dist/dnsweir.cjs"), "init", "--no-cluster", ...flags];
  const fixed = ["--resolv-conf", fileOf(""), "--listen", "127.0.0.1:0"];
  return spawnSync(process.execPath, [...command, ...fixed], { encoding: "utf8" });
}

test.each([
  ["all three forms", members("web", "web-headless", "shop-a", [".home.net"])],
  ["two short forms", ["web-3.home.net", "web-3.web-headless.home.net", "web-4.web-headless.home.net"]],
  ["the long form", [3, 4, 5].map((n) => `web-${n}.web-headless.shop-a.home.net`)],
  ["the full name", [3, 4].map((n) => `web-${n}.web-headless.shop-a.svc.cluster.local.home.net`)],
])("from %s of some members under a wildcard, no member leaks and the rest resolves", async (_, logged) => {
  const upstream = await startResolver((name, type) => {
    const address = [...LAN, ...PUBLIC].includes(name) ? "192.0.2.1" : name.endsWith(".home.net") && WILDCARD;
    return address ? { answers: type === "A" ? [address] : [] } : OUTSIDE_ABSENT;
  });
  const log = fileOf(pihole(logged, WILDCARD, "127.0.0.1"));
  const { status, stdout, stderr } = init("--from", log, "--upstream", `127.0.0.1:${upstream.port}`);
  expect([status, stderr]).toEqual([0, expect.stringContaining(`stops ${logged.length} of the ${logged.length}`)]);
  expect(stderr).toContain("catch-all is set to always");
  const options = parseConfigFile(stdout, "config.yaml");
  expect(options.deny).toHaveLength(1);

  const proxy = createProxy(options);
  await proxy.start();
  onTestFinished(() => proxy.close());
  const get = (name: string) => ask(proxy.addresses[0], { name, type: A }, 5000);
  const endings = ["", ".web-headless", ".web-headless.shop-a", ".web-headless.shop-a.svc"];
  const forms = [0, 3, 19, 250]
    .flatMap((n) => [...endings, ".web-headless.shop-a.svc.cluster.local"].map((ending) => `web-${n}${ending}`))
    .flatMap((stem) => [stem, `${stem}.home.net`]);
  for (const name of forms) expect((await get(name)).status, name).toBe("NXDOMAIN");
  expect(upstream.asked.filter((name) => name.startsWith("web-"))).toEqual([]);
  expect((await get("heise.de.home.net")).status).toBe("NXDOMAIN");
  for (const name of [...LAN, ...PUBLIC]) expect((await get(name)).addresses, name).toEqual(["192.0.2.1"]);
  expect((await get("grafana.home.net")).addresses).toEqual([WILDCARD]);
});

test("no config is written from a log that cannot be read", () => {
  const output = `${fileOf("")}.yaml`;
  const { status, stderr } = init("--from", fileOf("hello\n"), "--upstream", "127.0.0.1:1", "-o", output);
  expect([status, existsSync(output), stderr]).toEqual([2, false, expect.stringContaining("no line is in a known")]);
});
