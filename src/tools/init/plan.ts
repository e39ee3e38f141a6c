// Turns what was found, and what the user said, into a shim's settings.
import { isIPv4 } from "node:net";
import { configError } from "../../base/errors.js";
import { DNS_PORT, endpointText, isLoopback, isWildcard, parseEndpoint } from "../../net/address.js";
import type { ClusterSurvey } from "./cluster-survey.js";
import type { HostResolvers } from "./host-survey.js";

const DEFAULT_DOMAIN = "cluster.local";

/** A value of a list, and what it stands for. */
export interface Item {
  value: string;
  note?: string;
}

export interface Plan {
  listen: string[];
  upstream: string[];
  search: string[];
  clusterDomain: string;
  clusterCidr: Item[];
  relay: Item[];
  /** Offered in a comment, since a shim seldom has a route to it. */
  clusterDns: string[];
  /** For the service to keep using. */
  kubeconfig?: string;
  /** What the user should know or still has to fill in. */
  warnings: string[];
}

export interface Findings {
  resolvers: HostResolvers;
  /** This host's LAN addresses, best first. */
  addresses: string[];
  cluster?: ClusterSurvey;
  given: { listen: string[]; upstream: string[]; search: string[]; relay: string[]; kubeconfig?: string };
}

export function planShim({ resolvers, addresses, cluster, given }: Findings): Plan {
  const warnings = resolvers.unusable.map(
    (value) => `The nameserver ${JSON.stringify(value)} is no address; it is left out.`,
  );
  const listen = given.listen.length > 0 ? given.listen : [pickListen(addresses, resolvers.nameservers, warnings)];

  const isShim = (address: string): boolean =>
    listen.some((text) => {
      const own = parseEndpoint(text, DNS_PORT);
      if (own?.port !== DNS_PORT) return false;
      return own.host === address || (isWildcard(own.host) && (isLoopback(address) || addresses.includes(address)));
    });
  const looping = resolvers.nameservers.filter((address) => isShim(address) || cluster?.dns.includes(address));
  const found = resolvers.nameservers.filter((address) => !looping.includes(address));
  const upstream = given.upstream.length > 0 ? given.upstream : found;
  if (upstream.length === 0) {
    const why =
      looping.length > 0 ? `only ${looping.join(", ")}, which would loop back to the shim` : "no real nameserver";
    const cure = looping.length > 0 ? ", or another address for the shim with --listen" : "";
    throw configError(`${resolvers.source} names ${why}. Give your resolver's address with --upstream${cure}.`);
  }
  if (given.upstream.length === 0 && looping.length > 0) {
    warnings.push(`The nameserver ${looping.join(", ")} would loop back to the shim; it is left out.`);
  }

  const clusterDomain = cluster?.domain ?? DEFAULT_DOMAIN;
  const outer = resolvers.search.filter((suffix) => !`.${suffix}`.endsWith(`.${clusterDomain}`));
  const search = given.search.length > 0 ? given.search : outer;
  const relay = given.relay.length > 0 ? given.relay.map((value) => ({ value })) : relaysOf(cluster);
  const clusterCidr = [
    ...(cluster?.podRanges ?? []).map((value) => ({ value, note: "pods" })),
    ...(cluster?.serviceRanges ?? []).map((value) => ({ value, note: "services" })),
  ];

  for (const problem of cluster?.problems ?? []) warnings.push(`Could not read all of ${cluster?.server}: ${problem}.`);
  if (search.length === 0) warnings.push("No search suffix was found. If the nodes have one, add it under search.");
  if (relay.length === 0) warnings.push("No nodes were found. Add their addresses under relay.");
  if (!cluster?.domain) warnings.push(`The cluster domain was not found; ${DEFAULT_DOMAIN} is assumed.`);
  if (!cluster?.podRanges.length || !cluster.serviceRanges.length) {
    warnings.push("The pod and service ranges were not both found. Add them under cluster-cidr.");
  }
  const { kubeconfig } = given;
  return {
    listen,
    upstream,
    search,
    clusterDomain,
    clusterCidr,
    relay,
    clusterDns: cluster?.dns ?? [],
    kubeconfig,
    warnings,
  };
}

/** An address that is also a nameserver has its port 53 taken, most likely by a Pi-hole on this host. */
function pickListen(addresses: string[], nameservers: string[], warnings: string[]): string {
  const free = addresses.find((address) => !nameservers.includes(address) && isIPv4(address) === isIPv4(addresses[0]));
  const host = free ?? addresses[0];
  if (!host) warnings.push("This host has no LAN address. Put the one that the nodes will reach under listen.");
  return endpointText({ host: host ?? "127.0.0.1", port: DNS_PORT });
}

function relaysOf(cluster: ClusterSurvey | undefined): Item[] {
  const names = new Map(cluster?.nodes.flatMap(({ name, addresses }) => addresses.map((address) => [address, name])));
  return [...names].map(([address, note]) => ({ value: `${address}/${isIPv4(address) ? 32 : 128}`, note }));
}
