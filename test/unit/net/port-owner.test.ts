import { createSocket } from "node:dgram";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { explainBindFailure } from "../../../src/net/port-owner.js";

const failure = (code) => Object.assign(new Error(`bind ${code}`), { code });

/** /proc as an unprivileged user sees it: every socket, and no other process's descriptors. */
function explainAsUser(host: string, table: string, local: string, uid: number) {
  const root = mkdtempSync(join(tmpdir(), "dnsweir-proc-"));
  onTestFinished(() => rmSync(root, { recursive: true }));
  const files = {
    [`proc/self/net/${table}`]: `header\n 1: ${local} 00000000:0000 07 00000000:00000000 00:00000000 00000000 ${uid} 0 4242 2\n`,
    "proc/77/comm": "pihole-FTL\n",
    "proc/77/status": "Name:\tpihole-FTL\nUid:\t999\t999\t999\t999\n",
    "etc/passwd": "root:x:0:0::/root:/bin/sh\npihole:x:999:999::/:/bin/false\n",
  };
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), text);
  }
  return explainBindFailure(failure("EADDRINUSE"), { host, port: 53 }, "udp", root);
}

test.runIf(process.platform === "linux").each(["udp", "tcp"] as const)(
  "names the process that has a %s port",
  async (protocol) => {
    const holder: any =
      protocol === "udp" ? createSocket("udp4").bind(0, "127.0.0.1") : createServer().listen(0, "127.0.0.1");
    onTestFinished(() => void holder.close());
    await once(holder, "listening");
    const { port } = holder.address();
    const message = explainBindFailure(failure("EADDRINUSE"), { host: "0.0.0.0", port }, protocol);
    expect(message).toContain(`127.0.0.1:${port} is in use by `);
    expect(message).toContain(`pid ${process.pid}`);
  },
);

test("knows systemd-resolved by its address, and gives both cures", () => {
  const message = explainAsUser("0.0.0.0", "udp", "3500007F:0035", 101);
  expect(message).toMatch(
    /127\.0\.0\.53:53 is in use by systemd-resolved.*DNSStubListener=no.*this host's own address/,
  );
});

test("knows a DNS server by its user, on an IPv6 wildcard too", () => {
  expect(explainAsUser("192.168.1.3", "udp6", `${"0".repeat(32)}:0035`, 999)).toMatch(
    /\[::\]:53 is in use by pihole-FTL.*user pihole/,
  );
});

test("suspects the one DNS server that runs, if the socket was bound as root", () => {
  expect(explainAsUser("127.0.0.1", "udp", "00000000:0035", 0)).toContain("pihole-FTL, it seems");
});

test("otherwise names the user and a command that tells more", () => {
  expect(explainAsUser("127.0.0.1", "udp", "0100007F:0035", 1000)).toMatch(/user 1000.*ss -lnp --udp sport = :53/);
});

test("does not blame a socket on another address", () => {
  expect(explainAsUser("192.168.1.3", "udp", "3500007F:0035", 101)).not.toContain("systemd-resolved");
});

test.each([
  ["EACCES", "CAP_NET_BIND_SERVICE"],
  ["EADDRNOTAVAIL", "no interface has that address"],
  ["EMFILE", "bind EMFILE"],
])("explains %s", (code, text) => {
  const message = explainBindFailure(failure(code), { host: "fd00::1", port: 53 }, "tcp");
  expect(message).toContain("Cannot listen on [fd00::1]:53 (TCP)");
  expect(message).toContain(text);
});
