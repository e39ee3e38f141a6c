// Verdicts when servers are slow or away, when steps come late, and when the cluster changes.
import { describe, expect, test } from "vitest";
import { settle } from "../support/clock.js";
import { startUpstream, until, zone } from "../support/dns.js";
import {
  LAN,
  NX,
  PUBLIC,
  WILDCARD,
  clusterRecords,
  clusterSteps,
  denied,
  scenario,
  startWorld,
} from "../support/scenario.js";

const C = "cluster.local";

function slowDown(server, clock, ms) {
  const { script } = server;
  server.script = (query) => new Promise((resolve) => clock.after(ms, () => resolve(script(query))));
}

describe.each([1000, 1800, 2400])("with servers that take %i ms", (ms) => {
  test("no public name is captured, and none that is common goes out with its suffix", async () => {
    const { dns, upstream, play } = await startWorld({ outside: { ...WILDCARD, "a.de": PUBLIC, "a.com": PUBLIC } });
    slowDown(upstream, dns.clock, ms);
    await play({ lookup: "a.de", want: "198.51.100.1", upstream: ["a.de", "a.de.home.net"] });
    await play({ lookup: "a.com", want: "198.51.100.1", upstream: ["a.com"] });
  });

  test("no short cluster name leaks", async () => {
    const { dns, clusterDns, play } = await startWorld({});
    slowDown(clusterDns, dns.clock, ms);
    await play({ lookup: "replica.ledger.billing", ...denied });
    await play({ lookup: "etcd-7", from: "vcluster", ...denied });
  });

  test("a shortcut that runs out of time asks nothing outside", async () => {
    const { dns, clusterDns, play } = await startWorld({ config: { shortcut: "answer", search: [] } });
    // Another client leaves the steps under C in the cache, so that only the facts are slow.
    await play({ lookup: "gone", from: "vcluster", upstream: ["gone"] });
    for (const step of clusterSteps("a.replica.ledger.billing")) await play({ ...step, from: "vcluster" });
    slowDown(clusterDns, dns.clock, ms);
    await play({ lookup: "a.replica.ledger.billing", ...denied });
  });

  test("audit gives enforce's verdict", async () => {
    const { dns, upstream, play } = await startWorld({
      config: { firewall: "audit" },
      outside: { ...WILDCARD, "a.com": PUBLIC },
    });
    slowDown(upstream, dns.clock, ms);
    for (const step of clusterSteps("a.com")) await play(step);
    await dns.clock.runUntil(dns.ask("a.com.home.net", "A", { from: "127.0.1.1" }));
    await dns.clock.advance(7000);
    expect(dns.verdicts.at(-1)).toMatchObject({ name: "a.com.home.net", rule: "public-name", action: "would-deny" });
  });
});

test("a slow probe of cluster DNS leaves a slow upstream the time to answer", async () => {
  const { dns, upstream, clusterDns, play } = await startWorld({ outside: { "sw-7.home.net": LAN } });
  for (const server of [upstream, clusterDns]) slowDown(server, dns.clock, 1800);
  await play({ lookup: "sw-7", want: "192.168.1.20", upstream: ["sw-7.home.net"] });
});

test("a slow public name wins over a LAN name that has answered", async () => {
  const { dns, upstream, play } = await startWorld({ outside: { "a.com": PUBLIC, "a.com.home.net": LAN } });
  await play({ ask: "a.com.home.net", want: "192.168.1.20", upstream: ["a.com.home.net"] });
  slowDown(upstream, dns.clock, 600);
  await play({ lookup: "a.com", want: "198.51.100.1", upstream: ["a.com"] });
});

test("a fallback upstream's NXDOMAIN does not show that a suffix has no wildcard", async () => {
  const names = { "a.de": PUBLIC, "b.de": PUBLIC };
  const [first, fallback] = [await startUpstream(() => undefined), await startUpstream(names)];
  const { play } = await startWorld({ config: { upstream: [first.address, fallback.address] } });
  await play({ lookup: "a.de", want: "198.51.100.1" });
  first.script = zone({ ...WILDCARD, ...names });
  await play({ lookup: "b.de", after: 3000, want: "198.51.100.1" });
});

describe("a walk", () => {
  const outside = { ...WILDCARD, "google.com": PUBLIC };

  scenario("stays open through two resends, and no longer", {
    outside,
    steps: [
      ...clusterSteps("google.com"),
      { ask: "google.com.home.net", after: 11_000, want: NX, upstream: ["google.com"] },
      { ask: "google.com.home.net", after: 3100, rule: "typed-in-full", upstream: ["google.com.home.net"] },
    ],
  });

  scenario("still counts when its last step is sent again", {
    steps: [
      { lookup: "etcd-7", from: "vcluster", ...denied },
      { ask: "etcd-7", from: "vcluster", after: 5000, ...denied },
    ],
  });

  scenario("for a name that ends in .svc needs no third step, which a stub may have cached from another walk", {
    steps: [...clusterSteps("redis.shop.svc").slice(0, 2), { ask: "redis.shop.svc.home.net", ...denied }],
  });

  scenario("keeps its namespace when a full name comes between two slow steps", {
    outside: { "ledger.home.net": LAN },
    steps: [
      { ask: `ledger.default.svc.${C}` },
      { ask: `ledger.svc.${C}` },
      { ask: `ledger.default.svc.${C}` },
      { ask: `ledger.billing.svc.${C}`, after: 1500 },
      ...clusterSteps("ledger").slice(1),
      { ask: "ledger.home.net", want: "192.168.1.20", upstream: ["ledger.home.net"] },
    ],
  });

  scenario("does not take its namespace from the third step of a name that ends in .svc", {
    outside: { "io.home.net": LAN },
    cluster: { ...clusterRecords(), [`io.io.svc.${C}`]: ["A 10.96.9.1"] },
    steps: [
      { ask: `io.io.io.svc.${C}` },
      ...clusterSteps("io.io.svc"),
      { lookup: "io", want: "192.168.1.20", upstream: ["io.home.net"] },
    ],
  });

  scenario("is not ended by another for the same name", {
    outside,
    steps: [
      ...clusterSteps("google.com"),
      { lookup: "google.com", want: "198.51.100.1", upstream: ["google.com"] },
      // This late it may be a full name, and only the upstream can say that it has no record of its own.
      { ask: "google.com.home.net", after: 5000, want: NX, upstream: ["google.com.home.net"] },
    ],
  });

  test("is shown by a stub with a cache, since its third step may not be kept", async () => {
    const { dns } = await startWorld({});
    for (const stem of ["redis", "a.com", "hook.nowhere.svc"]) {
      const ttls: number[] = [];
      for (const { ask } of clusterSteps(stem)) ttls.push((await dns.ask(ask)).authorities[0].ttl);
      expect(ttls, stem).toEqual([5, stem.endsWith(".svc") ? 0 : 5, 0]);
    }
  });
});

describe("what was known stays in force", () => {
  test("while cluster DNS is away, short names do not leak", async () => {
    const { clusterDns, play } = await startWorld({});
    await play({ lookup: "replica.ledger.billing", ...denied });
    clusterDns.script = () => undefined;
    await play({ lookup: "replica.ledger.billing", after: 60_000, ...denied });
  });

  test("while the probes fail, a wildcard stays one", async () => {
    const { upstream, play } = await startWorld({ outside: { ...WILDCARD, "a.de": PUBLIC } });
    await play({ lookup: "a.de", want: "198.51.100.1", upstream: ["a.de", "a.de.home.net"] });
    upstream.script = zone({ ...WILDCARD, "b.de": PUBLIC, "c.de": "SERVFAIL" });
    const { script } = upstream;
    upstream.script = (query) => (query.name.startsWith("dnsweir-") ? { rcode: "SERVFAIL" } : script(query));
    await play({ lookup: "b.de", after: 600_000, want: "198.51.100.1", upstream: ["b.de", "b.de.home.net"] });
    await play({ lookup: "c.de", want: "SERVFAIL", upstream: ["c.de", "c.de.home.net"] });
  });

  scenario("with nothing known, a name that may be the cluster's does not get the wildcard's address", {
    cluster: { [`*.${C}`]: "SERVFAIL" },
    outside: { ...WILDCARD, "nas.home.net": LAN },
    steps: [
      ...clusterSteps("ledger"),
      { ask: "ledger.home.net", want: "SERVFAIL", rule: "cluster-name", upstream: ["ledger.home.net"] },
      { lookup: "nas", want: "192.168.1.20", upstream: ["nas.home.net"] },
    ],
  });
});

test("a client over its budget gets SERVFAIL, and its name goes nowhere", async () => {
  const { dns, upstream, clusterDns } = await startWorld({ config: { maxInFlight: `${C}=4` } });
  clusterDns.script = () => undefined;
  const waiting = ["a", "b"].map((name) => dns.ask(`${name}.default.svc.${C}`));
  await until(() => clusterDns.names.length >= 2);
  expect((await dns.ask("x.ledger.billing")).rcode).toBe("SERVFAIL");
  expect(upstream.names).toEqual([]);
  await dns.clock.runUntil(Promise.all(waiting));
});

test("a client over its budget does not leak a name through the probes for a wildcard", async () => {
  const { dns, upstream, clusterDns, play } = await startWorld({ config: { maxInFlight: `${C}=4` } });
  for (const step of clusterSteps("replica.ledger.billing")) await play(step);
  clusterDns.script = () => undefined;
  const from = "127.0.1.1";
  const waiting = ["a", "b"].map((name) => dns.ask(`${name}.default.svc.${C}`, "A", { from }));
  await until(() => clusterDns.names.includes(`b.default.svc.${C}`));
  const [reply] = await dns.clock.runUntil(dns.ask("replica.ledger.billing.home.net", "A", { from }));
  await dns.clock.runUntil(Promise.all(waiting));
  expect(upstream.names).toEqual([]);
  expect(reply.rcode).toBe("SERVFAIL");
});

test("a LAN name waits only once for a public name that the upstream cannot reach", async () => {
  const { dns, play } = await startWorld({ outside: { "wiki.org": "SILENT", "wiki.org.home.net": LAN } });
  const waits = [];
  for (let round = 0; round < 2; round++) {
    for (const step of clusterSteps("wiki.org")) await play(step);
    const [reply, ms] = await dns.clock.runUntil(dns.ask("wiki.org.home.net", "A", { from: "127.0.1.1" }));
    expect(reply.data).toEqual(["192.168.1.20"]);
    waits.push(ms > 1000);
    await dns.clock.advance(10_000);
  }
  expect(waits).toEqual([true, false]);
});

describe("an ExternalName", () => {
  const name = `pay.billing.svc.${C}`;
  const cname = { name, type: "CNAME", ttl: 5, data: "pay.com" };
  const address = { name: "pay.com", type: "A", ttl: 5, data: "198.51.100.1" };

  test.each([
    ["silent", undefined],
    ["refusing", { rcode: "REFUSED" }],
  ])("keeps its address while the upstream is %s", async (_, failure) => {
    const { dns, upstream, clusterDns } = await startWorld({});
    const ask = async (type) => (await dns.clock.runUntil(dns.ask(name, type)))[0];
    clusterDns.script = ({ type }) => ({ answers: type === "A" ? [cname, address] : [cname] });
    for (const type of ["A", "AAAA"]) await ask(type);
    await dns.clock.advance(6000);
    clusterDns.script = ({ type }) => (type === "AAAA" ? undefined : { answers: [cname] });
    upstream.script = () => failure;
    expect((await ask("A")).data).toEqual(["pay.com", "198.51.100.1"]);
    expect((await ask("AAAA")).data).toEqual(["pay.com"]);
  });
});

describe.each(["timers", "replies"])("after a pause while probes are under way, with the %s first", (first) => {
  test.each([
    ["a short cluster name does not leak", "replica.ledger.billing", "clusterDns", []],
    ["a public name does not fail", "a.de", "upstream", ["a.de", "a.de.home.net"]],
  ])("%s", async (_, stem, slow, asked) => {
    const world = await startWorld({ outside: { ...WILDCARD, "a.de": PUBLIC } });
    const { dns, upstream, play } = world;
    for (const step of clusterSteps(stem)) await play(step);
    const { script } = world[slow];
    let release;
    const released = new Promise((resolve) => (release = resolve));
    world[slow].script = (query) => released.then(() => script(query));
    const reply = dns.ask(`${stem}.home.net`, "A", { from: "127.0.1.1" });
    await settle();
    dns.clock.pause(4000);
    if (first === "timers") await dns.clock.advance(0);
    release();
    expect((await dns.clock.runUntil(reply))[0].rcode).toBe(NX);
    expect(new Set(upstream.names)).toEqual(new Set(asked));
  });
});

describe("a wildcard", () => {
  test.each([
    ["one of eight addresses in turn", (n) => [n % 8]],
    ["two of eight", (n) => [n % 8, (n + 1) % 8]],
  ])("that gives %s is recognised, and a real name under it is not", async (_, pick) => {
    const names = Array.from({ length: 12 }, (_, i) => `shop${i}.example.de`);
    const real = {
      ...Object.fromEntries([...names, "api.dev"].map((name) => [name, PUBLIC])),
      "api.dev.home.net": LAN,
    };
    const { upstream, play } = await startWorld({});
    let turn = 0;
    upstream.script = (query) =>
      zone({ ...real, "*.home.net": pick(query.type === "A" ? turn++ : 0).map((n) => `A 203.0.113.${n}`) })(query);
    for (const name of names) await play({ lookup: name, want: "198.51.100.1", upstream: [name, `${name}.home.net`] });
    await play({ lookup: "api.dev", want: "192.168.1.20", upstream: ["api.dev.home.net"] });
  });

  test("that is new, or has a new address, is recognised", async () => {
    const outside = { "*.de": PUBLIC, "printer.iot.home.net": LAN };
    const { upstream, play } = await startWorld({ outside });
    await play({ lookup: "printer.iot", want: "192.168.1.20", upstream: ["printer.iot.home.net"] });
    for (const n of [1, 2]) {
      upstream.script = zone({ ...outside, "*.home.net": [`A 203.0.113.${n}`] });
      await play({
        lookup: `a${n}.de`,
        after: 12_000,
        want: "198.51.100.1",
        upstream: [`a${n}.de`, `a${n}.de.home.net`],
      });
    }
  });

  test("that gives NXDOMAIN for AAAA is recognised", async () => {
    const { upstream, play } = await startWorld({ outside: { ...WILDCARD, "a.de": PUBLIC } });
    const { script } = upstream;
    upstream.script = (query) => (query.type === "AAAA" ? zone({})(query) : script(query));
    await play({ lookup: "a.de", want: "198.51.100.1", upstream: ["a.de", "a.de.home.net"] });
  });

  scenario("does not hide a record of another type", {
    outside: { "*.home.net": [], "mail.dev.home.net": ["TXT lan"], "mail.dev": PUBLIC },
    steps: [{ lookup: "mail.dev TXT", rule: "none", upstream: ["mail.dev.home.net"] }],
  });

  scenario("with catch-all always, is not tested by asking outside for a cluster name", {
    config: { catchAll: "always" },
    cluster: { ...clusterRecords(), [`etcd.dev.svc.${C}`]: LAN, [`etcd-0.etcd.dev.svc.${C}`]: LAN },
    outside: WILDCARD,
    steps: [{ lookup: "etcd-9.etcd.dev", from: "host", want: "203.0.113.66", upstream: ["etcd-9.etcd.dev.home.net"] }],
  });

  scenario("with catch-all always, loses behind a relay too, unless the name was typed in full", {
    config: { catchAll: "always" },
    outside: { ...WILDCARD, "php.net": PUBLIC, "grafana.dev": PUBLIC, "api.dev": PUBLIC, "api.dev.home.net": LAN },
    steps: [
      { lookup: "php.net", from: "relay", want: "198.51.100.1", upstream: ["php.net", "php.net.home.net"] },
      { lookup: "php.net", from: "host", want: "198.51.100.1" },
      { lookup: "api.dev", from: "relay", want: "192.168.1.20", upstream: ["api.dev.home.net"] },
      { lookup: "grafana.dev.home.net", from: "relay", want: "203.0.113.66", upstream: ["grafana.dev.home.net"] },
      {
        lookup: "grafana.dev",
        from: "relay",
        after: 2100,
        want: "198.51.100.1",
        upstream: ["grafana.dev", "grafana.dev.home.net"],
      },
    ],
  });
});

scenario("multi-cluster names are cluster names", {
  steps: [
    { lookup: "web.shop.svc.clusterset.local", want: NX, rule: "cluster" },
    { ask: "web.shop.svc.clusterset.local.home.net", want: NX, rule: "buried" },
  ],
});

scenario("a host with a padded number is no member", {
  outside: { "queue-01.home.net": LAN },
  steps: [{ lookup: "queue-01", from: "vcluster", want: "192.168.1.20", upstream: ["queue-01.home.net"] }],
});

describe("what worked keeps working", () => {
  const withInfra = zone({ ...clusterRecords(), [`infra.svc.${C}`]: [], [`auth.infra.svc.${C}`]: ["A 10.96.7.1"] }, 30);

  test.each(["ldap.auth.infra.home.net", "ldap.auth.infra"])(
    "%s, for every client, when the Service comes",
    async (real) => {
      const { dns, clusterDns, play } = await startWorld({ outside: { [real]: LAN } });
      await play({ lookup: "ldap.auth.infra", want: "192.168.1.20", upstream: ["ldap.auth.infra.home.net", real] });
      clusterDns.script = withInfra;
      await play({ lookup: "ldap.auth.infra", from: "billing", after: 6000, want: "192.168.1.20", rule: "remembered" });
      await play({ lookup: "gone.auth.infra", ...denied });
      expect(await dns.metric("dnsweir_verdicts_total", { rule: "remembered" })).toBeGreaterThan(0);
    },
  );

  test("a wildcard's answer is not remembered", async () => {
    const { clusterDns, play } = await startWorld({ outside: WILDCARD });
    await play({
      lookup: "ldap.auth.infra",
      want: "203.0.113.66",
      upstream: ["ldap.auth.infra", "ldap.auth.infra.home.net"],
    });
    clusterDns.script = withInfra;
    await play({ lookup: "ldap.auth.infra", after: 6000, ...denied });
  });

  test("an audit lists the name all the same, and enforce then spares it", async () => {
    const { dns, play } = await startWorld({
      config: { firewall: "audit" },
      outside: { "a.ledger.billing.home.net": LAN },
    });
    await play({ lookup: "a.ledger.billing", rule: "cluster-name", upstream: ["a.ledger.billing.home.net"] });
    await play({ lookup: "a.ledger.billing", rule: "cluster-name" });
    await dns.proxy.reload({ ...dns.settings, firewall: "enforce" });
    await play({ lookup: "a.ledger.billing", want: "192.168.1.20", rule: "remembered" });
  });
});
