// Lookups through resolv.conf, whose nameservers are on port 53.
import { renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { BY_OUTSIDE, LINK_LOCAL, WHO, createWorld } from "./world.js";

const SELF = "127.0.0.1";
const [EARLY, FINAL, STUB, DEAD] = ["127.0.9.1", "127.0.9.2", "127.0.0.53", "127.0.9.9"];

/** Each server answers with its own address. */
async function setUp(text, flags: string[] = []) {
  const world = await createWorld();
  const { node } = world;
  for (const host of [EARLY, FINAL, STUB]) await node.call("serve", { hosts: [host], address: host });
  const file = join(world.directory, "node-resolv.conf");
  const replace = (next) => {
    writeFileSync(`${file}.new`, next);
    renameSync(`${file}.new`, file);
  };
  replace(text);
  const instance = world.launch(["serve", `--listen=${SELF}`, `--resolv-conf=${file}`, ...flags]);
  await expect.poll(() => instance.output).toContain('"serving"');
  return { ...world, instance, replace };
}

test.each(["--sockets=native", "--sockets=dgram", "--workers=2"])(
  "with %s, seven versions at boot lose no lookup, and the last is in use within 2 s",
  async (flag) => {
    const { node, replace } = await setUp(`nameserver ${EARLY}\n`, [flag]);
    await node.call("startLoad", { servers: [SELF], name: WHO });
    const versions = ["", "search lan", `nameserver ${DEAD}`, `nameserver ${EARLY}`, `nameserver ${SELF}`, "# none"];
    for (const text of [...versions, `nameserver ${FINAL}`]) {
      await sleep(400);
      replace(text);
    }
    await sleep(2000);
    expect(Object.keys(await node.call("stopLoad")).toSorted()).toEqual([EARLY, FINAL]);
    for (let i = 0; i < 10; i++) expect(await node.ask(SELF)).toBe(FINAL);
  },
);

test("the stub of systemd-resolved is asked until the file with its upstreams can be read", async () => {
  const { node } = await setUp(`nameserver ${STUB}\n`);
  expect(await node.ask(SELF)).toBe(STUB);
  for (const host of [EARLY, FINAL]) {
    node.sh(`mkdir -p /run/systemd/resolve; echo nameserver ${host} >/run/systemd/resolve/resolv.conf`);
    await expect.poll(() => node.ask(SELF)).toBe(host);
  }
});

test("a nameserver that is dnsweir itself is skipped, and the process lives", async () => {
  const { node, instance, replace } = await setUp(`nameserver ${SELF}\n`);
  expect(instance.output).toMatch(/127\.0\.0\.1.*loop/);
  expect(await node.ask(SELF)).toBe("SERVFAIL");
  replace(`nameserver ${SELF}\nnameserver ${FINAL}\n`);
  await expect.poll(() => node.ask(SELF)).toBe(FINAL);
  expect(await instance.stop()).toBe(0);
});

test("a nameserver that packet rules lead back to dnsweir is marked down, with a line that names the loop", async () => {
  const { node, instance } = await setUp(`nameserver ${DEAD}\nnameserver ${FINAL}\n`);
  node.sh(`nft add rule inet kube-proxy output ip daddr ${DEAD} udp dport 53 dnat ip to ${SELF}`);
  expect(await node.ask(SELF)).toBe(FINAL);
  await expect.poll(() => instance.output).toMatch(/127\.0\.9\.9:53.*forwarding loop/);
});

test("a link-local nameserver is reached through its zone", async () => {
  const { node, pod, replace } = await setUp(`nameserver ${EARLY}\n`);
  pod.sh("ip address add fe80::53/64 dev eth0 nodad");
  await pod.call("serve", { hosts: ["fe80::53%eth0"], address: FINAL });
  replace("nameserver fe80::53%veth0\n");
  await expect.poll(() => node.ask(SELF)).toBe(FINAL);
});

test("a node follows the copy of its own resolv.conf, once there is one", async () => {
  const { node, pod, directory, start } = await createWorld();
  const copy = join(directory, "copy.conf");
  for (const host of [EARLY, FINAL]) await node.call("serve", { hosts: [host], address: host });
  await start([`--node-resolv-conf=${copy}`]);
  const ask = (name = "example.com") => pod.ask(LINK_LOCAL, { name });
  expect(await ask()).toBe(BY_OUTSIDE);
  for (const host of [EARLY, FINAL]) {
    writeFileSync(copy, `nameserver ${host}\nsearch new.example\n`);
    await expect.poll(ask).toBe(host);
  }
  expect(await ask("db.shop.svc.cluster.local.new.example")).toBe("NXDOMAIN");
});
