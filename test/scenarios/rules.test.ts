import { describe, test } from "vitest";
import { LAN, NX, PUBLIC, WILDCARD, clusterRecords, denied, scenario, startWorld } from "../support/scenario.js";

const C = "cluster.local";

describe("before the rules", () => {
  scenario("static hosts and localhost come first, with their reverse names", {
    config: { host: ["nas.lan=192.168.1.20", "files.lan=192.168.1.20", `pin.${C}=fd00::7`], deny: "*" },
    steps: [
      { ask: "NAS.lan", want: "192.168.1.20", rule: "static" },
      { ask: "nas.lan AAAA", want: "NODATA" },
      { ask: "20.1.168.192.in-addr.arpa PTR", want: "nas.lan" },
      { ask: `pin.${C} AAAA`, want: "fd00::7", cluster: [] },
      { ask: `7.${"0.".repeat(29)}d.f.ip6.arpa PTR`, want: `pin.${C}` },
      { ask: "localhost", want: "127.0.0.1" },
      { ask: "app.localhost AAAA", want: "::1" },
    ],
  });

  scenario("allow beats deny, and deny the rules", {
    config: { allow: "printer.iot.home.net", deny: ["*.*.home.net", `db.prod.svc.${C}`] },
    outside: { "printer.iot.home.net": LAN, "nas.home.net": LAN },
    steps: [
      { ask: "printer.iot.home.net", want: "192.168.1.20", rule: "allow", upstream: ["printer.iot.home.net"] },
      { ask: "tv.iot.home.net", want: NX, rule: "deny" },
      { ask: "nas.home.net", want: "192.168.1.20", upstream: ["nas.home.net"] },
      { ask: `db.prod.svc.${C}`, want: NX, rule: "deny" },
    ],
  });

  scenario("a denied stem is not asked for on behalf of its suffixed form", {
    config: { deny: "tracker.com" },
    steps: [{ lookup: "tracker.com", want: NX, rule: "deny", upstream: ["tracker.com.home.net"] }],
  });
});

describe("dead-branch", () => {
  scenario("one probe ends every step under a top-level domain", {
    steps: [
      { ask: `a.com.default.svc.${C}`, want: NX, rule: "dead-branch" },
      { ask: `www.b.com.default.svc.${C} MX`, want: NX, rule: "dead-branch", cluster: [] },
      { ask: `a.com.svc.${C}`, want: NX, rule: "dead-branch", cluster: [`com.svc.${C}`, `default.svc.${C}`] },
      { ask: `a.com.${C}`, want: NX, rule: "dead-branch", cluster: [`com.${C}`] },
      { ask: `db.prod.svc.${C}.default.svc.${C}`, want: NX, rule: "dead-branch" },
    ],
  });

  scenario("a service or a namespace named like a top-level domain keeps its names", {
    steps: [
      { lookup: "disk-0.io", from: "billing", want: "10.244.2.2", rule: "cluster" },
      { lookup: "db.prod", want: "10.96.5.1", rule: "cluster" },
    ],
  });

  scenario("an ExternalName whose target is gone is still a service", {
    cluster: { ...clusterRecords(), [`io.billing.svc.${C}`]: ["CNAME gone.example"] },
    steps: [{ ask: `disk-0.io.billing.svc.${C}`, want: "10.244.2.2" }],
  });

  scenario("kube-dns is believed about services, and not about namespaces", {
    cluster: clusterRecords("kube-dns"),
    steps: [
      { lookup: "db.prod", want: "10.96.5.1" },
      { ask: `a.com.default.svc.${C}`, want: NX, rule: "dead-branch" },
      { ask: `a.com.svc.${C}`, want: NX, rule: "cluster" },
    ],
  });

  scenario("a server that lacks the API's service is believed about nothing", {
    cluster: { [`web-0.app.shop.svc.${C}`]: ["A 10.244.0.9"] },
    steps: [{ ask: `web-0.app.shop.svc.${C}`, want: "10.244.0.9" }],
  });

  scenario("nor is one that answers for every name", {
    cluster: { [`*.${C}`]: [] },
    outside: { "nas.home.net": LAN },
    steps: [{ lookup: "nas", want: "192.168.1.20", upstream: ["nas.home.net"] }],
  });

  for (const failure of ["SERVFAIL", "SILENT"]) {
    scenario(`a probe that ends in ${failure} denies nothing`, {
      cluster: { ...clusterRecords(), [`io.billing.svc.${C}`]: failure },
      steps: [{ ask: `disk-0.io.billing.svc.${C}`, want: "10.244.2.2" }],
    });
  }
});

describe("cluster", () => {
  scenario("names under the domain and reverse names in its ranges never go upstream", {
    outside: { "20.1.168.192.in-addr.arpa": ["PTR nas.home.net"] },
    steps: [
      { ask: "Gone.Billing.SVC.Cluster.Local", want: NX, rule: "cluster" },
      { ask: `${C} SOA`, rule: "cluster" },
      { ask: "9.9.244.10.in-addr.arpa PTR", want: NX, rule: "cluster", cluster: ["9.9.244.10.in-addr.arpa"] },
      { ask: "244.10.in-addr.arpa NS", rule: "cluster" },
      { ask: `1.${"0.".repeat(23)}0.1.0.0.0.0.d.f.ip6.arpa PTR`, rule: "cluster" },
      { ask: "10.in-addr.arpa NS", rule: "none", upstream: ["10.in-addr.arpa"] },
      { ask: "1.0.112.10.in-addr.arpa PTR", rule: "none", upstream: ["1.0.112.10.in-addr.arpa"] },
      {
        ask: "20.1.168.192.in-addr.arpa PTR",
        want: "nas.home.net",
        upstream: ["20.1.168.192.in-addr.arpa"],
        cluster: [],
      },
    ],
  });

  scenario("without cluster DNS they are NXDOMAIN", {
    config: { clusterDns: [] },
    steps: [
      { ask: `db.prod.svc.${C}`, want: NX, rule: "cluster" },
      { ask: "1.0.96.10.in-addr.arpa PTR", want: NX, rule: "cluster" },
      { ask: "db.prod.svc", want: NX, rule: "cluster-name" },
    ],
  });

  scenario("without ranges every reverse name is tried at cluster DNS, and does not go down with it", {
    config: { clusterCidr: [] },
    cluster: { "1.0.96.10.in-addr.arpa": ["PTR api"], "*.168.192.in-addr.arpa": "SERVFAIL" },
    outside: { "20.1.168.192.in-addr.arpa": ["PTR nas"] },
    steps: [
      { ask: "1.0.96.10.in-addr.arpa PTR", want: "api" },
      { ask: "20.1.168.192.in-addr.arpa PTR", want: "nas", upstream: ["20.1.168.192.in-addr.arpa"] },
      { ask: "21.1.168.192.in-addr.arpa PTR", want: "SERVFAIL", upstream: ["21.1.168.192.in-addr.arpa"] },
    ],
  });

  scenario("a search suffix under the cluster domain never counts", {
    config: { search: [`default.svc.${C}`, "home.net"] },
    steps: [{ ask: `kubernetes.default.svc.${C}`, from: "relay", want: "10.96.0.1" }],
  });
});

scenario("buried", {
  steps: [
    { ask: `db.prod.svc.${C}.example.org`, want: NX, rule: "buried" },
    { ask: `anything.${C}.home.net TXT`, want: NX, rule: "buried" },
    { ask: `db.prod.svc.${C}.home.net SOA`, want: NX, rule: "buried" },
    { ask: `a.${C}.example.org`, rule: "none", upstream: [`a.${C}.example.org`] },
  ],
});

scenario("doubled", {
  config: { search: ["home.net", "lan"] },
  steps: [
    { ask: "nas.home.net.home.net", want: NX, rule: "doubled" },
    { ask: "nas.lan.lan", want: NX, rule: "doubled" },
    { ask: "nas.home.net.lan", want: NX, rule: "doubled" },
    { ask: "nas.lan.home.net", rule: "typed-in-full", upstream: ["nas.lan.home.net"] },
  ],
});

describe("walks", () => {
  const outside = WILDCARD;
  const [stem, full] = ["replica.ledger.billing", "replica.ledger.billing.home.net"];

  scenario("a verdict that rests on a walk is that client's alone, for 2 s, whatever is cached", {
    outside,
    steps: [
      { ask: full, want: "203.0.113.66", rule: "typed-in-full", upstream: [full] },
      { ask: `${full} AAAA`, want: "NODATA", upstream: [full] },
      { lookup: stem, from: "billing", want: NX, rule: "cluster-name" },
      { ask: full, want: "203.0.113.66" },
      { ask: full, from: "billing", tcp: true, after: 1900, want: NX, rule: "cluster-name" },
      { ask: full, from: "billing", after: 100, want: "203.0.113.66" },
    ],
  });

  scenario("the reading walked most recently counts", {
    outside,
    steps: [
      { lookup: stem, want: NX },
      { lookup: full, want: "203.0.113.66", rule: "typed-in-full", upstream: [full] },
      { lookup: stem, want: NX },
    ],
  });

  scenario("of nested suffixes, the walked one counts, or else the longest", {
    config: { search: ["org.home.net", "home.net"] },
    outside: { "kernel.org": PUBLIC },
    steps: [
      { ask: "kernel.org.home.net", from: "relay", rule: "none", upstream: ["kernel.org.home.net"] },
      { ask: `kernel.org.${C}`, want: NX },
      { ask: "kernel.org.home.net", want: NX, rule: "public-name", upstream: ["kernel.org"] },
    ],
  });

  scenario("another walk's second step does not change the client's namespace", {
    steps: [
      { ask: `ledger.default.svc.${C}` },
      { ask: `ledger.svc.${C}` },
      { ask: `ledger.billing.svc.${C}` },
      { ask: `ledger.${C}` },
      { ask: "ledger", rule: "none", upstream: ["ledger"] },
    ],
  });
});

describe("cluster-name", () => {
  scenario("on a walk, in every form", {
    steps: [
      { lookup: "ledger AAAA", from: "billing", ...denied, want: "NODATA" },
      { lookup: "db.prod AAAA", ...denied, want: "NODATA" },
      { lookup: "_grpclb._tcp.ledger.billing SRV", ...denied },
      { lookup: "etcd-7.etcd-headless.prod", ...denied },
      { lookup: "webhook.nowhere.svc", ...denied },
      { lookup: "x.ledger.billing", ...denied },
      { lookup: "etcd-7.etcd-headless", from: "vcluster", ...denied },
      { lookup: "etcd-7", from: "vcluster", ...denied },
      { lookup: "queue-12", from: "vcluster", ...denied },
    ],
  });

  scenario("with no walk, only the bare forms that can be nothing else", {
    steps: [
      { ask: "etcd-7.etcd-headless.prod", ...denied },
      { ask: "webhook.nowhere.svc", ...denied },
      { ask: "x.ledger.billing", ...denied },
      { ask: "redis.billing", upstream: ["redis.billing"] },
      { ask: "etcd-7.etcd-headless.prod.home.net", upstream: ["etcd-7.etcd-headless.prod.home.net"] },
    ],
  });

  test("as soon as cluster DNS is back", async () => {
    const { clusterDns, play } = await startWorld({});
    clusterDns.close();
    await play({ ask: `db.prod.svc.${C}`, want: "SERVFAIL" });
    await clusterDns.listen();
    await play({ ask: "etcd-7.etcd-headless.prod", ...denied });
  });

  scenario("from a relay", {
    steps: [
      { lookup: "etcd-7.etcd-headless.vcluster", from: "relay", ...denied },
      { lookup: "x.ledger.billing", from: "relay", ...denied, upstream: ["x.ledger.billing.home.net"] },
      { ask: "files.svc.home.net", from: "relay", upstream: ["files.svc.home.net"] },
    ],
  });

  scenario("not where real names end the same way", {
    config: { zone: "monitoring=127.0.0.1:1" },
    outside: {
      "web.dev": PUBLIC,
      "ldap.corp": LAN,
      "billing.home.net": LAN,
      "node-1.home.net": LAN,
      "x.monitoring.home.net": LAN,
    },
    steps: [
      { lookup: "web.dev", want: "198.51.100.1", upstream: ["web.dev", "web.dev.home.net"] },
      { lookup: "ldap.corp", want: "192.168.1.20", upstream: ["ldap.corp", "ldap.corp.home.net"] },
      { lookup: "billing", want: "192.168.1.20", upstream: ["billing.home.net"] },
      { lookup: "node-1", from: "vcluster", want: "192.168.1.20", upstream: ["node-1.home.net"] },
      { lookup: "x.monitoring", want: "192.168.1.20", upstream: ["x.monitoring.home.net"] },
    ],
  });

  scenario("not for zone lookups and certificate checks", {
    steps: [
      ...["SOA", "NS", "DS", "DNSKEY", "CAA"].map((type) => ({
        ask: `x.ledger.billing ${type}`,
        upstream: ["x.ledger.billing"],
      })),
      { ask: "_acme-challenge.a.home.net.home.net TXT", upstream: ["_acme-challenge.a.home.net.home.net"] },
    ],
  });
});

describe("public-name", () => {
  scenario("a public name beats the wildcard, and its suffixed form goes nowhere", {
    outside: {
      ...WILDCARD,
      "quay.io": PUBLIC,
      "_dmarc.quay.io": ["TXT v=DMARC1"],
      "www.php.net": PUBLIC,
      "bbc.co.uk": PUBLIC,
      "v6.example.com": ["AAAA 2001:db8::1"],
    },
    steps: [
      ...["quay.io", "www.php.net", "bbc.co.uk"].map((name) => ({
        lookup: name,
        want: "198.51.100.1",
        upstream: [name],
      })),
      { lookup: "v6.example.com", want: "NODATA", upstream: ["v6.example.com"] },
      { lookup: "_dmarc.quay.io TXT", want: "v=DMARC1", upstream: ["_dmarc.quay.io"] },
      { ask: "quay.io.home.net", from: "relay", want: NX, rule: "public-name" },
      { ask: "www.php.net.home.net", from: "relay", want: "203.0.113.66", upstream: ["www.php.net.home.net"] },
    ],
  });

  for (const bare of [undefined, "SERVFAIL", "SILENT"]) {
    scenario(`a LAN name keeps working while its stem is ${bare ?? "absent"}`, {
      outside: { "mirror.org": bare, "mirror.org.home.net": LAN, ...WILDCARD },
      steps: [
        {
          lookup: "mirror.org",
          want: "192.168.1.20",
          rule: "public-name",
          upstream: ["mirror.org", "mirror.org.home.net"],
        },
      ],
    });
  }

  scenario("a CNAME with no target does not beat a LAN name", {
    config: { shortcut: "answer" },
    outside: { "old.com": ["CNAME gone.com"], "old.com.home.net": LAN },
    steps: [{ lookup: "old.com", want: "old.com.home.net 192.168.1.20", upstream: ["old.com", "old.com.home.net"] }],
  });

  scenario("a walk lasts while its step waits for a silent name", {
    outside: { "down.com": "SILENT", ...WILDCARD },
    steps: [
      { ask: `down.com.${C}` },
      { ask: "down.com.home.net", want: "SERVFAIL", rule: "public-name", upstream: ["down.com", "down.com.home.net"] },
    ],
  });

  scenario("a failure is neither a negative answer nor the wildcard's address", {
    outside: { "down.com": "SERVFAIL", ...WILDCARD },
    steps: [
      {
        ask: "down.com.home.net",
        from: "relay",
        want: "SERVFAIL",
        rule: "public-name",
        upstream: ["down.com", "down.com.home.net"],
      },
    ],
  });
});

describe("catch-all", () => {
  for (const [kind, caught] of Object.entries({
    wildcard: ["A 203.0.113.66"],
    alias: ["CNAME ingress.test"],
    NODATA: [],
  })) {
    scenario(`a ${kind} suffix captures no name that exists, and keeps its own`, {
      outside: {
        "*.home.net": caught,
        "ingress.test": LAN,
        "heise.de": PUBLIC,
        "api.dev": PUBLIC,
        "api.dev.home.net": ["AAAA fd00::1"],
      },
      steps: [
        { ask: `heise.de.${C}` },
        { ask: "heise.de.home.net MX", want: NX, rule: "catch-all", upstream: ["heise.de", "heise.de.home.net"] },
        { ask: `api.dev.${C}` },
        { ask: "api.dev.home.net", want: "NODATA", rule: "none", upstream: ["api.dev.home.net"] },
      ],
    });
  }

  test("an upstream that takes 600 ms over each reply is waited for", async () => {
    const { dns, upstream, play } = await startWorld({ outside: { ...WILDCARD, "heise.de": PUBLIC } });
    const { script } = upstream;
    upstream.script = (query) => new Promise((resolve) => dns.clock.after(600, () => resolve(script(query))));
    await play({ lookup: "heise.de", want: "198.51.100.1", upstream: ["heise.de", "heise.de.home.net"] });
  });

  scenario("the wildcard still serves names that are nothing else", {
    outside: WILDCARD,
    steps: [
      { lookup: "dashboard", want: "203.0.113.66", upstream: ["dashboard.home.net"] },
      { lookup: "wiki.team", want: "203.0.113.66", upstream: ["wiki.team", "wiki.team.home.net"] },
    ],
  });
});

describe("allow lifts each exception", () => {
  const exceptions = {
    "an outside name that is a short cluster name": ["replica.ledger.billing", "replica.ledger.billing", []],
    "an outside name under the cluster domain": [`vpn.${C}`, `vpn.${C}`, []],
    "a LAN name behind a public one": ["docker.io", "docker.io.home.net", ["docker.io"]],
    "a doubled name": ["a.home.net", "a.home.net.home.net", ["a.home.net"]],
  };
  for (const [title, [lookup, real, upstream]] of Object.entries<any>(exceptions)) {
    const outside = { "docker.io": PUBLIC, [real]: LAN };
    const want = lookup === "docker.io" ? "198.51.100.1" : NX;
    scenario(`${title} loses`, { outside, steps: [{ lookup, want, upstream }] });
    scenario(`${title} wins when allowed`, {
      config: { allow: real },
      outside,
      steps: [{ lookup, want: "192.168.1.20", rule: "allow", upstream: [real] }],
    });
  }

  scenario("an allowed name that the cluster has stays the cluster's", {
    config: { allow: "*" },
    steps: [{ ask: `db.prod.svc.${C}`, want: "10.96.5.1", rule: "allow" }],
  });
});
