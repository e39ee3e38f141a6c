// The ClusterIP leaves the node, with lookups on their way to a slow CoreDNS and back.
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { BY_COREDNS, BY_DNSWEIR, KUBE_DNS, KUBE_DNS_6, LINK_LOCAL, UPSTREAM_SERVICE, WHO } from "./world.js";
import { createWorld } from "./world.js";

const servers = [KUBE_DNS, KUBE_DNS_6];
const listen = [LINK_LOCAL, ...servers];
const COREDNS_MS = 200;

async function slowWorld() {
  const world = await createWorld();
  await world.coredns.call("slowDown", { ms: COREDNS_MS });
  return world;
}

/** Every outcome that the pod and the host saw, in that order. */
async function outcomesDuring({ pod, node }, action) {
  const clients = [pod, node];
  for (const client of clients) {
    // After a crash, the host's first query to each address is refused.
    for (const server of servers) await client.ask(server);
    await client.call("startLoad", { servers, name: WHO });
  }
  await action();
  return Promise.all(clients.map(async (client) => Object.keys(await client.call("stopLoad")).toSorted()));
}

const forBoth = (...outcomes) => [outcomes, outcomes];

test.each(["nodelocaldns", "lo"])("installing and uninstalling on %s lose no lookup", async (link) => {
  const world = await slowWorld();
  const outcomes = await outcomesDuring(world, async () => {
    const instance = await world.start(["--interface", link], { listen });
    await sleep(2 * COREDNS_MS);
    expect(await instance.stop()).toBe(0);
  });
  expect(outcomes).toEqual(forBoth(BY_DNSWEIR, BY_COREDNS));
  expect(world.traces()).toEqual([]);
});

test("cleaning up after a crash loses no lookup", async () => {
  const world = await slowWorld();
  await (await world.start([], { listen })).stop("SIGKILL");
  const outcomes = await outcomesDuring(world, async () => {
    expect(await world.launch(["node", "cleanup"]).exited).toBe(0);
  });
  expect(outcomes).toEqual(forBoth(BY_COREDNS));
  expect(world.traces()).toEqual([]);
});

test("a start that fails loses no lookup", async () => {
  const world = await slowWorld();
  await world.node.call("serve", { hosts: ["127.0.0.1"], address: "192.0.2.9" });
  const flags = ["127.0.0.1", ...listen].map((address) => `--listen=${address}`);
  const outcomes = await outcomesDuring(world, async () => {
    const instance = world.launch(["node", ...flags, "--cluster-dns", UPSTREAM_SERVICE]);
    expect(await instance.exited).toBe(1);
    expect(instance.output).toContain(`added ${KUBE_DNS}`);
  });
  expect(outcomes).toEqual(forBoth(BY_COREDNS));
  expect(world.traces()).toEqual([]);
});

test("a cache that starts while an address drains keeps it", async () => {
  const { node, start, launch, wrapProgram, directory } = await createWorld();
  await (await start()).stop("SIGKILL");
  const env = wrapProgram(
    "ip",
    `[ "$1 $2" != "route prepend" ] || until [ -e ${directory}/go ]; do touch ${directory}/draining; sleep 0.05; done`,
  );
  const cleanup = launch(["node", "cleanup"], { env });
  await expect.poll(() => node.sh(`ls ${directory}`)).toContain("draining");
  await node.call("serve", { hosts: [LINK_LOCAL], address: "192.0.2.9" });
  node.sh(`touch ${directory}/go`);
  await cleanup.exited;
  expect(await node.ask(LINK_LOCAL)).toBe("192.0.2.9");
});

test("an instance that takes over in mid-uninstall outlives a change of the node's address", async () => {
  const { node, start, wrapProgram, traces } = await createWorld();
  const env = wrapProgram("ip", `[ "$1 $2" != "address delete" ] || { kill -9 $PPID; exit 1; }`);
  await (await start([], { listen, env })).stop();
  const next = await start([], { listen });
  node.sh("ip address flush dev veth1");
  for (const server of listen) expect(await node.ask(server), server).toBe(BY_DNSWEIR);
  await next.stop();
  expect(traces()).toEqual([]);
});

test("where the route is refused, the uninstall says so and still leaves nothing", async () => {
  const { start, wrapProgram, traces } = await createWorld();
  const env = wrapProgram("ip", `[ "$1 $2" != "route prepend" ] || { echo "Error: Not today." >&2; exit 2; }`);
  const instance = await start([], { env });
  expect(await instance.stop()).toBe(0);
  expect(instance.output).toContain("Not today");
  expect(traces()).toEqual([]);
});
