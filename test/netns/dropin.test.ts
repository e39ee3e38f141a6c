import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { BY_COREDNS, BY_OUTSIDE, KUBE_DNS, LINK_LOCAL, UPSTREAM_SERVICE } from "./world.js";
import { createWorld, nodeLocalLeftovers } from "./world.js";

const CLUSTER_NAME = { name: "web.default.svc.cluster.local" };
const STOCK_FLAGS = ["-conf", "/etc/Corefile", "-upstreamsvc", "kube-dns-upstream"];

/** Starts from a fixture, and waits until `health` answers. */
async function swapIn({ directory, node, launch }, setUp, flags, health, { as = "-basecorefile", env = {} } = {}) {
  const path = join(directory, "coredns/Corefile");
  mkdirSync(join(directory, "coredns"), { recursive: true });
  writeFileSync(path, readFileSync(join(import.meta.dirname, `../unit/modes/nodelocal/fixtures/${setUp}.corefile`)));
  const instance = launch([...flags, as, path], { env: { KUBE_DNS_UPSTREAM_SERVICE_HOST: UPSTREAM_SERVICE, ...env } });
  await expect.poll(async () => (await node.call("get", { url: health })).status || instance.output).toBe(200);
  return instance;
}

test("stock, in the place of a killed NodeLocal", async () => {
  const world = await createWorld();
  const { node, pod, traces } = world;
  node.sh(nodeLocalLeftovers("iptables-nft"));
  const flags = ["-localip", `${LINK_LOCAL},${KUBE_DNS}`, ...STOCK_FLAGS];
  const instance = await swapIn(world, "stock", flags, `http://${LINK_LOCAL}:8080/health`);
  for (const server of [LINK_LOCAL, KUBE_DNS]) {
    expect(await pod.ask(server, CLUSTER_NAME)).toBe(BY_COREDNS);
    expect(await pod.ask(server)).toBe(BY_OUTSIDE);
  }
  expect(await pod.ask(KUBE_DNS, { name: `${CLUSTER_NAME.name}.home.net` })).toBe("NXDOMAIN");
  const scrape = async (port) => (await pod.call("get", { url: `http://10.244.0.1:${port}/metrics` })).body;
  expect(await scrape(9253)).toContain("coredns_dns_requests_total{");
  expect(await scrape(9353)).toContain('coredns_nodecache_setup_errors_total{errortype="iptables"} 0');
  expect(await instance.stop()).toBe(0);
  expect(traces()).toEqual([]);
});

test("kubeone", async () => {
  const world = await createWorld();
  await swapIn(world, "kubeone", ["-localip", LINK_LOCAL, ...STOCK_FLAGS], `http://${LINK_LOCAL}:8080/health`);
  expect(await world.pod.ask(LINK_LOCAL, CLUSTER_NAME)).toBe(BY_COREDNS);
  expect(await world.pod.ask(LINK_LOCAL)).toBe(BY_OUTSIDE);
});

test("kubespray, with no template, whose -skipteardown leaves the node set up", async () => {
  const world = await createWorld();
  const { pod, directory, traces } = world;
  const address = "169.254.25.10";
  writeFileSync(join(directory, "hosts"), "192.0.2.7 registry.example\n");
  const env = { MY_HOST_IP: "10.244.0.1", HOSTS_FILE: join(directory, "hosts") };
  const flags = ["-localip", address, "-upstreamsvc", "coredns", "-skipteardown"];
  const instance = await swapIn(world, "kubespray", flags, `http://${address}:9254/health`, { as: "-conf", env });
  const answers = {
    "web.default.svc.k8s.example": BY_COREDNS,
    "shop.corp.example": BY_COREDNS,
    "a.lab.example": BY_OUTSIDE,
    "registry.example": "192.0.2.7",
  };
  for (const [name, by] of Object.entries(answers)) expect(await pod.ask(address, { name }), name).toBe(by);
  const before = traces();
  expect(await instance.stop()).toBe(0);
  expect(traces()).toEqual(before);
});

test("Cilium: every address, and nothing set up", async () => {
  const world = await createWorld();
  const off = ["-skipteardown=true", "-setupinterface=false", "-setupiptables=false"];
  await swapIn(
    world,
    "cilium",
    ["-localip", `${LINK_LOCAL},${KUBE_DNS}`, ...STOCK_FLAGS, ...off],
    "http://10.244.0.1:8080/health",
  );
  for (const server of ["10.244.0.1", "fd00:244::1"])
    expect(await world.pod.ask(server, CLUSTER_NAME)).toBe(BY_COREDNS);
  expect(world.traces()).toEqual([]);
});

test.each([
  ["kops", "fd00:ec2::20", "[fd00:ec2::20]:3989", BY_COREDNS],
  ["rke2", `${LINK_LOCAL},${KUBE_DNS}`, `${LINK_LOCAL}:8080`, BY_COREDNS],
  ["gardener", `${LINK_LOCAL},${KUBE_DNS}`, `${LINK_LOCAL}:8099`, BY_COREDNS],
  ["deliveryhero", `${LINK_LOCAL},${KUBE_DNS}`, `${LINK_LOCAL}:8080`, BY_COREDNS],
  // Its defaults send every name to resolv.conf.
  ["lablabs", LINK_LOCAL, `${LINK_LOCAL}:8080`, BY_OUTSIDE],
])("%s", async (setUp, localIps, health, clusterAnswer) => {
  const world = await createWorld();
  mkdirSync(join(world.directory, "generated-config"));
  writeFileSync(join(world.directory, "generated-config/custom-server-block.server"), "");
  const flags = ["-localip", localIps, "-conf", join(world.directory, "Corefile"), "-upstreamsvc", "kube-dns-upstream"];
  await swapIn(world, setUp, flags, `http://${health}/health`);
  const [server] = localIps.split(",");
  expect(await world.pod.ask(server, CLUSTER_NAME)).toBe(clusterAnswer);
  expect(await world.pod.ask(server)).toBe(BY_OUTSIDE);
});
