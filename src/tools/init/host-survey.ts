// What this host says about its network: its resolvers, its suffixes and its own addresses.
import { existsSync } from "node:fs";
import { type NetworkInterfaceInfo, networkInterfaces } from "node:os";
import { type ResolvConf, parseResolvConf } from "../../config/resolv-conf.js";
import { RESOLVED_CONF } from "../../config/system-resolvers.js";
import { readTextFile } from "../../base/text-file.js";
import { RESOLVED_STUBS, addressBytes, inRanges, parseCidr } from "../../net/address.js";

/** Interfaces of containers, virtual machines and tunnels, which other hosts on the LAN do not reach. */
const INNER_INTERFACES =
  /^(docker|br-|veth|cni|flannel|cali|cilium|kube-|nodelocaldns|virbr|lxc|lxd|podman|tun|tailscale|wg|vxlan)/;

export interface HostResolvers extends ResolvConf {
  /** The file that the nameservers are from. */
  source: string;
}

/** Looks behind systemd-resolved's stub, which may come to forward to the shim, or be turned off to free its port. */
export function readResolvers(path: string, uplinks = RESOLVED_CONF): HostResolvers {
  const conf = parseResolvConf(readTextFile(path, "resolv.conf at"));
  const direct = conf.nameservers.filter((address) => !RESOLVED_STUBS.includes(address));
  if (direct.length > 0 || conf.nameservers.length === 0 || !existsSync(uplinks)) {
    return { ...conf, nameservers: direct, source: path };
  }
  const behind = parseResolvConf(readTextFile(uplinks, "systemd-resolved's servers in"));
  const search = conf.search.length > 0 ? conf.search : behind.search;
  return { ...conf, nameservers: behind.nameservers, search, source: uplinks };
}

/** This host's LAN addresses, best first: those on a subnet with one of `neighbours`, and IPv4 before IPv6. */
export function lanAddresses(neighbours: string[], interfaces = networkInterfaces()): string[] {
  const rank = ({ cidr, family }: NetworkInterfaceInfo): number => {
    const subnet = parseCidr(cidr ?? "");
    const near = subnet && neighbours.some((address) => inRanges([subnet], addressBytes(address)));
    return (family === "IPv4" ? 0 : 2) + (near ? 0 : 1);
  };
  return Object.entries(interfaces)
    .flatMap(([name, addresses = []]) => (INNER_INTERFACES.test(name) ? [] : addresses))
    .filter(({ internal, address }) => !internal && !/^(fe80:|169\.254\.)/.test(address))
    .toSorted((a, b) => rank(a) - rank(b))
    .map(({ address }) => address);
}
