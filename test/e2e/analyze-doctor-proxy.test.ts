// The cures that analyze and doctor give, tried on the proxy.
import { expect, onTestFinished, test } from "vitest";
import { parseArguments } from "../../src/base/flags.js";
import { parseResolvConf } from "../../src/config/resolv-conf.js";
import { SETTING_FLAGS, gatherOptions } from "../../src/config/sources.js";
import { ask } from "../../src/tools/doctor/client.js";
import { examine } from "../../src/tools/doctor/examine.js";
import { createProxy } from "../../src/proxy.js";
import { A, PTR } from "../../src/wire/constants.js";
import { BYSTANDERS, analyze, fileOf, members, pihole } from "../unit/tools/analyze/logs.js";
import { OUTSIDE_ABSENT, POD_SEARCH, startResolver } from "../unit/tools/doctor/resolver.js";

async function startProxy(options: Parameters<typeof createProxy>[0]) {
  const proxy = createProxy({
    ...options,
    listen: "127.0.0.1:0",
    admin: "off",
    resolvConf: fileOf(""),
    logLevel: "silent",
  });
  await proxy.start();
  onTestFinished(() => proxy.close());
  return proxy.addresses[0];
}

test("the config that analyze prints stops every leak in the log, and no other name", async () => {
  const outside = ["example.com", "example.net", "example.co.uk", ..."abcde".split("").map((label) => `${label}.de`)];
  const leaks = [
    ...members("db", "db-headless", "shop-a"),
    ...members("web", "app", "billing"),
    ...["redis.shop-a", "hook.tools.svc", "a.shop-a.svc.cluster.local"].flatMap((name) => [name, `${name}.home.net`]),
    ...[...outside, "nas.home.net", "typo.com", "_peer._tcp.db-headless.shop-a"].map((name) => `${name}.home.net`),
    "_peer._tcp.db-headless.shop-a",
  ];
  const real = [...outside, "db-1.home.net", "quay.io.home.net", "quay.io"];
  const logged = (names: string[], value?: string) => pihole(names, value, "127.0.0.1");
  const report = await analyze([
    ...logged([...leaks, "typo.com"], "NXDOMAIN"),
    ...logged(real, "192.0.2.1"),
    ...logged(BYSTANDERS),
  ]);
  expect(report).toMatchObject({ leaked: leaks.length, stoppedByConfig: leaks.length });

  const kept = [...real, ...BYSTANDERS, "web-shop.app", "db-9.home.net"];
  const upstream = await startResolver((name, type) =>
    kept.includes(name) ? { answers: type === "A" ? ["192.0.2.1"] : [] } : OUTSIDE_ABSENT,
  );
  const options = gatherOptions(parseArguments(["--config", fileOf(report.config)], SETTING_FLAGS), {});
  const server = await startProxy({ ...options, upstream: `127.0.0.1:${upstream.port}` });
  for (const name of leaks) expect((await ask(server, { name, type: A }, 5000)).status, name).toBe("NXDOMAIN");
  expect(upstream.asked.filter((name) => leaks.includes(name))).toEqual([]);
  for (const name of kept) expect((await ask(server, { name, type: A }, 5000)).addresses, name).toEqual(["192.0.2.1"]);
});

test.each(["nxdomain", "answer"] as const)(
  "doctor finds no problem once dnsweir (%s) guards a wildcard",
  async (shortcut) => {
    const world = await startResolver((name, type) => {
      const address = name === "example.com" ? "192.0.2.1" : name.endsWith(".home.net") && "203.0.113.66";
      if (name === "shop-a.svc.cluster.local") return {};
      return address ? { answers: type === "A" ? [address] : [] } : undefined;
    });
    const address = `127.0.0.1:${world.port}`;
    const { port } = await startProxy({ upstream: address, clusterDns: address, search: "home.net", shortcut });
    const conf = parseResolvConf(`nameserver 127.0.0.1\n${POD_SEARCH}`);
    const setting = { path: "", conf, place: "pod", clusterDomain: "cluster.local", timeoutMs: 5000 } as const;
    expect((await examine({ ...setting, port: world.port })).ok).toBe(false);
    const { ok, findings, skipped } = await examine({ ...setting, port });
    expect({ ok, skipped, ids: findings.map(({ id }) => id) }).toEqual({
      ok: true,
      skipped: [],
      ids: shortcut === "answer" ? ["wildcard-suffix"] : ["wildcard-suffix", "search-walks"],
    });
  },
);

test("doctor takes dnsweir's denial of a reverse name for the cluster's own", async () => {
  const shim = await startProxy({ upstream: `127.0.0.1:${(await startResolver()).port}`, clusterCidr: "10.96.0.0/12" });
  const { authority } = await ask(shim, { name: "9.0.96.10.in-addr.arpa", type: PTR }, 5000);
  const { port } = await startResolver((_, type) => (type === "PTR" ? { rcode: 3, soa: authority } : undefined));
  const conf = parseResolvConf(`nameserver 127.0.0.1\n${POD_SEARCH}`);
  const diagnosis = await examine({
    path: "",
    conf,
    place: "pod",
    clusterDomain: "cluster.local",
    port,
    timeoutMs: 5000,
  });
  expect(diagnosis).toMatchObject({ ok: true, skipped: [] });
});

test("analyze reads the proxy's own query log", async () => {
  const lines: string[] = [];
  const write = (fields: object, msg: string) =>
    void lines.push(JSON.stringify({ level: "info", time: "", ...fields, msg }));
  const logger = { debug: write, info: write, warn: write, error: write };
  const upstream = `127.0.0.1:${(await startResolver()).port}`;
  const server = await startProxy({ upstream, search: "home.net", logQueries: true, logger });
  for (const name of ["hook.tools.svc", "db-1.db-headless.shop-a", "nas.home.net.home.net", "nas.home.net"]) {
    await ask(server, { name, type: A }, 5000);
  }
  expect(await analyze(lines)).toMatchObject({ queries: 4, clusterNames: 2, walkSteps: 1, leaked: 1, unreadable: 0 });
});
