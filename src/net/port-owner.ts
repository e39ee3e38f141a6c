// Says why an address could not be bound and what to do. For a port that is taken, /proc tells who has it.
import { readFileSync, readdirSync, readlinkSync } from "node:fs";
import { networkInterfaces } from "node:os";
import { attempt, codeOf, messageOf } from "../base/errors.js";
import { RESOLVED_STUBS, DNS_PORT, type Endpoint, endpointText, isWildcard } from "./address.js";
import { type SocketEntry, overlaps, socketsOn } from "./socket-table.js";

const MAX_ADDRESSES_SHOWN = 6;

/** By the name in /proc, which is cut at 15 characters. */
const CURES = new Map([
  [
    "systemd-resolve",
    "Set DNSStubListener=no under [Resolve] in /etc/systemd/resolved.conf, link /etc/resolv.conf to " +
      "/run/systemd/resolve/resolv.conf and run `systemctl restart systemd-resolved`",
  ],
  [
    "pihole-FTL",
    "Keep Pi-hole to its own address (dns.listeningMode NONE, with listen-address and bind-interfaces lines)",
  ],
  ["dnsmasq", "Keep dnsmasq to its own address with listen-address and bind-interfaces"],
  ["unbound", "Keep Unbound to its own address with `interface:`"],
  ["named", "Keep BIND to its own address with listen-on"],
  ["docker-proxy", "Publish that container's port on one address only (`docker ps` shows which it is)"],
]);

interface Process {
  pid: string;
  name: string;
}

/** `root` stands for the root directory, in tests. */
export function explainBindFailure(error: unknown, endpoint: Endpoint, protocol: "udp" | "tcp", root = ""): string {
  const failure = `Cannot listen on ${endpointText(endpoint)} (${protocol.toUpperCase()})`;
  switch (codeOf(error)) {
    case "EADDRINUSE":
      return `${failure}: ${explainTaken(endpoint, protocol, root)}`;
    case "EACCES":
      return (
        `${failure}: this user may not bind port ${endpoint.port}. Give it CAP_NET_BIND_SERVICE, as the systemd unit ` +
        "does, or lower the sysctl net.ipv4.ip_unprivileged_port_start, or listen on a port above 1023."
      );
    case "EADDRNOTAVAIL":
      return `${failure}: no interface has that address. Use one of this host's (${ownAddresses()}), or --freebind if it comes later.`;
    default:
      return `${failure}: ${messageOf(error)}.`;
  }
}

function explainTaken(endpoint: Endpoint, protocol: "udp" | "tcp", root: string): string {
  const socket = socketsOn(endpoint.port, protocol, root).find(({ host }) => overlaps(host, endpoint.host));
  const find = `\`sudo ss -lnp --${protocol} sport = :${endpoint.port}\``;
  if (!socket)
    return `the address is in use. ${find} shows by what. Stop that program, or choose another address or port.`;

  const processes = listProcesses(root);
  const user = userName(socket.uid, root);
  const owner = processes.find(({ pid }) => holds(pid, socket.inode, root));
  const name = owner?.name ?? guessOwner(socket, user, processes, root);
  const shown = name === "systemd-resolve" ? "systemd-resolved" : name;
  const who = owner
    ? `${shown} (pid ${owner.pid}, user ${user})`
    : name
      ? `${shown}, it seems (user ${user})`
      : `a process of the user ${user} (${find} names it)`;
  const cure = CURES.get(name ?? "") ?? "Stop it";
  const other =
    isWildcard(endpoint.host) && !isWildcard(socket.host)
      ? "listen on this host's own address, not on all of them"
      : isWildcard(socket.host)
        ? "choose another port"
        : "choose another address or port";
  return `${endpointText(socket)} is in use by ${who}. ${cure}; or ${other}.`;
}

/** Only root sees other users' sockets. Failing that, the address or the user tells, or the one DNS server that runs. */
function guessOwner(socket: SocketEntry, user: string, processes: Process[], root: string): string | undefined {
  if (RESOLVED_STUBS.includes(socket.host) || user === "systemd-resolve") return "systemd-resolve";
  if (user === "pihole") return "pihole-FTL";
  // A server may bind as root and then become another user. systemd-resolved never does.
  const fits = ({ pid, name }: Process): boolean =>
    CURES.has(name) && name !== "systemd-resolve" && (socket.uid === 0 || uidOf(pid, root) === socket.uid);
  const names = new Set(processes.filter(fits).map(({ name }) => name));
  return socket.port === DNS_PORT && names.size === 1 ? [...names][0] : undefined;
}

function listProcesses(root: string): Process[] {
  const pids = (attempt(() => readdirSync(`${root}/proc`)) ?? []).filter((entry) => /^\d+$/.test(entry));
  // A process chooses its own name, so only printable characters of it are shown.
  return pids.map((pid) => ({ pid, name: read(`${root}/proc/${pid}/comm`).replace(/[^ -~]/g, "") }));
}

function holds(pid: string, inode: string, root: string): boolean {
  const directory = `${root}/proc/${pid}/fd`;
  const isIt = (fd: string): boolean => attempt(() => readlinkSync(`${directory}/${fd}`)) === `socket:[${inode}]`;
  return attempt(() => readdirSync(directory).some(isIt)) ?? false;
}

function uidOf(pid: string, root: string): number {
  return Number(/^Uid:\s+(\d+)/m.exec(read(`${root}/proc/${pid}/status`))?.[1]);
}

function userName(uid: number, root: string): string {
  return new RegExp(`^([^:\\n]+):[^:]*:${uid}:`, "m").exec(read(`${root}/etc/passwd`))?.[1] ?? String(uid);
}

function ownAddresses(): string {
  const all = Object.values(attempt(networkInterfaces) ?? {}).flatMap((addresses) => addresses ?? []);
  const usable = all.map(({ address }) => address).filter((address) => !address.startsWith("fe80:"));
  return usable.slice(0, MAX_ADDRESSES_SHOWN).join(", ") || "`ip address` lists them";
}

/** Processes come and go, and most of /proc is closed to other users. */
function read(path: string): string {
  return attempt(() => readFileSync(path, "utf8")) ?? "";
}
