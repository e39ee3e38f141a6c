import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { BY_COREDNS, BY_DNSWEIR, BY_OUTSIDE, KUBE_DNS, LINK_LOCAL, OUTSIDE, UPSTREAM_SERVICE, WHO } from "./world.js";
import { createWorld, nodeLocalLeftovers } from "./world.js";

test("rollouts lose no lookup", async () => {
  const { node, pod, start, rules } = await createWorld();
  let old = await start();
  const installed = rules();
  await pod.call("startLoad", { servers: [KUBE_DNS, LINK_LOCAL], name: WHO });
  await node.call("startLoad", { servers: [KUBE_DNS], name: WHO });
  for (let round = 0; round < 3; round++) {
    const next = await start(["--workers", round === 1 ? "2" : "1"]);
    expect(await old.stop()).toBe(0);
    expect(rules()).toEqual(installed);
    old = next;
  }
  for (const client of [pod, node]) expect(Object.keys(await client.call("stopLoad"))).toEqual([BY_DNSWEIR]);
});

test("a rollout can change the addresses and the back end", async () => {
  const { node, pod, start, rules, traces } = await createWorld();
  const old = await start(["--rules", "iptables-legacy"]);
  const next = await start(["--rules", "nft"], { listen: ["169.254.25.10", KUBE_DNS] });
  expect(await pod.ask(LINK_LOCAL)).toBe(BY_DNSWEIR);
  await old.stop();
  expect(traces().join()).not.toContain(LINK_LOCAL);
  expect(rules().join()).not.toContain("DNSWEIR");
  expect(await pod.ask(KUBE_DNS)).toBe(BY_DNSWEIR);
  expect(await node.ask("169.254.25.10")).toBe(BY_DNSWEIR);
  await next.stop();
  expect(traces()).toEqual([]);
});

test("two instances that leave together leave nothing", async () => {
  const { start, traces } = await createWorld();
  const instances = await Promise.all([start(), start()]);
  expect(await Promise.all(instances.map((instance) => instance.stop()))).toEqual([0, 0]);
  expect(traces()).toEqual([]);
});

test("cleanup spares a running instance, and removes a dead one and a dead NodeLocal", async () => {
  const { node, pod, start, launch, traces } = await createWorld();
  const instance = await start();
  const refused = launch(["node", "cleanup"]);
  expect(await refused.exited).toBe(1);
  expect(refused.output).toContain("still in use");
  expect(await pod.ask(KUBE_DNS)).toBe(BY_DNSWEIR);

  await instance.stop("SIGKILL");
  expect(await launch(["node", "cleanup"]).exited).toBe(0);
  expect(traces()).toEqual([]);

  node.sh(nodeLocalLeftovers("iptables-legacy"));
  expect(await launch(["node", "cleanup"]).exited).toBe(0);
  expect(traces()).toEqual([]);
  expect(await launch(["node", "cleanup"]).exited).toBe(0);
});

test("a start that cannot listen takes nothing from the cache that does", async () => {
  const { node, pod, launch, traces } = await createWorld();
  node.sh(nodeLocalLeftovers("iptables-nft"));
  await node.call("serve", { hosts: [LINK_LOCAL, KUBE_DNS], address: "192.0.2.9" });
  const before = traces();
  expect(await launch(["node", "--listen", KUBE_DNS, "--cluster-dns", UPSTREAM_SERVICE]).exited).toBe(1);
  expect(traces()).toEqual(before);
  expect(await pod.ask(KUBE_DNS)).toBe("192.0.2.9");
});

test("without NET_ADMIN it names the capability", async () => {
  const { launch, traces } = await createWorld();
  const instance = launch(["node"], { wrapper: ["setpriv", "--bounding-set=-net_admin"] });
  expect(await instance.exited).toBe(1);
  expect(instance.output).toContain("NET_ADMIN");
  expect(traces()).toEqual([]);
});

test("before kube-proxy runs, it serves outside names to a client of any range", async () => {
  const { node, pod, launch } = await createWorld();
  node.sh("nft delete table inet kube-proxy; ip route add 198.51.100.7 dev veth0");
  pod.sh("ip address add 198.51.100.7/32 dev eth0; ip route replace default via 10.244.0.1 src 198.51.100.7");
  const flags = ["--cluster-dns-service", "dns-upstream", "--upstream", "cluster", "--upstream", "resolv.conf"];
  launch(["node", ...flags], { env: { DNS_UPSTREAM_SERVICE_HOST: UPSTREAM_SERVICE } });
  await expect.poll(() => pod.ask(LINK_LOCAL, { name: "example.com" })).toBe(BY_OUTSIDE);
});

test("the host's resolv.conf may name dnsweir first", async () => {
  const { node, directory, start } = await createWorld();
  writeFileSync(join(directory, "resolv.conf"), `nameserver ${LINK_LOCAL}\nnameserver ${OUTSIDE}\n`);
  await start();
  expect(node.sh("getent ahostsv4 minio.minio.svc.cluster.local")).toContain(BY_COREDNS);
  expect(node.sh("getent ahostsv4 example.com")).toContain(BY_OUTSIDE);
});

test.each([
  [["--cluster-dns", KUBE_DNS], 2, "where dnsweir itself is to listen"],
  [["--cluster-dns-service", "not-yet"], 1, "NOT_YET_SERVICE_HOST"],
  [["--rules", "ipfw"], 2, "--rules"],
  [["--interface", "a-name-that-is-too-long"], 2, "--interface"],
])("%j ends the start before the node is touched", async (flags, code, reason) => {
  const { launch, traces } = await createWorld();
  const instance = launch(["node", "--listen", KUBE_DNS, ...flags]);
  expect(await instance.exited).toBe(code);
  expect(instance.output).toContain(reason);
  expect(traces()).toEqual([]);
});
