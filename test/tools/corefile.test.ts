// The same Corefile and the same queries for real CoreDNS and for dnsweir with its firewall off.
//
// It runs on conda-forge's CoreDNS 1.8.4, which has no `failover`, `read_timeout`, `disable`, `servfail`, `keepttl`,
// `allow_ipv4`, wildcard hosts, `tls://IP%NAME`, `https://` or second `forward`. test/e2e/dropin.test.ts and the
// translation's unit tests cover those.
import { once } from "node:events";
import { connect } from "node:net";
import { pipeline } from "node:stream";
import { createServer } from "node:tls";
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { keyPair, tlsPath } from "../fixtures/tls/index.js";
import { ask, soa, startUpstream, zone } from "../support/dns.js";
import { freePort } from "../support/ports.js";
import { MAIN, scratchDirectory } from "../support/proxy.js";
import { launch } from "./peers.js";

const WEB = "web.shop.svc.cluster.local";
const MANY = Array.from({ length: 80 }, (_, i) => `A 192.0.2.${i + 1}`);

function clusterDns() {
  const names = zone(
    {
      "kubernetes.default.svc.cluster.local": ["A 10.96.0.1"],
      [WEB]: ["A 10.96.0.50"],
      "dual.shop.svc.cluster.local": ["A 10.96.0.51", "AAAA fd00::51"],
      "www.shop.svc.cluster.local": [`CNAME ${WEB}`],
      "50.0.96.10.in-addr.arpa": [`PTR ${WEB}`],
    },
    30,
  );
  return startUpstream((query) => {
    if (query.type !== "SRV" || !query.name.endsWith(WEB)) return names(query);
    const data = { priority: 0, weight: 100, port: 80, target: `web-0.${WEB}` };
    return {
      answers: [{ name: query.name, type: "SRV", ttl: 30, data }],
      additionals: [{ name: data.target, type: "A", ttl: 30, data: "10.244.0.7" }],
    };
  });
}

function outside() {
  const names = zone(
    {
      "v4.example": ["A 192.0.2.4"],
      "v6.example": ["AAAA 2001:db8::6"],
      "dual.example": ["A 192.0.2.5", "AAAA 2001:db8::5"],
      "www.example": ["CNAME pool.example"],
      "pool.example": ["A 192.0.2.10", "A 192.0.2.11"],
      "big.example": MANY,
      "broken.example": "SERVFAIL",
      "*.new.example": ["A 192.0.2.20"],
      "*.lab": ["A 192.0.2.30"],
    },
    300,
  );
  return startUpstream((query) =>
    query.name === "brief.example"
      ? { answers: [{ name: query.name, type: "A", ttl: 10, data: "192.0.2.12" }] }
      : query.name === "gone.example"
        ? { rcode: "NXDOMAIN", authorities: [soa(10)] }
        : names(query),
  );
}

const COMMON = [
  WEB,
  `${WEB} AAAA`,
  `_http._tcp.${WEB} SRV`,
  "none.shop.svc.cluster.local",
  "50.0.96.10.in-addr.arpa PTR",
  "v4.example",
  "v4.example AAAA",
  "www.example",
  "none.example",
];

interface Case {
  /** Lines for the cluster's block and the root's, and more blocks. Words in capitals, such as PORT, are filled in. */
  cluster?: string;
  root?: string;
  blocks?: string;
  files?: Record<string, string>;
  /** `NAME [TYPE [EDNS-SIZE]]`, beside the common ones. */
  queries?: string[];
  /** One value that CoreDNS must give, which shows that the case's directive is at work. */
  shows: string;
  host?: string;
}

const CASES: Record<string, Case> = {
  "forward, and what changes no answer": {
    root: `errors\nloop\nreload\nlog\ndebug\nloadbalance\nprometheus 127.0.0.1:METRICS\nhealth 127.0.0.1:HEALTH`,
    blocks: `corp:PORT 192.168.0.0/16:PORT {
      bind HOST\n cache 20
      forward . CORP CORP {
        prefer_udp\n policy sequential\n max_concurrent 100\n max_fails 5\n expire 20s\n health_check 2s no_rec
      }
    }
    db.svc.cluster.local:PORT {\n bind HOST\n cache 20\n forward . CORP\n}`,
    queries: ["git.corp", "7.0.168.192.in-addr.arpa PTR", "pg.db.svc.cluster.local", "broken.example"],
    shows: "pg.db.svc.cluster.local A 20 192.168.0.8",
  },
  "cache: limits and minimums": {
    root: "cache {\n success 1000 120 60\n denial 1000 40 20\n prefetch 5\n serve_stale 1h\n }",
    queries: ["brief.example", "gone.example"],
    shows: "brief.example A 60 192.0.2.12",
  },
  "forward over TLS": {
    blocks: `corp:PORT {\n bind HOST\n cache 20\n forward . tls://TLS {\n tls ${tlsPath("ca.crt")}\n tls_servername dns.test\n }\n}`,
    queries: ["git.corp", "none.corp"],
    shows: "git.corp A 20 192.168.0.7",
  },
  bufsize: {
    root: "bufsize 1232",
    queries: ["big.example A 4096"],
    shows: "truncated",
  },
  "hosts, inline and from a file": {
    root: `hosts DIR/hosts {
      192.0.2.41 nas.lab NAS2.lab.\n 2001:db8::41 nas.lab\n 192.0.2.300 typo.lab\n 192.0.2.42\n ttl 20\n fallthrough
    }`,
    files: {
      hosts: `# disks\n192.0.2.43 tape.lab\nnonsense here.lab\n192.0.2.44 ${WEB}\n192.0.2.45\tnas.lab # too\r\n`,
    },
    queries: [
      "nas.lab",
      "nas.lab AAAA",
      "nas.lab TXT",
      "nas2.lab",
      "typo.lab",
      "tape.lab",
      "tape.lab AAAA",
      "here.lab",
    ],
    shows: "nas.lab A 20 192.0.2.45",
  },
  "hosts with reverse names, in one zone": {
    blocks: `lab:PORT 192.0.2.0/24:PORT {
      bind HOST\n cache 30\n forward . OUTSIDE
      hosts DIR/hosts {\n fallthrough\n }
    }`,
    files: { hosts: "192.0.2.41 nas.lab files.lab\n192.0.2.42 v4.example\n" },
    queries: ["files.lab", "other.lab", "41.2.0.192.in-addr.arpa PTR", "42.2.0.192.in-addr.arpa PTR"],
    shows: "PTR 30 files.lab",
  },
  template: {
    root: `template ANY ANY lab {\n rcode NXDOMAIN\n }\n template IN AAAA {\n rcode NOERROR\n }
      hosts DIR/hosts {\n fallthrough\n }`,
    blocks: "ci.lab:PORT {\n bind HOST\n cache 30\n forward . OUTSIDE\n}",
    files: { hosts: "192.0.2.41 nas.lab nas.example\n2001:db8::41 nas.example\n" },
    queries: ["lab", "a.b.lab MX", "nas.lab", "a.ci.lab", "dual.example AAAA", "nas.example AAAA"].concat(
      "dual.shop.svc.cluster.local AAAA",
    ),
    shows: "nas.lab: NXDOMAIN",
  },
  "rewrite, with the answer changed back": {
    cluster: `rewrite name suffix .k8s.example .cluster.local answer auto
      rewrite name exact store.apps.example ${WEB}
      rewrite stop {
        name regex ^(.*)\\.apps\\.example\\.$ {1}.shop.svc.cluster.local
        answer name (.*)\\.shop\\.svc\\.cluster\\.local {1}.apps.example
        answer value (.*)\\.shop\\.svc\\.cluster\\.local {1}.apps.example
      }`,
    root: `rewrite name prefix old new answer auto
      rewrite name substring was new answer auto
      rewrite name suffix former.example new.example answer auto`,
    queries: [
      ...["web", "www", "none"].map((name) => `${name}.shop.svc.k8s.example`),
      "_http._tcp.web.shop.svc.k8s.example SRV",
      "store.apps.example",
      "store.apps.example SRV",
      "www.apps.example",
      "_http._tcp.web.apps.example SRV",
      "a.was.example",
      "old.new.example",
      "a.former.example",
    ],
    shows: "web-0.web.shop.svc.k8s.example A 30 10.244.0.7",
  },
  dns64: {
    root: "dns64 2001:db8:64::/48\n hosts DIR/hosts {\n fallthrough\n }",
    files: { hosts: "192.0.2.41 nas.example\n" },
    queries: ["dual", "v6", "www", "none", "nas"].map((name) => `${name}.example AAAA`),
    shows: "v4.example AAAA 30 2001:db8:64:c000:2:400::",
    host: "::1",
  },
  "dns64 for a client over IPv4": { root: "dns64", shows: "v4.example AAAA: NOERROR\n" },
  "imports, snippets and variables": {
    root: "import custom/*.override",
    blocks: "(short) {\n bind HOST\n cache {$SHORT_TTL}\n}\nimport custom/*.server",
    files: {
      "custom/a.override": "rewrite name exact a.example v4.example",
      "custom/b.server": "corp:PORT {\n import short\n forward . CORP\n}",
    },
    queries: ["a.example", "git.corp"],
    shows: "git.corp A 7 192.168.0.7",
  },
};

function corefile({ cluster = "", root = "", blocks = "" }: Case) {
  return `cluster.local:PORT k8s.example:PORT apps.example:PORT in-addr.arpa:PORT {
    bind HOST\n cache {\n success 9984 30\n denial 9984 5\n }\n forward . CLUSTER {\n force_tcp\n }\n${cluster}\n}
  .:PORT {\n bind HOST\n ${root.includes("cache") ? "" : "cache 30"}\n forward . OUTSIDE\n${root}\n}\n${blocks}\n`;
}

/** Each reply as text. TTLs count only at the first asking, as they fall with time. */
async function transcript(address, queries: string[]) {
  const lines: string[] = [];
  for (const withTtls of [true, false]) {
    for (const query of queries) {
      const [name, type = "A", edns] = query.split(" ");
      const reply = await ask(address, name, type, { edns: Number(edns ?? 0) });
      const records = [...reply.answers, ...reply.additionals].filter((record) => record.type !== "OPT");
      const texts = records.map((record) =>
        [record.name, record.type, withTtls ? record.ttl : "", record.data.target ?? record.data].join(" "),
      );
      // How much of a truncated answer is kept is each server's own choice.
      const shown = reply.flag_tc ? [`truncated, ${reply.wire.length > 1232 ? "over" : "within"} 1232`] : texts.sort();
      lines.push([`${query}: ${reply.rcode}`, ...shown].join("; "));
    }
  }
  return lines;
}

test.each(Object.entries(CASES))("%s", async (_, example) => {
  const { host = "127.0.0.1", files = {}, queries = [], shows } = example;
  const corp = await startUpstream({
    "git.corp": ["A 192.168.0.7"],
    "7.0.168.192.in-addr.arpa": ["PTR git.corp"],
    "pg.db.svc.cluster.local": ["A 192.168.0.8"],
  });
  const front = createServer(keyPair("server"), (socket) =>
    pipeline(socket, connect(corp.port, corp.host), socket, () => {}),
  );
  await once(front.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void front.close());
  const servers = {
    TLS: `127.0.0.1:${(front.address() as any).port}`,
    CLUSTER: (await clusterDns()).address,
    OUTSIDE: (await outside()).address,
    CORP: corp.address,
  };
  const answersOf = async (start: (conf: string) => Promise<unknown>) => {
    const ports = { PORT: await freePort(), METRICS: await freePort(), HEALTH: await freePort() };
    const values = { ...servers, ...ports, HOST: host, DIR: scratchDirectory() };
    for (const [name, text] of Object.entries({ ...files, Corefile: corefile(example) })) {
      const path = join(values.DIR, name);
      mkdirSync(dirname(path), { recursive: true });
      writeFileSync(
        path,
        text.replaceAll(/\b[A-Z]{3,}\b/g, (word) => values[word] ?? word),
      );
    }
    await start(join(values.DIR, "Corefile"));
    return transcript({ host, port: ports.PORT }, [...COMMON, ...queries]);
  };
  const env = { SHORT_TTL: "7", DNSWEIR_FIREWALL: "off", DNSWEIR_RESOLV_CONF: "/dev/null" };
  const flags = [`-localip=${host}`, "-setupinterface=false", "-setupiptables=false", "-basecorefile=/none"];
  flags.push("-metrics-listen-address=127.0.0.1:0");

  const expected = await answersOf((conf) => launch("coredns", ["-conf", conf], /CoreDNS-/, env));
  expect(expected.join("\n")).toContain(shows);
  const actual = await answersOf((conf) => launch(process.execPath, [MAIN, ...flags, "-conf", conf], /"serving"/, env));
  expect(actual).toEqual(expected);
});
