// The .deb in a bare Debian 12 root, on a LAN that is one network namespace with an address for each host.
import { readFileSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, inject, test } from "vitest";
import { scratchDirectory } from "../support/proxy.js";
import { launch } from "../tools/peers.js";
import { run } from "./support.js";

const [PI_HOLE, SHIM, NODE, INTERNET] = ["192.168.1.2", "192.168.1.3", "192.168.1.11", "198.51.100.53"];
const [INGRESS, NAS, HEISE] = ["192.168.1.240", "192.168.1.20", "203.0.113.80"];
const DEB = join(
  inject("release"),
  readdirSync(inject("release")).find((file) => file.endsWith(".deb"))!,
);

/** What CoreDNS forwards of a pod's lookups of one missing member, and the full name of a host-network pod's. */
const formsOf = (member) =>
  [
    "",
    ".etcd-headless",
    ".etcd-headless.billing",
    ".etcd-headless.billing.svc",
    ".etcd-headless.billing.svc.cluster.local",
  ]
    .map((rest) => `etcd-${member}${rest}`)
    .flatMap((name) => [`${name}.home.net`, name]);

/** The root is in memory, where dpkg waits for no disk, and goes with its namespace. */
async function bareDebian() {
  const [root, archive] = [scratchDirectory(), (await run(["bash", "test/release/debian-root.sh"])).trim()];
  const { child } = await launch("unshare", ["--net", "--mount", "sh", "-c", "echo ready; exec sleep 1h"], /ready/);
  const onLan = ["nsenter", "--target", String(child.pid), "--net", "--mount"];
  const setUp = `
    ip link set lo up
    for address in ${PI_HOLE} ${SHIM} ${NODE} ${INTERNET}; do ip address add $address/32 dev lo; done
    mount -t tmpfs -o mode=755 none "$0" && cd "$0"
    tar -xf "$1"
    printf 'nameserver ${PI_HOLE}\nsearch home.net\n' >etc/resolv.conf
    mount -t proc proc proc
    mkdir dev && mknod -m 666 dev/null c 1 3
    mount -t tmpfs none mnt && cp "$2" mnt/dnsweir.deb`;
  await run([...onLan, "sh", "-ec", setUp, root, archive, DEB]);
  const chroot = ["chroot", root, "env", "-i", "PATH=/usr/local/bin:/usr/sbin:/usr/bin"];
  const inRoot = (script) => [...onLan, ...chroot, "sh", "-ec", script];
  return { root: join(`/proc/${child.pid}/root`, root), onLan, inRoot, sh: (script) => run(inRoot(script)) };
}

function dnsmasq([program, ...onLan]: string[], address, ...lines) {
  const base = ["keep-in-foreground", "conf-file=/dev/null", "pid-file=", "no-resolv", "no-hosts", "bind-interfaces"];
  const flags = [...base, "log-queries", "log-facility=-", `listen-address=${address}`, ...lines];
  return launch(program, [...onLan, "dnsmasq", ...flags.map((flag) => `--${flag}`)], /started/);
}

test("init --from a log with a few missing members silences them all, and leaves real names alone", async () => {
  const { root, onLan, inRoot, sh } = await bareDebian();
  expect(await sh("for program in node nodejs cc gcc clang; do command -v $program || true; done")).toBe("");
  await sh("apt-get install -y /mnt/dnsweir.deb");

  await dnsmasq(onLan, INTERNET, `host-record=heise.de,${HEISE}`, "host-record=de,203.0.113.1", "local=/#/");
  const lan = [`address=/home.net/${INGRESS}`, "local=/home.net/", `host-record=nas,nas.home.net,${NAS}`];
  const piHole = await dnsmasq(onLan, PI_HOLE, `server=${INTERNET}`, ...lan);
  const dig = (server, ...words) => run([...onLan, "dig", "-b", NODE, `@${server}`, "+tries=1", "+time=20", ...words]);
  const address = async (name) => (await dig(SHIM, "+short", name)).trim();
  const statuses = async (server, names) =>
    (await dig(server, ...names.flatMap((name) => [name, "A", name, "AAAA"]))).match(/(?<=status: )\w+/g);
  /** dnsmasq logs in order, so all earlier queries are in once this one is. */
  async function logUpTo(name) {
    await dig(PI_HOLE, name);
    await expect.poll(() => piHole.output).toContain(`query[A] ${name} from`);
    return piHole.output;
  }

  await statuses(PI_HOLE, [...[3, 4, 7].flatMap(formsOf), "heise.de.home.net", "nas.home.net", "grafana.home.net"]);
  expect(await dig(PI_HOLE, "+short", "heise.de.home.net")).toBe(`${INGRESS}\n`);
  const before = await logUpTo("first.example");
  writeFileSync(join(root, "var/log/pihole.log"), before);
  await sh(`dnsweir init --from /var/log/pihole.log --listen ${SHIM} -o /etc/dnsweir/config.yaml`);
  expect(readFileSync(join(root, "etc/dnsweir/config.yaml"), "utf8")).not.toMatch(/^kubeconfig:/m);

  // As the unit starts it: its command, its user, its state directory and its one capability.
  const [, command] = /^ExecStart=(.*)$/m.exec(readFileSync(join(root, "lib/systemd/system/dnsweir.service"), "utf8"))!;
  await sh("install -d -o dnsweir -m 700 /var/lib/dnsweir");
  const user = "--reuid dnsweir --regid dnsweir --clear-groups";
  const capability = "--inh-caps +net_bind_service --ambient-caps +net_bind_service";
  const [program, ...words] = inRoot(`exec setpriv ${user} ${capability} ${command} --sockets native`);
  await launch(program, words, /"serving"/);

  const members = Array.from({ length: 20 }, (_, member) => member)
    .concat(137)
    .flatMap(formsOf);
  expect(await statuses(SHIM, members)).toEqual(Array(members.length * 2).fill("NXDOMAIN"));
  expect(await statuses(SHIM, ["heise.de.home.net"])).toEqual(["NXDOMAIN", "NXDOMAIN"]);
  const addresses = await Promise.all(["heise.de", "nas.home.net", "nas", "grafana.home.net"].map(address));
  expect(addresses).toEqual([HEISE, NAS, NAS, INGRESS]);
  const after = (await logUpTo("last.example")).slice(before.length);
  expect(after).toContain(`query[A] nas.home.net from`);
  expect(after.match(/.*etcd.*/gi)).toBeNull();
});

test("an upgrade and a removal keep the config, and a purge leaves nothing", async () => {
  const { sh } = await bareDebian();
  const [config, enabled] = ["dnsweir/config.yaml", "systemd/system/multi-user.target.wants/dnsweir.service"];
  const traces = () =>
    sh("find / -xdev -name '*dnsweir*' -prune -print; grep -h dnsweir /etc/passwd /etc/group || true");
  expect(await traces()).toBe("");

  expect(await sh("dpkg --install /mnt/dnsweir.deb")).toContain("dnsweir init --from");
  await sh(`
    test -x /usr/share/dnsweir/make-kubeconfig.sh -a -f /usr/share/dnsweir/rbac.yaml
    echo 'upstream: ${PI_HOLE}' >/etc/${config}
    mkdir -p /var/lib/private/dnsweir && ln -s private/dnsweir /var/lib/dnsweir && touch /var/lib/dnsweir/state.json
    systemctl enable dnsweir`);
  // The same package again runs the scripts of an upgrade.
  await sh("dpkg --install /mnt/dnsweir.deb");
  expect(
    await sh(`cat /etc/${config}; ls /var/lib/dnsweir/; systemctl is-enabled dnsweir; dpkg --verify dnsweir`),
  ).toBe(`upstream: ${PI_HOLE}\nstate.json\nenabled\n`);

  await sh("dpkg --remove dnsweir");
  expect(await sh(`cat /etc/${config}; find /usr -name '*dnsweir*'; test ! -L /etc/${enabled}`)).toBe(
    `upstream: ${PI_HOLE}\n`,
  );
  await sh("dpkg --purge dnsweir");
  expect(await traces()).toBe("");
});
