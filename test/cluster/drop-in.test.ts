// A DaemonSet in the style of NodeLocal DNSCache's, in which only the image is changed. The tests run in order.
//
// NodeLocal's own image is not at hand, so the start is the worst that it can leave: killed, with its link and rules
// in place, and a node that does not resolve.
import { afterAll, beforeAll, expect, test } from "vitest";
import {
  Client,
  LAN_ADDRESS,
  LAN_SUFFIX,
  LIBCS,
  LOCAL_IP,
  NODE_RESOLV_CONF,
  PUBLIC_ADDRESS,
  WILDCARD_SUFFIX,
  apply,
  clientSpec,
  cluster,
  createClientNamespace,
  exec,
  footprint,
  httpGet,
  kubectl,
  leakedDuring,
  onNode,
  podOnNode,
  podsGone,
  rolledOut,
  run,
} from "./harness/index.js";
import { context } from "./harness/target.js";
import { MAIN } from "../support/proxy.js";

const NAME = "node-local-dns";
const PODS = `k8s-app=${NAME}`;
const ADDRESSES = [LOCAL_IP, cluster.kubeDnsIp];

const block = (zone: string, ...lines: string[]) =>
  `${zone}:53 {\n${["errors", "reload", "loop", `bind ${ADDRESSES.join(" ")}`, "prometheus :9253", ...lines].join("\n")}\n}\n`;
const TO_CLUSTER = "forward . __PILLAR__CLUSTER__DNS__ {\nforce_tcp\n}";
const COREFILE = [
  block("cluster.local", "cache {\nsuccess 9984 30\ndenial 9984 5\n}", TO_CLUSTER, `health ${LOCAL_IP}:8080`),
  block("in-addr.arpa", "cache 30", TO_CLUSTER),
  block("ip6.arpa", "cache 30", TO_CLUSTER),
  block(".", "cache 30", "forward . __PILLAR__UPSTREAM__SERVERS__"),
].join("");

const PORTS = [
  { name: "dns", protocol: "UDP", port: 53 },
  { name: "dns-tcp", protocol: "TCP", port: 53 },
];

const POD = {
  ...NODE_RESOLV_CONF,
  hostNetwork: true,
  nodeName: cluster.node,
  containers: [
    {
      name: "node-cache",
      image: "localhost/node-cache:absent",
      imagePullPolicy: process.env.DNSWEIR_TEST_IMAGE ? "IfNotPresent" : "Never",
      args: [
        "-localip",
        ADDRESSES.join(","),
        "-conf",
        "/etc/Corefile",
        "-upstreamsvc",
        "kube-dns-upstream",
        "-pidfile",
        "/tmp/node-cache.pid",
      ],
      securityContext: { capabilities: { add: ["NET_ADMIN"] } },
      ports: PORTS.map(({ port, ...rest }) => ({ ...rest, containerPort: port })),
      livenessProbe: { httpGet: { host: LOCAL_IP, path: "/health", port: 8080 }, initialDelaySeconds: 60 },
      volumeMounts: [
        { name: "lock", mountPath: "/run/xtables.lock" },
        { name: "corefile", mountPath: "/etc/coredns" },
        { name: "kube-dns", mountPath: "/etc/kube-dns" },
      ],
    },
  ],
  volumes: [
    { name: "lock", hostPath: { path: "/run/xtables.lock", type: "FileOrCreate" } },
    { name: "corefile", configMap: { name: NAME, items: [{ key: "Corefile", path: "Corefile.base" }] } },
    { name: "kube-dns", configMap: { name: "kube-dns", optional: true } },
  ],
};

function leftoversOf(address: string) {
  const rules = ["udp", "tcp"].flatMap((protocol) => [
    ["raw -I PREROUTING", `-p ${protocol} -d ${address} --dport 53 -j NOTRACK`],
    ["raw -I OUTPUT", `-p ${protocol} -d ${address} --dport 53 -j NOTRACK`],
    ["raw -I OUTPUT", `-p ${protocol} -s ${address} --sport 53 -j NOTRACK`],
    ["filter -I INPUT", `-p ${protocol} -d ${address} --dport 53 -j ACCEPT`],
    ["filter -I OUTPUT", `-p ${protocol} -s ${address} --sport 53 -j ACCEPT`],
  ]);
  const commands = rules.map(([place, rule]) => {
    const comment = place.startsWith("raw") ? "skip conntrack" : "allow DNS traffic";
    return `iptables -t ${place} ${rule} -m comment --comment "NodeLocal DNS Cache: ${comment}"`;
  });
  return [`ip address add ${address}/32 dev nodelocaldns`, ...commands].join("\n");
}

let client: Client;

async function remove() {
  await kubectl("delete", "-n", "kube-system", "--ignore-not-found", `daemonset/${NAME}`);
  await podsGone("kube-system", PODS);
}

beforeAll(async () => {
  const labels = { "k8s-app": NAME };
  await apply(
    "kube-system",
    {
      apiVersion: "v1",
      kind: "Service",
      metadata: { name: "kube-dns-upstream" },
      spec: { selector: { "k8s-app": "kube-dns" }, ports: PORTS },
    },
    { apiVersion: "v1", kind: "ConfigMap", metadata: { name: NAME }, data: { Corefile: COREFILE } },
    {
      apiVersion: "apps/v1",
      kind: "DaemonSet",
      metadata: { name: NAME },
      spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec: POD } },
    },
  );
  client = await Client.start(
    await createClientNamespace("drop-in"),
    "client",
    clientSpec([LAN_SUFFIX, WILDCARD_SUFFIX]),
  );
  await onNode("ip link add nodelocaldns type dummy || ip link add nodelocaldns type bridge");
  await onNode(ADDRESSES.map(leftoversOf).join("\n"));
});

afterAll(async () => {
  await remove();
  await kubectl("delete", "-n", "kube-system", "--ignore-not-found", "service/kube-dns-upstream", `configmap/${NAME}`);
  // After a failure, so that the other files find a node that resolves.
  await onNode("dnsweir node cleanup");
});

test("a dead NodeLocal leaves pods without DNS", async () => {
  const lookUp = ["env", "RES_OPTIONS=attempts:1 timeout:1", "/lookup/glibc", "example.com."];
  expect(await exec(client.namespace, client.pod, ...lookUp)).toBe("error");
});

test("with the image swapped, they resolve, and the firewall is on", async () => {
  await kubectl("set", "image", "-n", "kube-system", `daemonset/${NAME}`, `node-cache=${cluster.image}`);
  await rolledOut("kube-system", `daemonset/${NAME}`);
  // Such a DaemonSet has no readiness probe.
  await expect.poll(() => client.lookUp("glibc", "example.com.")).toEqual([PUBLIC_ADDRESS]);

  for (const libc of LIBCS) {
    const names = ["kubernetes.default", "missing.default.svc", `swap-${libc}.example.com`];
    const leaked = await leakedDuring(async () => {
      expect(await client.lookUp(libc, ...names)).toEqual([cluster.apiIp, "none", PUBLIC_ADDRESS]);
    });
    expect(leaked).toEqual([`swap-${libc}.example.com`]);
    expect(await client.lookUp(libc, "nas")).toEqual([LAN_ADDRESS]);
  }
});

test("the health port answers, and the metrics have CoreDNS's names", async () => {
  expect(await onNode(`wget -qO- http://${LOCAL_IP}:8080/health`)).toBe("OK");
  const { name } = (await podOnNode("kube-system", PODS)).metadata;
  const metrics = await httpGet("kube-system", name, 9253, "/metrics");
  expect(metrics).toMatch(/^coredns_dns_requests_total\{.*zone="cluster\.local\.".*\} [1-9]/m);
});

test("explain finds the proxy in its container, and report --cluster finds the pod", async () => {
  const { name } = (await podOnNode("kube-system", PODS)).metadata;
  expect(await exec("kube-system", name, "dnsweir", "explain", "kubernetes.default")).toContain(
    "Asked the drop-in proxy",
  );
  const report = JSON.parse(
    await run(process.execPath, [MAIN, "report", "--cluster", "--context", context(), "--json"]),
  );
  expect(report).toMatchObject({ nodes: [{ name: cluster.node, role: "drop-in" }], errors: [] });
  expect(report.queries).toBeGreaterThan(0);
});

test("deleting the DaemonSet loses no lookup, and leaves nothing of dnsweir's or NodeLocal's", async () => {
  expect(await client.lostDuring({ "delete-#.example.com.": PUBLIC_ADDRESS }, remove)).toEqual([]);
  expect(await footprint()).toEqual([]);
  expect(await client.lookUp("glibc", "kubernetes.default")).toEqual([cluster.apiIp]);
});
