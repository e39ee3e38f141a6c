// No real name is denied on a guess: not for how it looks, not for when it is asked, and not on false evidence.
import { describe, expect, test } from "vitest";
import { startUpstream, zone } from "../support/dns.js";
import { runProgram } from "../support/proxy.js";
import { clusterRecords, scenario, startWorld } from "../support/scenario.js";
import { startPage, walk } from "../unit/inspect/page/world.js";

const C = "cluster.local";
const NX = "NXDOMAIN";
const [PUBLIC_ADDRESS, LAN_ADDRESS, WILDCARD_ADDRESS] = ["198.51.100.1", "192.168.1.20", "203.0.113.66"];
const PUBLIC = [`A ${PUBLIC_ADDRESS}`];
const LAN = [`A ${LAN_ADDRESS}`];
const WILDCARD = { "*.home.net": [`A ${WILDCARD_ADDRESS}`] };
const TEN_MINUTES = 600_000;
const denied = { want: NX, rule: "cluster-name" };
const missing = { want: NX, rule: "look-alike" };

/** The usual cluster with more Services, as `SERVICE.NS`, and their namespaces. */
const clusterWith = (...services) => ({
  ...clusterRecords(),
  ...Object.fromEntries(services.map((name) => [`${name.split(".").at(-1)}.svc.${C}`, []])),
  ...Object.fromEntries(services.map((name) => [`${name}.svc.${C}`, ["A 10.96.8.1"]])),
});
const bothForms = (stem) => [stem, `${stem}.home.net`];
/** A walk's steps under the cluster domain, from a pod of this namespace at the address of the client `default`. */
const clusterSteps = (stem, namespace = "default", type = "A") =>
  [`${namespace}.svc.${C}`, `svc.${C}`, C].map((suffix) => ({ ask: `${stem}.${suffix} ${type}` }));

describe("a look-alike", () => {
  const cluster = clusterWith("web.staging", "web.homelab", "infra.default");
  const LOOK_ALIKES = ["db.staging", "nas.homelab", "ldap.infra", "files.svc"];

  for (const lookup of LOOK_ALIKES) {
    scenario(`${lookup} resolves under the node's suffix`, {
      cluster,
      outside: { [`${lookup}.home.net`]: LAN },
      steps: [{ lookup, want: LAN_ADDRESS, rule: "look-alike", upstream: [`${lookup}.home.net`] }],
    });

    scenario(`${lookup} resolves bare`, {
      cluster,
      outside: { [lookup]: LAN },
      steps: [{ lookup, want: LAN_ADDRESS, rule: "look-alike", upstream: bothForms(lookup) }],
    });

    scenario(`${lookup} is denied unasked under strict`, {
      config: { firewall: "strict" },
      cluster,
      outside: { [lookup]: LAN, [`${lookup}.home.net`]: LAN },
      steps: [{ lookup, ...denied }],
    });
  }

  scenario("resolves if it is a host that only CoreDNS has", {
    config: { upstream: "cluster" },
    cluster: { ...cluster, "vault.billing": LAN },
    steps: [{ lookup: "vault.billing", want: LAN_ADDRESS }],
  });

  scenario("resolves under a pod's own suffix, also once that is known", {
    outside: { "orders.billing.svc.east.example": LAN },
    steps: ["a", "b", "orders.billing"].flatMap((stem) => [
      ...clusterSteps(stem),
      {
        ask: `${stem}.svc.east.example`,
        upstream: [`${stem}.svc.east.example`],
        ...(stem === "orders.billing" ? { want: LAN_ADDRESS, rule: "look-alike" } : { want: NX }),
      },
    ]),
  });

  scenario("keeps its own record beside a wildcard, and is denied if only the wildcard answers it", {
    cluster,
    outside: { ...WILDCARD, "db.staging.home.net": LAN },
    steps: [
      { lookup: "db.staging", want: LAN_ADDRESS, upstream: ["db.staging.home.net"] },
      { lookup: "redis.staging", ...missing, upstream: bothForms("redis.staging") },
      { lookup: "redis.staging", after: TEN_MINUTES - 1000, ...missing },
    ],
  });

  describe("that is missing", () => {
    const lookup = "redis.billing";
    const asked = { lookup, ...missing, upstream: bothForms(lookup) };
    const found = { lookup, want: LAN_ADDRESS, upstream: [`${lookup}.home.net`] };
    const deployed = zone({ [`${lookup}.home.net`]: LAN });

    test.each([
      ["an SOA of 60 s", zone({})],
      ["no SOA", () => ({ rcode: NX })],
    ])("is asked once for all clients, and again after ten minutes, with %s", async (_, script) => {
      const { upstream, play } = await startWorld({});
      upstream.script = script;
      await play(asked);
      expect(upstream.names).toEqual([`${lookup}.home.net`, lookup]);
      upstream.script = deployed;
      await play({ lookup, from: "vcluster", after: 3000, ...missing });
      await play({ lookup, after: TEN_MINUTES - 4000, ...missing });
      await play({ ...found, after: 1000 });
    });

    test("is asked again sooner with max-negative-ttl", async () => {
      const { upstream, play } = await startWorld({ config: { maxNegativeTtl: "20" } });
      await play(asked);
      upstream.script = deployed;
      await play({ lookup, after: 19_000, ...missing });
      await play({ ...found, after: 1000 });
    });

    test.each([undefined, "*.home.net"])("is asked again after a flush of %s", async (pattern) => {
      const { dns, upstream, play } = await startWorld({});
      await play(asked);
      upstream.script = deployed;
      await play({ lookup, after: 120_000, ...missing });
      await dns.proxy.flush(pattern);
      await play(found);
    });

    test("is not kept on the word of a fallback upstream", async () => {
      const [first, fallback] = [await startUpstream(() => undefined), await startUpstream({})];
      const { play } = await startWorld({ config: { upstream: [first.address, fallback.address] } });
      await play({ lookup, ...missing });
      expect(fallback.names).toContain(`${lookup}.home.net`);
      first.script = deployed;
      await play({ lookup, after: 61_000, want: LAN_ADDRESS });
    });

    test("resolves within 5 s once its Service is deployed", async () => {
      const { clusterDns, play } = await startWorld({});
      await play(asked);
      clusterDns.script = zone(clusterWith(lookup));
      await play({ lookup, after: 5000, want: "10.96.8.1" });
    });

    test("is listed by the page's data and by report, and a real one is not", async () => {
      const { address, admin, report } = await startPage({}, { "db.shop1.home.net": LAN });
      for (const name of ["redis.shop1", "redis.shop1", "db.shop1"]) await walk(address, name);
      const { missing: rows, leaks } = await report();
      expect(rows.map(({ name, rule }) => `${name} ${rule}`).toSorted()).toEqual(["redis.shop1 look-alike"]);
      expect([rows[0].clients[0].client, leaks]).toEqual(["127.0.0.1", []]);
      const { stdout } = await runProgram(["report", admin]);
      expect(stdout).toMatch(/missing upstream\n[^]*redis\.shop1 +look-alike/);
      expect(stdout).toContain("firewall: strict would stop redis.shop1");
    });
  });
});

scenario("a switch under net.S beats the public name of two labels, which still beats a wildcard", {
  outside: { ...WILDCARD, "sw1.net": PUBLIC, "sw1.net.home.net": LAN, "php.net": PUBLIC },
  steps: [
    { lookup: "sw1.net", want: LAN_ADDRESS, upstream: ["sw1.net.home.net"] },
    { lookup: "php.net", want: PUBLIC_ADDRESS, upstream: bothForms("php.net") },
  ],
});

describe("dead-branch", () => {
  scenario("leaves CoreDNS its own names under a label that happens to be a top-level domain", {
    cluster: { ...clusterRecords(), [`registry.dev.${C}`]: LAN, [`*.qa.svc.${C}`]: ["A 10.96.8.1"] },
    steps: [
      { ask: `registry.dev.${C}`, want: LAN_ADDRESS, rule: "cluster" },
      { lookup: "registry.dev", want: LAN_ADDRESS, queries: 3 },
      { lookup: "web.qa", want: "10.96.8.1", queries: 2 },
    ],
  });

  test("does not ask for such a label, so a new namespace of that name resolves at once", async () => {
    const { clusterDns, play } = await startWorld({ outside: { "example.cloud": PUBLIC } });
    await play({ lookup: "example.cloud", want: PUBLIC_ADDRESS, upstream: bothForms("example.cloud") });
    expect(clusterDns.names.filter((name) => name.startsWith("cloud."))).toEqual([]);
    clusterDns.script = zone(clusterWith("web.cloud"));
    await play({ ask: `web.cloud.svc.${C}`, want: "10.96.8.1" });
  });

  scenario("leaves CoreDNS those names where a search suffix ends in that label too", {
    config: { search: ["acme.dev", "ec2.internal"] },
    cluster: { ...clusterRecords(), [`registry.dev.${C}`]: LAN, [`*.internal.svc.${C}`]: ["A 10.96.8.1"] },
    steps: [
      { lookup: "registry.dev", want: LAN_ADDRESS, queries: 3 },
      { lookup: "web.internal", want: "10.96.8.1", queries: 2 },
    ],
  });

  scenario("still ends the steps under the common endings, the cluster domain and the suffixes", {
    config: { search: ["home.lan"] },
    steps: ["com", "org", "net", "io", "edu", "gov", C, "home.lan"].map((ending) => ({
      ask: `a.${ending}.svc.${C}`,
      want: NX,
      rule: "dead-branch",
    })),
  });
});

describe("pods that share or reuse an address", () => {
  const cluster = clusterWith("nas.monitoring");
  const outside = { "nas.home.net": LAN, "etcd-7.home.net": LAN };
  const reachesLan = (stem) => ({ ask: `${stem}.home.net`, want: LAN_ADDRESS, upstream: [`${stem}.home.net`] });

  for (const after of [0, 3000, 20_000]) {
    scenario(`one's Service does not hide the LAN host from another, ${after} ms later`, {
      cluster,
      outside,
      steps: [
        ...clusterSteps("gone", "monitoring"),
        { ask: `nas.monitoring.svc.${C}`, want: "10.96.8.1" },
        { lookup: "nas", after, want: LAN_ADDRESS, upstream: ["nas.home.net"] },
      ],
    });

    scenario(`one's StatefulSet does not hide the LAN host from another, ${after} ms later`, {
      outside,
      steps: [
        ...clusterSteps("etcd-7", "vcluster"),
        { ask: "etcd-7.home.net", ...denied },
        { ask: "etcd-7", ...denied },
        { lookup: "etcd-7", after, want: LAN_ADDRESS, upstream: ["etcd-7.home.net"] },
      ],
    });
  }

  scenario("a member does not leak from the new pod's first walk", {
    outside,
    steps: [
      ...clusterSteps("nas"),
      reachesLan("nas"),
      ...clusterSteps("etcd-7", "vcluster"),
      { ask: "etcd-7.home.net", ...denied },
      { ask: "etcd-7", ...denied },
    ],
  });

  scenario("the new pod has its own scope from its first walk", {
    config: { scopes: [{ namespaces: "billing", firewall: "strict" }] },
    outside: { "db.monitoring.home.net": LAN, "ldap.monitoring.home.net": LAN },
    steps: [
      ...clusterSteps("db.monitoring", "billing"),
      { ask: "db.monitoring.home.net", ...denied },
      { ask: "db.monitoring", ...denied },
      ...clusterSteps("ldap.monitoring"),
      reachesLan("ldap.monitoring"),
      ...clusterSteps("wiki.monitoring", "billing"),
      { ask: "wiki.monitoring.home.net", ...denied },
    ],
  });

  // Kubespray puts these on the node, and the kubelet drops the second as a duplicate.
  const kubespray = [`default.svc.${C}`, `svc.${C}`];
  for (const search of [
    [...kubespray, "home.net"],
    ["home.net", ...kubespray],
  ]) {
    test(`with the node's suffixes ${search.join(" ")}, a later step is no other pod's, and members do not leak`, async () => {
      const { play } = await startWorld({ config: { search } });
      const suffixes = [...new Set([`vcluster.svc.${C}`, `svc.${C}`, C, ...search])];
      for (const stem of ["etcd-7", "etcd-7", "etcd-7.etcd-headless", "queue-3", "etcd-7"]) {
        for (const suffix of suffixes) await play({ ask: `${stem}.${suffix}`, want: NX });
        await play({ ask: stem, ...denied });
      }
    });
  }
});

describe("a full name with the spelling of a walk's step", () => {
  const cluster = clusterWith("nas.default");
  const outside = { "nas.home.net": LAN, "quay.io": PUBLIC, "quay.io.home.net": LAN };

  scenario("resolves during an AAAA walk for an IPv4-only Service, whose steps get NODATA", {
    cluster,
    outside,
    steps: [
      ...clusterSteps("nas", "default", "AAAA"),
      { ask: "nas.home.net AAAA", want: "NODATA", rule: "cluster-name" },
      { ask: "nas.home.net", want: LAN_ADDRESS, rule: "typed-in-full", upstream: ["nas.home.net"] },
    ],
  });

  for (const after of [0, 5000]) {
    scenario(`resolves ${after} ms after a walk that asked for the bare name first`, {
      cluster,
      outside: { "a.nas.default.home.net": LAN },
      steps: [
        { ask: "a.nas.default", want: "NXDOMAIN", rule: "cluster-name" },
        ...clusterSteps("a.nas.default"),
        { ask: "a.nas.default.home.net", want: "NXDOMAIN", rule: "cluster-name", upstream: [] },
        { ask: "a.nas.default.home.net", after, want: LAN_ADDRESS, upstream: ["a.nas.default.home.net"] },
      ],
    });
  }

  scenario("resolves right after a walk that began with NODATA for the bare name", {
    outside,
    steps: [
      { ask: "quay.io AAAA", want: "NODATA", upstream: ["quay.io"] },
      ...clusterSteps("quay.io", "default", "AAAA"),
      { ask: "quay.io.home.net AAAA", want: NX, rule: "public-name", upstream: ["quay.io"] },
      { ask: "quay.io.home.net", want: LAN_ADDRESS, upstream: ["quay.io.home.net"] },
    ],
  });

  // As one does that ends at a suffix of the pod's own, or at a bare name that the stub has cached.
  scenario("resolves once a walk that was past the cluster has gone silent, and not before", {
    outside: { "etcd-7.home.net": LAN },
    steps: [
      ...clusterSteps("etcd-7", "vcluster"),
      { ask: "etcd-7.home.net", after: 5000, ...denied },
      { ask: "etcd-7.home.net", after: 100, ...denied },
      { ask: "etcd-7.home.net", after: 1000, want: LAN_ADDRESS, upstream: ["etcd-7.home.net"] },
    ],
  });

  scenario("resolves after such a walk and then a whole one", {
    outside,
    steps: [
      ...clusterSteps("quay.io"),
      { ask: "quay.io.home.net", want: NX, upstream: ["quay.io"] },
      { lookup: "quay.io", after: 1000, want: PUBLIC_ADDRESS },
      { ask: "quay.io.home.net", after: 1000, want: LAN_ADDRESS, upstream: ["quay.io.home.net"] },
    ],
  });

  scenario("resolves after a host of CoreDNS's was asked for in full", {
    cluster: { ...cluster, [`gitlab.${C}`]: LAN },
    outside: { "gitlab.home.net": ["AAAA fd00::20"] },
    steps: [
      { ask: `gitlab.${C} AAAA`, want: "NODATA" },
      { ask: "gitlab.home.net AAAA", want: "fd00::20", upstream: ["gitlab.home.net"] },
    ],
  });

  scenario("resolves once musl has given up at a failed third step", {
    cluster: { ...cluster, [`etcd-7.${C}`]: "SERVFAIL" },
    outside: { "etcd-7.home.net": LAN },
    steps: [
      ...clusterSteps("etcd-7", "vcluster"),
      { ask: "etcd-7.home.net", after: 1000, want: LAN_ADDRESS, upstream: ["etcd-7.home.net"] },
    ],
  });

  test("is not hidden by a stub's cache, since a step's denial may not be kept", async () => {
    const { dns, play } = await startWorld({ outside });
    for (const step of clusterSteps("quay.io")) await play(step);
    const reply = await dns.ask("quay.io.home.net", "A", { from: "127.0.1.1" });
    expect(reply).toMatchObject({ rcode: NX, authorities: [{ ttl: 0 }] });
  });

  scenario("resolves after a walk for a name that ends in .svc", {
    outside: { "db.shop.svc.home.net": LAN },
    steps: [
      { lookup: "db.shop.svc", want: "NXDOMAIN", rule: "cluster-name", upstream: [] },
      { ask: "db.shop.svc.home.net", want: LAN_ADDRESS, upstream: ["db.shop.svc.home.net"] },
    ],
  });

  scenario("resolves after that walk", {
    cluster,
    outside,
    steps: [
      { lookup: "nas AAAA", want: "NODATA", rule: "cluster-name" },
      { ask: "nas.home.net", want: LAN_ADDRESS, upstream: ["nas.home.net"] },
      { lookup: "nas", want: "10.96.8.1" },
    ],
  });

  scenario("gets its own record right after the walk has ended, and the next walk is as before", {
    outside,
    steps: [
      { lookup: "quay.io", want: PUBLIC_ADDRESS, upstream: ["quay.io"] },
      { ask: "quay.io.home.net", want: LAN_ADDRESS, rule: "typed-in-full", upstream: ["quay.io.home.net"] },
      { lookup: "quay.io", want: PUBLIC_ADDRESS },
    ],
  });

  for (const stem of ["gone.billing", "gone.ledger.billing"]) {
    for (const search of [["home.net"], [`default.svc.${C}`, `svc.${C}`, C, "home.net"]]) {
      scenario(`${stem}.example.com resolves while ${stem} is walked, with the search list ${search.join(" ")}`, {
        config: { search },
        outside: { [`${stem}.example.com`]: PUBLIC },
        steps: [
          ...clusterSteps(stem),
          { ask: `${stem}.example.com`, want: PUBLIC_ADDRESS, rule: "none", upstream: [`${stem}.example.com`] },
        ],
      });
    }
  }
});

describe("false evidence", () => {
  const emptyAaaa = (server) => {
    const { script } = server;
    server.script = (query) => (query.type === "AAAA" ? zone({ [query.name]: [] })(query) : script(query));
  };

  test.each([
    ["TXT", "own", "the wildcard's"],
    ["MX", { exchange: "mx.example.com" }, { exchange: "mail.home.net" }],
  ])("a look-alike's own %s is not taken for the wildcard's", async (type, own, wildcards) => {
    const { upstream, play } = await startWorld({});
    upstream.script = ({ name, type: asked }) => {
      const data = name === "cfg.monitoring.home.net" ? own : wildcards;
      const answers = asked === type ? [{ name, type, ttl: 60, data }] : [];
      return name.endsWith(".home.net") ? { answers } : { rcode: NX };
    };
    await play({ lookup: `cfg.monitoring ${type}`, queries: 4, upstream: ["cfg.monitoring.home.net"] });
    await play({ lookup: `redis.monitoring ${type}`, ...missing, upstream: bothForms("redis.monitoring") });
  });

  test("nor is a wildcard's TXT that has changed taken for a name's own", async () => {
    const outside = { "*.home.net": ["TXT before"], "a.de": ["TXT public"], "b.de": ["TXT public"] };
    const { play } = await startWorld({ outside });
    await play({ lookup: "a.de TXT", queries: 5, upstream: bothForms("a.de") });
    outside["*.home.net"] = ["TXT after"];
    await play({ lookup: "b.de TXT", after: 12_000, queries: 5, upstream: bothForms("b.de") });
  });

  test.each([
    ["upstream", "AAAA", "A"],
    ["upstream", "A", "AAAA"],
    ["clusterDns", "AAAA", "A"],
    ["clusterDns", "A", "AAAA"],
  ])("where the %s has NODATA for every AAAA, a LAN name's %s and %s get no NXDOMAIN", async (server, ...types) => {
    const world = await startWorld({ outside: { "intranet.org.home.net": LAN, "nas.home.net": LAN } });
    emptyAaaa(world[server]);
    const ask = async (name, type) =>
      (await world.dns.clock.runUntil(world.dns.ask(name, type, { from: "127.0.1.1" })))[0];
    for (const stem of ["intranet.org", "nas"]) {
      for (const type of types) for (const step of clusterSteps(stem, "default", type)) await world.play(step);
      for (const type of types) {
        const data = type === "A" ? [LAN_ADDRESS] : [];
        expect(await ask(`${stem}.home.net`, type), `${stem} ${type}`).toMatchObject({ rcode: "NOERROR", data });
      }
    }
  });

  const BLOCKED = ["A 0.0.0.0", "AAAA ::"];

  for (const [type, want] of [
    ["A", "0.0.0.0"],
    ["AAAA", "::"],
  ]) {
    test(`a blocker's ${want} is not remembered, so the name stays in once its Service comes`, async () => {
      const { clusterDns, play } = await startWorld({ outside: { "a.auth.infra": BLOCKED } });
      await play({ lookup: `a.auth.infra ${type}`, want, upstream: bothForms("a.auth.infra") });
      clusterDns.script = zone(clusterWith("auth.infra"));
      await play({ lookup: `a.auth.infra ${type}`, after: 61_000, ...denied });
    });
  }

  scenario("a blocked public name does not beat a LAN name", {
    outside: { "intranet.org": BLOCKED, "intranet.org.home.net": LAN },
    steps: [{ lookup: "intranet.org", want: LAN_ADDRESS, upstream: bothForms("intranet.org") }],
  });

  test.each([
    ["github.com", PUBLIC_ADDRESS],
    ["heise.de", PUBLIC_ADDRESS],
    ["intranet.org", LAN_ADDRESS],
    ["db.billing", LAN_ADDRESS],
    ["redis.billing", undefined],
  ])("with no-aaaa, %s waits for no AAAA probe of an upstream that drops them", async (stem, address) => {
    const lan = { "intranet.org.home.net": LAN, "db.billing.home.net": LAN };
    const { dns, upstream } = await startWorld({ config: { noAaaa: "." } });
    const known = zone({ ...lan, "github.com": PUBLIC, "heise.de": PUBLIC, ...WILDCARD });
    upstream.script = (query) => (query.type === "AAAA" ? undefined : known(query));
    let found;
    for (const suffix of [`.default.svc.${C}`, `.svc.${C}`, `.${C}`, ".home.net", ""]) {
      const pair = Promise.all(["AAAA", "A"].map((type) => dns.ask(stem + suffix, type)));
      const [[, v4], ms] = await dns.clock.runUntil(pair);
      expect(ms, suffix).toBe(0);
      if ((found = v4.data[0])) break;
    }
    expect([found, upstream.queries.filter(({ type }) => type === "AAAA")]).toEqual([address, []]);
  });

  test("an SRV name outside resolves beside a Service that has its last label", async () => {
    const { dns, upstream, play } = await startWorld({ cluster: clusterWith("ldap.default") });
    const [name, data] = ["_ldap._tcp.ldap.home.net", { priority: 0, weight: 0, port: 389, target: "dc.home.net" }];
    upstream.script = (query) =>
      query.name === name && query.type === "SRV"
        ? { answers: [{ name, type: "SRV", ttl: 60, data }] }
        : zone({ [name]: [] })(query);
    for (const step of clusterSteps("_ldap._tcp.ldap", "default", "SRV")) await play(step);
    expect((await dns.ask(name, "SRV", { from: "127.0.1.1" })).data).toEqual([data]);
  });
});
