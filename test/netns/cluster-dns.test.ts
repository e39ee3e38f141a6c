// The ClusterIP is captured only while pods are better off for it.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { BY_COREDNS, BY_DNSWEIR, BY_OUTSIDE, KUBE_DNS, KUBE_DNS_6, LINK_LOCAL, WHO } from "./world.js";
import { UPSTREAM_SERVICE, createWorld } from "./world.js";

const CLUSTER_NAME = { name: "web.default.svc.cluster.local" };
const listen = [LINK_LOCAL, KUBE_DNS, KUBE_DNS_6];
const FLAGS = [...listen.map((address) => `--listen=${address}`), `--host=${WHO}=${BY_DNSWEIR}`];
/** Longer than it takes to find a broken path. */
const VERDICT_MS = 7500;

/** kube-proxy rejects the packets of a Service with no endpoints. Those of a deleted one are lost on the network. */
function cutOff({ node }, verdict: "drop" | "reject", ...services: string[]) {
  const rules = services.map((ip) => `ct direction original ct original ip daddr ${ip} ${verdict}`).join("; ");
  const v6 = services.includes(KUBE_DNS) ? `ct direction original ct original ip6 daddr ${KUBE_DNS_6} ${verdict};` : "";
  const chain = (hook) => `chain ${hook} { type filter hook ${hook} priority 0; ${rules}; ${v6} }`;
  node.sh(`nft 'table inet cut { ${chain("output")}; ${chain("forward")}; }'`);
  return () => node.sh("nft delete table inet cut");
}

const readiness = ({ node }) => node.call("get", { url: "http://127.0.0.1:9253/ready" });

async function expectAnsweredBy({ pod, node }, by) {
  for (const client of [pod, node]) {
    for (const server of [KUBE_DNS, KUBE_DNS_6]) await expect.poll(() => client.ask(server)).toBe(by);
  }
}

test("without the second Service it captures nothing and says why, until that answers", async () => {
  const world = await createWorld();
  const { node, pod, launch, directory } = world;
  const restore = cutOff(world, "drop", UPSTREAM_SERVICE);
  const ready = join(directory, "ready");
  await pod.call("startLoad", { servers: [KUBE_DNS, KUBE_DNS_6], name: WHO });
  const instance = launch(["node", ...FLAGS, `--cluster-dns=${UPSTREAM_SERVICE}`, `--ready-file=${ready}`]);
  await expect.poll(() => instance.output).toContain("wrote rules");
  await expect.poll(() => pod.ask(LINK_LOCAL, { name: "example.com" })).toBe(BY_OUTSIDE);
  await expectAnsweredBy(world, BY_COREDNS);
  expect(Object.keys(await pod.call("stopLoad"))).toEqual([BY_COREDNS]);
  // A CoreDNS on another node could not reply to the ClusterIP.
  expect(node.sh(`ip route get ${KUBE_DNS}`)).toContain("src 10.244.1.1");
  expect(await readiness(world)).toMatchObject({ status: 503, body: expect.stringContaining(UPSTREAM_SERVICE) });
  expect(instance.output).toMatch(/does not answer at 10\.96\.0\.11:53.*second Service/);
  expect(existsSync(ready)).toBe(false);

  restore();
  await expect.poll(() => existsSync(ready)).toBe(true);
  await expectAnsweredBy(world, BY_DNSWEIR);
  expect((await readiness(world)).status).toBe(200);
});

describe.each([
  ["iptables-nft", "drop"],
  ["iptables-legacy", "reject"],
  ["nft", "drop"],
] as const)("through %s", (backend, verdict) => {
  test(`pods get CoreDNS back when the second Service starts to ${verdict}`, async () => {
    const world = await createWorld();
    const instance = await world.start(["--rules", backend], { listen });
    const restore = cutOff(world, verdict, UPSTREAM_SERVICE);
    await expectAnsweredBy(world, BY_COREDNS);
    expect(await world.pod.ask(KUBE_DNS, { ...CLUSTER_NAME, tcp: true })).toBe(BY_COREDNS);
    expect(await world.pod.ask(LINK_LOCAL)).toBe(BY_DNSWEIR);
    expect((await readiness(world)).status).toBe(503);
    if (backend === "nft") {
      restore();
      await expectAnsweredBy(world, BY_DNSWEIR);
    }
    expect(await instance.stop()).toBe(0);
    expect(world.traces()).toEqual([]);
  });
});

test("the flows that outlive a deleted second Service do not pass for the Service", async () => {
  const world = await createWorld();
  const { node, pod } = world;
  // With few ports to choose from, a few misses leave a conntrack entry on each, as a busy node's do.
  node.sh("echo 40000 40015 > /proc/sys/net/ipv4/ip_local_port_range");
  const instance = await world.start([], { listen });
  for (let n = 0; n < 150; n++) await pod.ask(KUBE_DNS, { name: `web${n}.default.svc.cluster.local` });
  node.sh(`nft insert rule inet kube-proxy output ip daddr ${UPSTREAM_SERVICE} return`);
  await expectAnsweredBy(world, BY_COREDNS);
  expect(instance.output).not.toContain('"cluster DNS answers"');
});

test("a filter that lets replies reach only unprivileged ports does not hide cluster DNS", async () => {
  const world = await createWorld();
  world.node.sh(
    "nft 'table inet acl { chain in { type filter hook input priority 0; udp sport 53 udp dport < 1024 drop; }; }'",
  );
  await world.start([], { listen });
  await expectAnsweredBy(world, BY_DNSWEIR);
  expect((await readiness(world)).status).toBe(200);
});

test("an outage of CoreDNS keeps the capture, through a rollout too", async () => {
  const world = await createWorld();
  const old = await world.start([], { listen });
  const installed = world.rules();
  // With no endpoints, kube-proxy has no NAT rule, and so a check of the ClusterIP would reach dnsweir itself.
  world.node.sh("nft delete table inet kube-proxy");
  await world.pod.call("startLoad", { servers: [KUBE_DNS], name: WHO });
  const [next] = await Promise.all([world.start([], { listen }), sleep(VERDICT_MS)]);
  expect(await old.stop()).toBe(0);
  expect(Object.keys(await world.pod.call("stopLoad"))).toEqual([BY_DNSWEIR]);
  expect(world.rules()).toEqual(installed);
  expect((await readiness(world)).status).toBe(200);
  expect(next.output).toContain("serving known names from the cache");
});

test("an instance that cannot reach cluster DNS takes no query from one that can", async () => {
  const world = await createWorld();
  await world.start();
  await world.pod.call("startLoad", { servers: [KUBE_DNS, LINK_LOCAL], ...CLUSTER_NAME });
  const wrong = world.launch(["node", ...FLAGS, "--cluster-dns=10.96.0.12"]);
  expect(await wrong.exited).toBe(1);
  expect(wrong.output).toContain("does not answer at 10.96.0.12:53");
  expect(Object.keys(await world.pod.call("stopLoad"))).toEqual([BY_COREDNS]);
  expect(await world.pod.ask(KUBE_DNS)).toBe(BY_DNSWEIR);
});

test("a second Service that leads to some other DNS server is not taken for cluster DNS", async () => {
  const world = await createWorld();
  world.coredns.sh("ip address add 10.244.1.4/24 dev eth0");
  await world.coredns.call("serve", { hosts: ["10.244.1.4"] });
  const instance = world.launch(["node", ...FLAGS, "--cluster-dns=10.244.1.4"]);
  await expect.poll(() => instance.output).toContain("wrote rules");
  expect(await world.pod.ask(KUBE_DNS, CLUSTER_NAME)).toBe(BY_COREDNS);
  expect((await readiness(world)).body).toContain("denies kubernetes.default");
});

test("the drop-in leaves the ClusterIP to kube-proxy too, and stays alive", async () => {
  const world = await createWorld();
  cutOff(world, "reject", UPSTREAM_SERVICE);
  const corefile = join(import.meta.dirname, "../unit/modes/nodelocal/fixtures/stock.corefile");
  world.launch(["-localip", `${LINK_LOCAL},${KUBE_DNS}`, "-upstreamsvc", "upstream", "-basecorefile", corefile], {
    env: { UPSTREAM_SERVICE_HOST: UPSTREAM_SERVICE },
  });
  const health = () => world.node.call("get", { url: `http://${LINK_LOCAL}:8080/health` });
  await expect.poll(health).toMatchObject({ status: 200 });
  expect(await world.pod.ask(KUBE_DNS, CLUSTER_NAME)).toBe(BY_COREDNS);
  expect(await world.pod.ask(LINK_LOCAL)).toBe(BY_OUTSIDE);
});
