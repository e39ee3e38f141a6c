import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { parseConfigFile } from "../../src/config/sources.js";
import { ask, startUpstream, until } from "../support/dns.js";
import { MAIN, metric, runProgram, scratchDirectory } from "../support/proxy.js";

const STOCK = join(import.meta.dirname, "../unit/modes/nodelocal/fixtures/stock.corefile");
const NO_NODE = ["-localip", "127.0.0.1", "-setupinterface=false", "-setupiptables=false"];

/** Runs node-cache's command line on free ports. `root` is more lines for the root block. */
async function startDropIn(root = "", { files = {}, env = {} } = {}) {
  const directory = scratchDirectory();
  const cluster = await startUpstream({
    "web.default.svc.cluster.local": ["A 10.96.0.50", "AAAA fd00::50"],
    "kubernetes.default.svc.cluster.local": ["A 10.96.0.1"],
  });
  const outside = await startUpstream(
    {
      "*.example": ["A 192.0.2.80", "AAAA 2001:db8::80"],
      "new.test": ["A 192.0.2.81"],
      "example.com": ["A 192.0.2.80"],
    },
    "127.0.0.1",
  );
  const shared = "bind __PILLAR__LOCAL__DNS__\n prometheus 127.0.0.1:0\n cache 30";
  const write = (lines) =>
    writeFileSync(
      join(directory, "Corefile.base"),
      `.:0 {\n${lines}\n ${shared}\n forward . ${outside.address}\n}
      cluster.local:0 {\n ${shared}\n forward . ${cluster.address} { force_tcp }\n}`,
    );
  write(root);
  for (const [name, text] of Object.entries<string>(files)) writeFileSync(join(directory, name), text);
  const flags = [
    ...NO_NODE,
    `-basecorefile=${directory}/Corefile.base`,
    `-kubednscm=${directory}`,
    `-pidfile=${directory}/pid`,
    "-metrics-listen-address=127.0.0.1:0",
  ];
  const child = spawn(process.execPath, [MAIN, ...flags], { env: { DNSWEIR_RESOLV_CONF: "/dev/null", ...env } });
  const exited = once(child, "exit").then(([code]) => code);
  onTestFinished(async () => {
    child.kill("SIGKILL");
    await exited;
  });
  let output = "";
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => (output += text));
  await expect.poll(() => output, { timeout: 10_000 }).toMatch(/"serving".*\n/);
  const { listen, admin } = JSON.parse(output.split("\n").find((line) => line.includes('"serving"')));
  const address = { host: "127.0.0.1", port: Number(listen[0].split(":")[1]) };
  return {
    directory,
    cluster,
    outside,
    write,
    child,
    exited,
    output: () => output,
    ask: (name, type, options) => ask(address, name, type, options),
    metrics: async () => (await fetch(`http://${admin}/metrics`)).text(),
  };
}

test("serves the Corefile's zones, with the firewall on and CoreDNS's metrics", async () => {
  const dropIn = await startDropIn();
  expect((await dropIn.ask("web.default.svc.cluster.local")).answers).toMatchObject([{ data: "10.96.0.50", ttl: 30 }]);
  expect(new Set(dropIn.cluster.queries.map(({ transport }) => transport))).toEqual(new Set(["tcp"]));
  for (const tcp of [false, true]) expect((await dropIn.ask("example.com", "A", { tcp })).data).toEqual(["192.0.2.80"]);
  expect((await dropIn.ask("web.default.svc.cluster.local.example")).rcode).toBe("NXDOMAIN");
  expect(dropIn.outside.names).toEqual(["example.com"]);

  const text = await dropIn.metrics();
  const expected = [
    ["dns_requests_total", { zone: "cluster.local.", proto: "udp", family: 1, type: "A", view: "" }, 1],
    ["dns_requests_total", { zone: ".", proto: "tcp" }, 1],
    ["dns_responses_total", { zone: ".", rcode: "NXDOMAIN" }, 1],
    ["dns_request_duration_seconds_bucket", { le: "8.192" }, 4],
    ["dns_request_size_bytes_bucket", { le: 100 }, 4],
    ["dns_response_size_bytes_count", { proto: "udp" }, 3],
    ["cache_hits_total", { zones: ".", type: "success" }, 1],
    ["cache_misses_total", {}, 2],
    ["cache_entries", {}, metric(text, "dnsweir_cache_entries")],
    [
      "proxy_request_duration_seconds_count",
      { proxy_name: "forward", to: dropIn.outside.address, rcode: "NOERROR" },
      1,
    ],
    ["build_info", {}, 1],
  ];
  expect(expected.map(([name, labels]) => [name, labels, metric(text, `coredns_${name as string}`, labels)])).toEqual(
    expected,
  );

  const pidFile = join(dropIn.directory, "pid");
  await until(() => existsSync(pidFile));
  expect(readFileSync(pidFile, "utf8")).toBe(`${dropIn.child.pid}\n`);
  dropIn.child.kill("SIGTERM");
  expect(await dropIn.exited).toBe(0);
  expect(existsSync(pidFile)).toBe(false);
});

test("hosts, rewrites and an empty AAAA hold for their own block only", async () => {
  const dropIn = await startDropIn(`
    hosts { 192.0.2.7 nas.test; fallthrough }
    rewrite name substring default new
    rewrite stop {
      name regex ^(.+)\\.apps\\.test\\.$ {1}.default.svc.cluster.local
      answer name (.*)\\.default\\.svc\\.cluster\\.local {1}.apps.test
    }
    rewrite name prefix old new
    rewrite name suffix .from.test .to.example
    rewrite name a.from.test never.test
    template ANY AAAA { rcode NOERROR }`);
  const answers = {
    "nas.test": "192.0.2.7",
    "default.test": "192.0.2.81",
    "old.test": "192.0.2.81",
    "web.apps.test": "10.96.0.50",
    "a.from.test": "192.0.2.80",
    "web.default.svc.cluster.local": "10.96.0.50",
  };
  for (const [name, data] of Object.entries(answers))
    expect((await dropIn.ask(name)).answers).toMatchObject([{ name, data }]);
  expect(await dropIn.ask("a.example", "AAAA")).toMatchObject({ rcode: "NOERROR", data: [] });
  expect((await dropIn.ask("web.default.svc.cluster.local", "AAAA")).data).toEqual(["fd00::50"]);
});

test("takes up a changed ConfigMap or Corefile, and keeps the last good one", async () => {
  const dropIn = await startDropIn();
  const corp = await startUpstream({ "db.corp": ["A 192.0.2.9"] });
  const resolves = (name) => until(async () => (await dropIn.ask(name)).data.length > 0, name);
  writeFileSync(join(dropIn.directory, "stubDomains"), JSON.stringify({ corp: [corp.address] }));
  await resolves("db.corp");

  dropIn.write("whoami");
  await until(() => dropIn.output().includes("Corefile.base, line 2"));
  expect((await dropIn.ask("db.corp")).data).toEqual(["192.0.2.9"]);
  expect(metric(await dropIn.metrics(), "coredns_nodecache_setup_errors_total", { errortype: "configmap" })).toBe(1);

  // A wrong ConfigMap holds up no change to the Corefile.
  writeFileSync(join(dropIn.directory, "stubDomains"), '{"corp": ["10.0.0.1"],}');
  dropIn.write("hosts { 192.0.2.7 nas.test; fallthrough }");
  await resolves("nas.test");
  expect((await dropIn.ask("db.corp")).data).toEqual(["192.0.2.9"]);
});

test("starts with a wrong kube-dns ConfigMap, and logs and counts it", async () => {
  const dropIn = await startDropIn("", { files: { stubDomains: '{"corp": ["dns.corp"]}' } });
  expect((await dropIn.ask("a.example")).data).toEqual(["192.0.2.80"]);
  expect(dropIn.output()).toMatch(/dns.corp.* is no IP address.*the kube-dns ConfigMap is wrong/);
  expect(metric(await dropIn.metrics(), "coredns_nodecache_setup_errors_total", { errortype: "configmap" })).toBe(1);
});

test("in an audit, a template's NXDOMAIN, a wildcard host and failover all hold", async () => {
  const [first, second] = [await startUpstream({}), await startUpstream({ "db.corp": ["A 192.0.2.9"] })];
  const lines = `template ANY ANY ads.example { rcode NXDOMAIN }
    hosts /dev/null { 192.0.2.7 *.apps.example; fallthrough }
    dns64 { allow_ipv4 }
    forward corp ${first.address} ${second.address} { policy sequential; failover NXDOMAIN; read_timeout 5s }`;
  const dropIn = await startDropIn(lines, { env: { DNSWEIR_FIREWALL: "audit" } });
  expect((await dropIn.ask("x.ads.example")).rcode).toBe("NXDOMAIN");
  expect((await dropIn.ask("a.apps.example")).data).toEqual(["192.0.2.7"]);
  expect((await dropIn.ask("db.corp")).data).toEqual(["192.0.2.9"]);
  expect((await dropIn.ask("new.test", "AAAA")).data).toEqual(["64:ff9b::c000:251"]);
});

test.each([
  [["-conf", "CONF"], 2, "line 3: dnsweir cannot honour"],
  [["-conf", "/no/such/Corefile"], 2, "no such file"],
  [["-basecorefile", STOCK], 1, "KUBE_DNS_SERVICE_HOST"],
  [["-localip", "nonsense"], 2, "no IP address"],
  [["-setupebtables"], 2, "ebtables"],
])("%j stops the start", async (flags, code, reason) => {
  const conf = join(scratchDirectory(), "Corefile");
  writeFileSync(conf, ".:0 {\n bind 127.0.0.1\n etcd\n}\n");
  const args = [...NO_NODE, "-basecorefile=/no/such/template", ...flags.map((word) => word.replace("CONF", conf))];
  expect(await runProgram(args)).toMatchObject({ code, stderr: expect.stringContaining(reason) });
});

test("migrate prints a config that loads, from a Corefile or from its ConfigMap", async () => {
  const flags = ["--cluster-dns", "10.96.0.11"];
  const { stdout, code } = await runProgram(["migrate", STOCK, ...flags]);
  expect(code).toBe(0);
  expect(parseConfigFile(stdout, "config.yaml")).toMatchObject({
    listen: ["169.254.20.10:53", "10.96.0.10:53"],
    clusterDns: ["tcp://10.96.0.11"],
    upstream: ["resolv.conf"],
  });
  const input = JSON.stringify({ kind: "ConfigMap", data: { Corefile: readFileSync(STOCK, "utf8") } });
  expect((await runProgram(["migrate", "-", ...flags], { input })).stdout).toBe(stdout);
});

test("migrate checks the kube-dns ConfigMap beside the Corefile's", async () => {
  const migrate = (stubDomains) => {
    const items = [{ data: { Corefile: readFileSync(STOCK, "utf8") } }, { data: { stubDomains } }];
    return runProgram(["migrate", "-", "--cluster-dns", "10.96.0.11"], {
      input: JSON.stringify({ kind: "List", items }),
    });
  };
  const { stdout } = await migrate('{"corp": ["10.0.0.1"]}');
  expect(parseConfigFile(stdout, "config.yaml")).toMatchObject({ zone: ["corp=10.0.0.1"] });
  expect(await migrate('{"corp": ["10.0.0.1"],}')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("stubDomains in standard input: it is not JSON"),
  });
});

test("migrate leaves an address that it cannot know to be filled in", async () => {
  const { stdout, stderr } = await runProgram(["migrate", STOCK]);
  expect(stderr).toContain("--cluster-dns");
  expect(() => parseConfigFile(stdout, "config.yaml")).toThrow("__PILLAR__CLUSTER__DNS__");
});
