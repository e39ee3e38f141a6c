import { expect, test } from "vitest";
import { startUpstream, zone } from "../support/dns.js";
import { runProgram, startProgram, startProxy } from "../support/proxy.js";

const serving = (address) => zone({ "*.test": [`A ${address}`], "www.example": ["CNAME a.corp.test"] }, 3600);
const [OLD, NEW] = ["192.0.2.1", "192.0.2.2"];

test("flush drops the matching names and their CNAMEs in every worker, and then all names", async () => {
  const upstream = await startUpstream(serving(OLD));
  const { ask, admin } = await startProgram([
    `--upstream=${upstream.address}`,
    "--workers=2",
    "--firewall=off",
    "--admin-token=secret",
  ]);
  const flush = (...args) =>
    runProgram(["flush", `--admin=${admin}`, ...args], { env: { DNSWEIR_ADMIN_TOKEN: "secret" } });
  // Enough source ports to reach every worker.
  const everywhere = async (name) => [
    ...new Set((await Promise.all(Array.from({ length: 32 }, () => ask(name)))).map(({ data }) => data.at(-1))),
  ];
  const answers = () => Promise.all(["a.corp.test", "www.example", "b.test"].map(everywhere));
  await answers();
  upstream.script = serving(NEW);

  expect(await flush("--token=wrong")).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/Could not flush.*401/),
  });
  for (const pattern of ["", "a..b"]) expect(await flush(pattern)).toMatchObject({ code: 2, stdout: "" });
  expect(await answers()).toEqual([[OLD], [OLD], [OLD]]);
  expect(await flush("*.CORP.test.")).toMatchObject({ code: 0, stdout: expect.stringMatching(/^Dropped 4 cached/) });
  expect(await answers()).toEqual([[NEW], [NEW], [OLD]]);
  expect(JSON.parse((await flush("--json")).stdout)).toEqual({ dropped: 6, lateWorkers: 0 });
  expect(await answers()).toEqual([[NEW], [NEW], [NEW]]);
});

test("a flush drops a CNAME whose missing target matches", async () => {
  const alias = { "www.example": ["CNAME new.corp.test"] };
  const upstream = await startUpstream(alias);
  const { ask, proxy } = await startProxy({ upstream: upstream.address, firewall: "off" });
  expect((await ask("www.example")).rcode).toBe("NXDOMAIN");
  upstream.script = zone({ ...alias, "new.corp.test": ["A 192.0.2.9"] });
  await proxy.flush("*.corp.test");
  expect((await ask("www.example")).data.at(-1)).toBe("192.0.2.9");
});

test("neither a link nor another site's form can flush", async () => {
  const upstream = await startUpstream(serving(OLD));
  const { ask, proxy, metric } = await startProxy({ upstream: upstream.address, admin: "127.0.0.1:0" });
  const status = async (method, headers = {}) =>
    (await fetch(`http://127.0.0.1:${proxy.adminAddress!.port}/api/flush`, { method, headers })).status;
  await ask("a.test");
  expect(await status("GET")).toBe(405);
  for (const headers of [{ origin: "http://evil.test" }, { origin: "null" }, { "x-forwarded-for": "192.0.2.9" }])
    expect(await status("POST", headers)).toBe(403);
  expect(await metric("dnsweir_cache_entries")).toBe(1);
  expect(await status("POST")).toBe(200);
  expect(await metric("dnsweir_cache_entries")).toBe(0);
});

test("a flush forgets failures and what probes have found", async () => {
  const [upstream, cluster] = await Promise.all([
    startUpstream({ "bad.test": "SERVFAIL" }),
    startUpstream({ "kubernetes.default.svc.cluster.local": ["A 10.96.0.1"], "default.svc.cluster.local": [] }),
  ]);
  const { ask, proxy } = await startProxy({ upstream: upstream.address, clusterDns: cluster.address });
  const names = ["bad.test", "db.shop.svc.cluster.local"];
  const outcomes = async () => (await Promise.all(names.map((name) => ask(name)))).map(({ rcode }) => rcode);
  expect(await outcomes()).toEqual(["SERVFAIL", "NXDOMAIN"]);
  upstream.script = serving(NEW);
  cluster.script = zone({ "*.svc.cluster.local": ["A 10.96.0.1"] });
  expect(await outcomes()).toEqual(["SERVFAIL", "NXDOMAIN"]);
  await proxy.flush();
  expect(await outcomes()).toEqual(["NOERROR", "NOERROR"]);
});
