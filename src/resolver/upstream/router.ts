// Which route each name takes, and the servers on each route.
import type { Config } from "../../config/config.js";
import { type ServerSpec, serverLabel } from "../../config/values.js";
import type { Topology } from "../../firewall/topology.js";
import { DNS_PORT, type Endpoint } from "../../net/address.js";
import type { Logger } from "../../base/logger.js";
import { EDNS_UDP } from "../../wire/constants.js";
import type { Hasher } from "../../wire/hash.js";
import { NameTable } from "../../wire/name-table.js";
import { Name } from "../../wire/name.js";
import type { MakeLink } from "./links.js";
import { Route } from "./route.js";
import { Server } from "./server.js";
import { ZoneSettings } from "./zone-settings.js";

const ROOT = Name.of(".");
const MAX_IN_FLIGHT = 4096;
/** The stub zones divide this among them, down to the least that is of use. */
const ZONES_IN_FLIGHT = 8192;
const LEAST_IN_FLIGHT = 64;

export interface Surroundings {
  topology: Topology;
  /** From resolv.conf. */
  nameservers: readonly string[];
  isSelf: (endpoint: Endpoint) => boolean;
  makeLink: MakeLink;
}

export class Router {
  readonly outside = new Route(0, "outside", ROOT);
  cluster: Route | undefined = undefined;
  routes: Route[] = [];
  settings!: ZoneSettings;
  private zones = new NameTable<Route>();
  private topology!: Topology;
  private triesReverse = false;
  private lastId = 0;
  private selves = new Set<string>();

  constructor(
    private readonly hasher: Hasher,
    private readonly log: Logger,
  ) {}

  get servers(): Server[] {
    return this.routes.flatMap((route) => route.servers);
  }

  routeFor(name: Name): Route {
    const { cluster, topology } = this;
    if (cluster && topology.belongsToCluster(name)) return cluster;
    return (
      this.zones.closest(name) ?? (cluster && this.triesReverse && topology.isReverse(name) ? cluster : this.outside)
    );
  }

  /** Where a name goes that cluster DNS does not have. */
  routeOutside(name: Name): Route {
    return this.zones.closest(name) ?? this.outside;
  }

  /** Whether the name is of a kind that only the site's own resolver may know. */
  isLocal(name: Name): boolean {
    const { topology } = this;
    for (let i = 0; i < topology.suffixes.length; i++) if (name.endsWith(topology.suffixes[i])) return true;
    return name.labels === 1 || topology.isReverse(name);
  }

  /** Routes and servers that stay keep their state, and queries under way see the new servers. */
  configure(config: Config, surroundings: Surroundings): void {
    const before = this.servers;
    const selves = new Set<string>();
    const expand = (spec: ServerSpec): ServerSpec[] => {
      const over = (other: ServerSpec): ServerSpec =>
        other.protocol === "udp" ? { ...other, protocol: spec.protocol } : other;
      if (spec.host === "cluster") return config.clusterDns.flatMap(expand).map(over);
      if (spec.host !== "resolv.conf") return [spec];
      return surroundings.nameservers.map((host) => ({ protocol: spec.protocol, host, port: DNS_PORT }));
    };
    const told = new Set(config.clientSubnet.flatMap(expand).map(serverLabel));
    const policies = new NameTable(config.policy);
    const limits = new NameTable(config.maxInFlight);

    const setUp = (route: Route, specs: ServerSpec[], usualLimit: number): Route => {
      const distinct = new Map(specs.flatMap(expand).map((spec) => [serverLabel(spec), spec]));
      for (const [label, spec] of distinct) if (surroundings.isSelf(spec) && distinct.delete(label)) selves.add(label);
      route.servers = [...distinct].map(([label, spec]) => this.serverFor(route, label, spec, surroundings.makeLink));
      for (const server of route.servers) server.subnet = route.name !== "cluster" && told.has(server.label);
      route.perClient = route.servers.some((server) => server.subnet);
      route.udpSize = Math.min(config.maxUdpSize, EDNS_UDP);
      route.policy = policies.closest(route.zone) ?? "sequential";
      route.waiting.limit = route.flights.limit = limits.closest(route.zone) ?? usualLimit;
      return route;
    };

    const zones = new Map<string, [Name, ServerSpec[]]>();
    for (const [zone, spec] of config.zone) {
      zones.set(zone.toString(), [zone, [...(zones.get(zone.toString())?.[1] ?? []), spec]]);
    }
    const zoneLimit = Math.min(Math.max(Math.floor(ZONES_IN_FLIGHT / zones.size), LEAST_IN_FLIGHT), MAX_IN_FLIGHT);
    const stubs = [...zones].map(([text, [zone, specs]]) => setUp(this.routeNamed(`${text}.`, zone), specs, zoneLimit));
    this.cluster = config.clusterDns.length === 0 ? undefined : this.routeNamed("cluster", config.clusterDomain);
    const inner = this.cluster ? [setUp(this.cluster, config.clusterDns, MAX_IN_FLIGHT)] : [];
    this.routes = [setUp(this.outside, config.upstream, MAX_IN_FLIGHT), ...inner, ...stubs];
    this.zones = new NameTable(stubs.map((route) => [route.zone, route] as const));
    this.settings = new ZoneSettings(config);
    this.topology = surroundings.topology;
    this.triesReverse = config.clusterCidr.length === 0;

    const { servers } = this;
    for (const server of before) if (!servers.includes(server)) server.link.reset();
    for (const upstream of selves) {
      if (this.selves.has(upstream)) continue;
      this.log.warn(
        { upstream },
        "forwarding loop: this upstream is dnsweir itself, and is set aside. Name a real resolver",
      );
    }
    this.selves = selves;
  }

  private routeNamed(name: string, zone: Name): Route {
    const known = this.routes.find((route) => route.name === name && route.zone.equals(zone));
    // Ids are 16 bits of a cache key, and 0 is the outside route's.
    return known ?? new Route((this.lastId = (this.lastId % 0xffff) + 1), name, zone);
  }

  private serverFor(route: Route, label: string, spec: ServerSpec, makeLink: MakeLink): Server {
    const known = route.servers.find((server) => server.label === label);
    const link = makeLink(spec);
    if (known) {
      // A new link takes up a changed certificate name or CA. The old one finishes its queries and idles out.
      if (link) known.link = link;
      return known;
    }
    const identity = Buffer.from(`${route.name} ${label}`);
    return new Server(spec, route.name, this.hasher.hash(identity, 0, identity.length), this.log, link);
  }
}
