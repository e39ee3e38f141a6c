// analyze and doctor against real dnsmasq and CoreDNS, on loopback.
import { spawn } from "node:child_process";
import { Resolver } from "node:dns/promises";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { expect, onTestFinished, test, vi } from "vitest";
import { parseResolvConf } from "../../src/config/resolv-conf.js";
import { ask } from "../../src/tools/doctor/client.js";
import { examine } from "../../src/tools/doctor/examine.js";
import { A } from "../../src/wire/constants.js";
import { analyze, fileOf, members } from "../unit/tools/analyze/logs.js";
import { POD_SEARCH } from "../unit/tools/doctor/resolver.js";
import { freePort, launch, until } from "./peers.js";

const WAIT = { timeout: 20_000 };

function start(program: string, args: string[]) {
  const child = spawn(program, args);
  const running = { output: "", exited: once(child, "close") };
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (chunk) => (running.output += chunk));
  onTestFinished(async () => {
    child.kill("SIGKILL");
    await running.exited;
  });
  return running;
}

async function dnsmasq(flags: string[], wantedPort?: number) {
  const port = wantedPort ?? (await freePort());
  const isolated = ["--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts", "--bind-interfaces"];
  const own = ["--listen-address=127.0.0.1", `--port=${port}`];
  const running = start("dnsmasq", [...isolated, ...own, ...flags]);
  await vi.waitFor(() => expect(running.output).toContain("started"), WAIT);
  return Object.assign(running, { port });
}

/** As much of the Kubernetes API as CoreDNS reads. */
async function api(namespaces: string[]) {
  const spec = { type: "ClusterIP", clusterIP: "10.96.0.1", clusterIPs: ["10.96.0.1"], ports: [{ port: 443 }] };
  const lists: Record<string, [string, string, object[]]> = {
    namespaces: ["v1", "NamespaceList", namespaces.map((name) => ({ metadata: { name } }))],
    services: ["v1", "ServiceList", [{ metadata: { name: "kubernetes", namespace: "default" }, spec }]],
    endpoints: ["v1", "EndpointsList", []],
    endpointslices: ["discovery.k8s.io/v1", "EndpointSliceList", []],
  };
  const server = createServer(({ url = "" }, response) => {
    const list = lists[url.split("?")[0].split("/").at(-1)!];
    const isKnown = url.startsWith("/version") || (list && !url.includes("sendInitialEvents"));
    response.writeHead(isKnown ? 200 : 404, { "content-type": "application/json" }).flushHeaders();
    if (isKnown && url.includes("watch=")) return;
    const [apiVersion, kind, items] = list ?? [];
    response.end(
      JSON.stringify({ major: "1", minor: "18", apiVersion, kind, items, metadata: { resourceVersion: "1" } }),
    );
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

async function clusterDns(upstream: number, { namespaces = ["default"], fallsThrough = false } = {}) {
  const port = await freePort();
  const corefile = `.:${port} {
    bind 127.0.0.1
    log
    kubernetes cluster.local ${fallsThrough ? "in-addr.arpa ip6.arpa" : "10.96.0.0/16"} {
      endpoint ${await api(namespaces)}
      ${fallsThrough ? "fallthrough in-addr.arpa ip6.arpa" : ""}
    }
    forward . 127.0.0.1:${upstream}
  }`;
  const running = start("coredns", ["-conf", fileOf(corefile)]);
  const probe = () => ask({ host: "127.0.0.1", port }, { name: "kubernetes.default.svc.cluster.local", type: A }, 200);
  await vi.waitFor(async () => expect((await probe()).addresses, running.output).toHaveLength(1), WAIT);
  return Object.assign(running, { port });
}

async function problems(port: number, place: "pod" | "host-pod" | "node" = "pod") {
  const conf = parseResolvConf(`nameserver 127.0.0.1\n${place === "pod" ? POD_SEARCH : "search home.net"}`);
  const { findings } = await examine({ path: "", conf, place, clusterDomain: "cluster.local", port, timeoutMs: 2000 });
  return findings.filter(({ severity }) => severity === "problem").map(({ id }) => id);
}

const NOTHING_EXISTS = "--local=/#/";

test("doctor finds nothing in a sound cluster", async () => {
  expect(await problems((await clusterDns((await dnsmasq([NOTHING_EXISTS])).port)).port)).toEqual([]);
});

test("doctor finds a wildcard, reverse names that fall through, and a namespace that hides a domain", async () => {
  const lan = await dnsmasq([NOTHING_EXISTS, "--address=/home.net/203.0.113.66"]);
  const { port } = await clusterDns(lan.port, { namespaces: ["default", "dev"], fallsThrough: true });
  expect(await problems(port)).toEqual(["wildcard-suffix", "reverse-fallthrough", "namespace-hides-tld"]);
  expect(await problems(lan.port, "host-pod")).toEqual(["host-network", "wildcard-suffix"]);
});

test("doctor finds two resolvers that forward to each other", async () => {
  const lan = await freePort();
  const { port } = await clusterDns(lan);
  await dnsmasq([`--server=127.0.0.1#${port}`], lan);
  // Once the loop has filled its table, dnsmasq refuses. Both findings name a loop.
  expect(await problems(port)).toEqual([expect.stringMatching(/^(loop|refused)$/)]);
  const other = await freePort();
  const first = await dnsmasq([`--server=127.0.0.1#${other}`]);
  await dnsmasq([`--server=127.0.0.1#${first.port}`], other);
  expect(await problems(first.port, "node")).toEqual(["loop"]);
});

test.each(["--log-queries", "--log-queries=extra"])("analyze reads what dnsmasq %s and CoreDNS write", async (flag) => {
  const lan = await dnsmasq([NOTHING_EXISTS, flag, "--host-record=db-1.home.net,192.168.1.9"]);
  const cluster = await clusterDns(lan.port);
  const resolver = new Resolver();
  resolver.setServers([`127.0.0.1:${cluster.port}`]);
  const names = [...members("db", "peers", "shop-a"), "db-1.home.net", "example.com.home.net", "last.example"];
  for (const name of names) await resolver.resolve4(name).catch(() => {});
  for (const server of [lan, cluster]) {
    await vi.waitFor(() => expect(server.output).toMatch(/last\.example.* NXDOMAIN.*\n/), WAIT);
    const kinds = { member: 18, searched: 1, other: 2 };
    expect(await analyze(server.output)).toMatchObject({ kinds, leaked: 19, unreadable: 0 });
  }
});

test("analyze explains why CoreDNS exited", async () => {
  const port = await freePort();
  const causes = {
    loop: `loop\nforward . 127.0.0.1:${port}`,
    "no-nameserver": `forward . ${fileOf("search home.net\n")}`,
  };
  for (const [id, lines] of Object.entries(causes)) {
    const running = start("coredns", ["-conf", fileOf(`.:${port} {\nbind 127.0.0.1\n${lines}\n}\n`)]);
    await running.exited;
    expect((await analyze(running.output)).findings, running.output).toMatchObject([{ id }]);
  }
});

test.each(["yes", "no"])("analyze reads Unbound's log, with log-tag-queryreply: %s", async (tagged) => {
  const port = await freePort();
  const settings = [
    `interface: 127.0.0.1@${port}`,
    ...["username", "chroot", "pidfile"].map((key) => `${key}: ""`),
    "use-syslog: no",
    "log-queries: yes",
    "log-replies: yes",
    `log-tag-queryreply: ${tagged}`,
    'module-config: "iterator"',
    'local-zone: "." static',
    'local-data: "db-1.home.net A 192.168.1.9"',
  ];
  const unbound = await launch("unbound", ["-d", "-c", fileOf(["server:", ...settings])], /start of service/);
  const names = [...members("db", "db-headless", "shop-a"), "db-1.home.net"];
  for (const name of names) await ask({ host: "127.0.0.1", port }, { name, type: A }, 5000);
  await until(() => unbound.output.includes("NOERROR"));
  expect(await analyze(unbound.output)).toMatchObject({ queries: 19, leaked: 18, stoppedByConfig: 18, unreadable: 0 });
});
