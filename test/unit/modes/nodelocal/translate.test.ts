import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, describe, expect, test } from "vitest";
import { resolveConfig } from "../../../../src/config/config.js";
import { parseGoArguments, syncSeconds } from "../../../../src/modes/nodelocal/flags.js";
import { translateInput } from "../../../../src/modes/nodelocal/load.js";

const root = mkdtempSync(join(tmpdir(), "dnsweir-dropin-"));
afterAll(() => rmSync(root, { recursive: true }));

function folderWith(files) {
  const folder = mkdtempSync(join(root, "case-"));
  for (const [name, text] of Object.entries(files)) writeFileSync(join(folder, name), text);
  return folder;
}

const fixture = (name) => readFileSync(join(import.meta.dirname, "fixtures", `${name}.corefile`), "utf8");
const STOCK = fixture("stock");

function translate(text, { flags = [], env = {}, kubeDnsFolder, file = "Corefile" } = {}) {
  const result = translateInput(
    { text, file, kubeDnsFolder, onNode: false, files: new Set() },
    parseGoArguments(["-upstreamsvc", "kube-dns-upstream", ...flags]),
    { KUBE_DNS_UPSTREAM_SERVICE_HOST: "10.96.0.11", ...env },
  );
  resolveConfig(result.options);
  return result;
}

/** The stock file with more lines in its root block. */
const inRoot = (lines) => STOCK.replace(".:53 {\n", `.:53 {\n${lines}\n`);
const ROOT_LINE = STOCK.split("\n").indexOf(".:53 {") + 1;
const rootForward = (text) => STOCK.replace("forward . __PILLAR__UPSTREAM__SERVERS__", text);

describe("the known set-ups", () => {
  test("stock", () => {
    expect(translate(STOCK)).toEqual({
      options: {
        listen: ["169.254.20.10:53", "10.96.0.10:53"],
        upstream: ["resolv.conf"],
        clusterDns: ["tcp://10.96.0.11"],
        clusterDomain: "cluster.local",
        clients: ["0.0.0.0/0", "::/0"],
        policy: ["random"],
        maxTtl: [30],
        maxNegativeTtl: [30, "cluster.local=5"],
        serveStale: 0,
        prefetch: false,
        admin: "0.0.0.0:9253",
        corednsMetrics: ["cluster.local", "in-addr.arpa", "ip6.arpa", "."],
      },
      port: 53,
      health: [{ host: "169.254.20.10", port: 8080 }],
      ready: [],
      lameduckSeconds: 0,
      notes: [],
    });
  });

  test("kubeone, with addresses of both families", () => {
    const env = { KUBE_DNS_UPSTREAM_SERVICE_HOST: "fd00:96::b" };
    const { options, health } = translate(fixture("kubeone"), { flags: ["-localip=169.254.20.10,FD00::0:10"], env });
    expect(options).toMatchObject({
      listen: ["169.254.20.10:53", "[fd00::10]:53"],
      clusterDns: ["tcp://[fd00:96::b]:53"],
    });
    expect(health).toEqual(["169.254.20.10", "fd00::10"].map((host) => ({ host, port: 8080 })));
  });

  test("Cilium", () => {
    const { options, health } = translate(fixture("cilium"), {
      flags: ["-localip", "169.254.20.10,__PILLAR__DNS__SERVER__"],
    });
    expect(options.listen).toEqual(["0.0.0.0:53"]);
    expect(health).toEqual([{ host: "0.0.0.0", port: 8080 }]);
  });

  test("kubespray, with a cluster domain of its own and an external zone that comes first", () => {
    const hosts = join(folderWith({ hosts: "192.0.2.7 nas.corp.example registry.example\n" }), "hosts");
    const env = { MY_HOST_IP: "10.0.0.5", HOSTS_FILE: hosts, KUBE_DNS_UPSTREAM_SERVICE_HOST: "" };
    expect(translate(fixture("kubespray"), { env }).options).toMatchObject({
      clusterDomain: "k8s.example",
      clusterDns: ["tcp://10.96.0.11"],
      zone: ["corp.example=10.244.1.3", "lab.example=10.244.1.3"],
      maxTtl: [30, "corp.example=5", "lab.example=5"],
      rewrite: ["shop.corp.example=shop.web.svc.k8s.example"],
      hosts,
      admin: "10.0.0.5:9253",
      logQueries: true,
    });
  });
});

describe("the kube-dns ConfigMap", () => {
  test("adds stub domains, and upstreams that are asked over UDP", () => {
    const kubeDnsFolder = folderWith({
      stubDomains: '{"Corp.Example.": ["10.0.0.1", "10.0.0.2:5353"]}',
      upstreamNameservers: '["10.0.0.9"]',
    });
    const forced = rootForward("forward . __PILLAR__UPSTREAM__SERVERS__ {\n force_tcp\n }");
    expect(translate(forced).options.upstream).toEqual(["tcp://resolv.conf"]);
    expect(translate(forced, { kubeDnsFolder }).options).toMatchObject({
      upstream: ["10.0.0.9"],
      zone: ["corp.example=10.0.0.1", "corp.example=10.0.0.2:5353"],
      policy: ["corp.example=random"],
    });
  });

  test.each([
    ["{corp: 1}", "not JSON"],
    ['["10.0.0.1"]', "should map domains"],
    ['{"corp": "10.0.0.1"}', "should be a list"],
    ['{"corp": ["dns.corp"]}', "no IP address"],
    ['{"cluster.local": ["10.0.0.1"]}', "already has a block, at Corefile:1"],
  ])("stubDomains %s is refused", (stubDomains, reason) => {
    expect(() => translate(STOCK, { kubeDnsFolder: folderWith({ stubDomains }) })).toThrow(
      RegExp(`stubDomains: .*${reason}`),
    );
  });
});

test.each([
  [
    ". {\n hosts { 192.0.2.1 nas; fallthrough }\n forward . 10.0.0.1\n}",
    expect.not.objectContaining({ hostReverse: false }),
  ],
  [
    inRoot("hosts {\n 192.0.2.1 NAS.example. nas\n 192.0.2.2 x.cluster.local\n ttl 10\n fallthrough\n }"),
    { host: ["nas.example=192.0.2.1", "nas=192.0.2.1"], hostTtl: 10, hostReverse: false },
  ],
  [
    ". {\n hosts { 192.0.2.1 nas; no_reverse; fallthrough }\n forward . 10.0.0.1\n}",
    { hostReverse: false, hostTtl: 3600 },
  ],
  [`${STOCK}lab {\n hosts {\n 192.0.2.1 a.lab\n }\n}`, { host: ["a.lab=192.0.2.1"], deny: ["lab", "*.lab"] }],
  [
    inRoot("template ANY AAAA {\n rcode NOERROR\n }"),
    { noAaaa: [".", "!cluster.local", "!in-addr.arpa", "!ip6.arpa"] },
  ],
  [inRoot("template IN AAAA example.com"), { noAaaa: ["example.com"] }],
  [inRoot("template ANY ANY ads.example { rcode NXDOMAIN }"), { deny: ["ads.example", "*.ads.example"] }],
  [inRoot("rewrite name suffix .old.example .new.example answer auto"), { rewrite: ["*.old.example=*.new.example"] }],
  [inRoot("log\ndebug\nloadbalance"), { logQueries: true, logLevel: "debug", rotate: true }],
  [
    STOCK.replace("cache 30", "cache 60 { prefetch 10 1m 10%; serve_stale 1h30m; disable denial }"),
    {
      prefetch: true,
      serveStale: 5400,
      maxTtl: [30, "in-addr.arpa=60"],
      maxNegativeTtl: [30, "cluster.local=5", "in-addr.arpa=0"],
    },
  ],
  [
    rootForward("forward . 10.0.0.1 10.0.0.2 {\n prefer_udp\n policy round_robin\n max_concurrent 1000\n }"),
    { upstream: ["10.0.0.1", "10.0.0.2"], policy: ["round-robin"], maxInFlight: expect.arrayContaining([1000]) },
  ],
  [
    rootForward("forward . tls://10.0.0.1 { tls_servername dns.example }"),
    { upstream: ["tls://10.0.0.1:853#dns.example"] },
  ],
  [rootForward("forward . __PILLAR__CLUSTER__DNS__ { force_tcp }"), { upstream: ["cluster"] }],
  [
    rootForward("forward corp 10.0.0.1 { except www.corp }\n forward . 10.0.0.2"),
    { upstream: ["10.0.0.2"], zone: ["corp=10.0.0.1", "www.corp=10.0.0.2"] },
  ],
  [
    `${STOCK}192.168.2.0/23 {\n forward . 10.0.0.1\n}`,
    { zone: ["2.168.192.in-addr.arpa=10.0.0.1", "3.168.192.in-addr.arpa=10.0.0.1"] },
  ],
  [
    "cluster.local {\n forward . 10.0.0.1\n}\n. {\n forward . 10.0.0.2\n}",
    { listen: ["0.0.0.0:53"], zone: ["in-addr.arpa=10.0.0.2", "ip6.arpa=10.0.0.2"], maxTtl: [0], admin: "off" },
  ],
  [".:5353\nforward . 10.0.0.1", { listen: ["0.0.0.0:5353"], clusterDns: ["10.0.0.1"], upstream: ["cluster"] }],
])("common additions, case %#", (text, options) => {
  expect(translate(text).options).toMatchObject(options);
});

test.each([
  "kubernetes cluster.local",
  "whoami",
  "pprof",
  "acl { block }",
  "cach 30",
  "rewrite ttl exact a.example 5",
  "rewrite name regex (.*) {1}.x answer value a b",
  "rewrite name regex ([ a.example",
  "rewrite name a.example 1.0.0.10.in-addr.arpa",
  "template ANY AAAA { rcode NXDOMAIN }",
  'template IN A { answer "{{ .Name }} 60 IN A 192.0.2.1" }',
  "hosts { 192.0.2.1 nas }",
  "hosts { 192.0.2.300 nas; fallthrough }",
  "forward a.example dns.example",
  "forward a.example grpc://10.0.0.1",
  "forward a.example 10.0.0.1 { next NXDOMAIN }",
  "cache { success 100 300 60 }",
  "cache { keepttl }",
  "forward a.example 10.0.0.1 { max_fails 0 }",
  "forward a.example 10.0.0.1 { max_fails }",
  "forward a.example 10.0.0.1 { health_check 5s }",
  "forward a.example 10.0.0.1 { health_check 0.5s domain a.example }",
  "forward a.example 10.0.0.1 { expire 1s }",
  "cache { servfail 30s }",
  "bufsize 1231",
  "bufsize big",
  "bind __PILLAR__NODE__IP__",
  "hosts { 192.0.2.1 *.example; fallthrough }",
  "import nothing",
  'log "unclosed',
])("%s stops the start, naming its line", (line) => {
  expect(() => translate(inRoot(line))).toThrow(`Corefile, line ${ROOT_LINE + 1}: `);
});

test.each([
  ["", "no server block"],
  [". {\n forward . 10.0.0.1\n", 'line 1: the "{" after . is never closed'],
  [". {\n forward . 10.0.0.1\n}\n}", 'line 4: this "}" closes nothing'],
  [". {\n cache\n}", "line 1: nothing forwards"],
  [`${STOCK}a.example:1053 {\n forward . 10.0.0.1\n}`, "one port for all zones"],
  [`${STOCK}a.example {\n bind 10.0.0.7\n forward . 10.0.0.1\n}`, "one set of addresses"],
  ["tls://. {\n forward . 10.0.0.1\n}", "plain DNS only"],
  ["(a) {\n import a\n}\n. {\n import a\n}", "leads back to itself"],
])("a wrong file says why, case %#", (text, reason) => {
  expect(() => translate(text)).toThrow(reason);
});

test.each([
  ["max_fails", "forward a.example 10.0.0.1 { max_fails 2 }"],
  ["health_check", "forward a.example 10.0.0.1 { health_check 500ms }"],
  ["expire", "forward a.example 10.0.0.1 { expire 10s }"],
  ["servfail", "cache { servfail 0 }"],
  ["servfail", "cache { servfail 5s }"],
  ["bufsize", "bufsize"],
  ["bufsize", "bufsize 1232"],
  ["bufsize", "bufsize 4096"],
])("%s passes with a note where it asks for nothing more: %s", (name, line) => {
  const { notes } = translate(`. {\n${line}\nforward . 10.0.0.2\n}`);
  expect(notes).toEqual([expect.stringContaining(`Corefile:2: ${name}: dnsweir `)]);
});

test("snippets, imported files, comments and Windows line ends", () => {
  const folder = folderWith({ "a.server": "a.example,\n b.example { # two\n import common\n forward . 10.0.0.1\n}" });
  const text = `(common) {\n cache 7\n}\n${STOCK}import *.server\nimport none/*.server`.replaceAll("\n", "\r\n");
  expect(translate(text, { file: join(folder, "Corefile") }).options).toMatchObject({
    zone: ["a.example=10.0.0.1", "b.example=10.0.0.1"],
    maxTtl: [30, "a.example=7", "b.example=7"],
  });
});

test("dnsweir's own flags and variables overrule the Corefile, and add to its lists", () => {
  const text = inRoot("hosts { 192.0.2.1 a; fallthrough }");
  const { options } = translate(text, { flags: ["-host", "b=192.0.2.2"], env: { DNSWEIR_FIREWALL: "audit" } });
  expect(options).toMatchObject({ firewall: "audit", host: ["b=192.0.2.2", "a=192.0.2.1"] });
});

test("flags are read as Go reads them", () => {
  const args = parseGoArguments([
    "-localip=1.2.3.4",
    "--conf",
    "x",
    "-skipteardown",
    "-setupiptables=F",
    "-dns.port",
    "54",
  ]);
  expect(Object.fromEntries(args.flags)).toEqual({
    localip: ["1.2.3.4"],
    conf: ["x"],
    skipteardown: ["true"],
    setupiptables: ["false"],
    "dns.port": ["54"],
  });
  const seconds = (text) => syncSeconds(parseGoArguments(["-syncinterval", text]));
  expect(["5ns", "5", "1m30s"].map(seconds)).toEqual([5, 5, 90]);
  expect(() => seconds("soon")).toThrow("-syncinterval");
});
