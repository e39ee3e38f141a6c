// What a name's shape says, given the cluster's domain, the search suffixes and the zones. Allocates nothing.
import { ADDRESS_BYTES, type Cidr, inRanges } from "../net/address.js";
import { IN_ADDR_ARPA, IP6_ARPA, readReverse } from "../net/reverse-names.js";
import { NameTable } from "../wire/name-table.js";
import { Name } from "../wire/name.js";
import { CLUSTERSET, CLUSTERSET_SERVICES, SVC } from "./kubernetes-names.js";
import { isTopLevelDomain, isTwoLabelSuffix } from "./public-suffixes.js";

const NET = Name.of("net");
const ROOT = Name.of(".");

/** Nobody names a LAN's subdomain after these. `net` is left out: `sw1.net` is often a switch in `net.example.edu`. */
const COMMON_TLDS = tableOf(["com", "org", "io", "edu", "gov"].map((label) => Name.of(label)));
/** What the names of LANs end in. */
export const PRIVATE_ENDINGS: readonly string[] =
  "pi.hole lan home corp local internal localdomain intranet private consul test arpa".split(" ");

export interface TopologyOptions {
  clusterDomain: Name;
  search: readonly Name[];
  zones: readonly Name[];
  clusterCidr: readonly Cidr[];
  hasClusterDns: boolean;
  /** The label that probes use for a name that cannot exist. */
  nonceLabel: Name;
  /** `SET-0[.SERVICE]`, if this is the sidecar of a StatefulSet's member. */
  firstMember?: Name;
}

export class Topology {
  /** C. */
  readonly domain: Name;
  /** `svc.C`. */
  readonly services: Name;
  /** Each S, the longest first. */
  readonly suffixes: Name[];
  /** The S that a stub tries last. */
  readonly lastSuffix: Name | undefined;
  /**
   * What a pod's stub puts after X once `NS.svc.C` has failed, in order, and last the root. That includes search
   * suffixes under C, which kubespray gives its nodes: they are no S, yet walks pass through them.
   */
  readonly laterSteps: Name[];
  /** If the search list is a pod's own, as a sidecar's is: that pod's namespace. */
  readonly podNamespace: Name | undefined;
  /** `SET-0[.SERVICE].NS` of that pod's StatefulSet, which exists whether or not a member is ready. */
  readonly firstMember: Name | undefined;
  readonly hasClusterDns: boolean;
  readonly nonceLabel: Name;
  private readonly ranges: readonly Cidr[];
  private readonly zones: NameTable<Name>;
  private readonly configured: NameTable<Name>;
  private readonly privateEndings = tableOf(PRIVATE_ENDINGS.map((ending) => Name.of(ending)));
  private readonly searchDomains: NameTable<Name>;
  private readonly address = new Uint8Array(ADDRESS_BYTES);

  constructor({ clusterDomain, search, zones, clusterCidr, hasClusterDns, nonceLabel, firstMember }: TopologyOptions) {
    this.domain = clusterDomain;
    this.services = new Name().assign(SVC);
    this.services.append(clusterDomain);
    const outer = search.filter((suffix) => suffix.labels > 0 && !suffix.endsWith(clusterDomain));
    this.lastSuffix = outer.at(-1);
    this.suffixes = outer.toSorted((a, b) => b.labels - a.labels);
    const [first, second, third] = search as (Name | undefined)[];
    const isPods =
      first?.labels === this.services.labels + 1 &&
      first.endsWith(this.services) &&
      second?.equals(this.services) &&
      third?.equals(clusterDomain);
    this.podNamespace = isPods ? new Name().assign(first, 0, 1) : undefined;
    this.firstMember =
      firstMember && this.podNamespace && Name.of(`${firstMember.toString()}.${this.podNamespace.toString()}`);
    const steps = [this.services, clusterDomain, ...search.filter((suffix) => suffix.labels > 0), ROOT];
    this.laterSteps = steps.filter((step, i) => steps.findIndex((other) => other.equals(step)) === i);
    this.hasClusterDns = hasClusterDns;
    this.nonceLabel = nonceLabel;
    this.ranges = clusterCidr;
    this.zones = tableOf(zones);
    this.configured = tableOf([...zones, ...outer]);
    this.searchDomains = tableOf([clusterDomain, CLUSTERSET, ...outer]);
  }

  /** Under C, and not under a stub zone that lies within C. */
  isUnderCluster(name: Name): boolean {
    return name.endsWith(this.domain) && (this.zones.closest(name)?.labels ?? 0) < this.domain.labels;
  }

  /** Whether only cluster DNS may be asked for it. */
  belongsToCluster(name: Name): boolean {
    return this.isUnderCluster(name) || this.isClustersOther(name);
  }

  /** The cluster's names outside C: reverse names in its ranges, and multi-cluster names that no stub zone claims. */
  isClustersOther(name: Name): boolean {
    if (name.endsWith(CLUSTERSET)) return (this.zones.closest(name)?.labels ?? 0) < CLUSTERSET.labels;
    return this.isClusterReverse(name);
  }

  /** How many labels X has, if the name reads as `X.NS.svc.C`; otherwise 0. */
  firstStepLabels(name: Name): number {
    const baseLabels = name.labels - this.services.labels - 1;
    return baseLabels > 0 && name.endsWith(this.services) ? baseLabels : 0;
  }

  /** The longest S that the name lies under. */
  suffixOf(name: Name): Name | undefined {
    const { suffixes } = this;
    for (let i = 0; i < suffixes.length; i++) {
      if (name.labels > suffixes[i].labels && name.endsWith(suffixes[i])) return suffixes[i];
    }
    return undefined;
  }

  isReverse(name: Name): boolean {
    return name.endsWith(IN_ADDR_ARPA) || name.endsWith(IP6_ARPA);
  }

  /** Whether this is the reverse name of an address, or a whole block, in a cluster range. */
  isClusterReverse(name: Name): boolean {
    return this.isReverse(name) && inRanges(this.ranges, this.address, 0, readReverse(name, this.address));
  }

  /**
   * Whether the labels up to `at` end as those that walks put before a cluster suffix, and as no namespace or zone does:
   * in a common top-level domain, or in all of C or an S. Others, such as `qa`, `dev` and `cloud`, are given to both.
   */
  endsBaseNames(name: Name, at: number): boolean {
    return (
      name.labelIs(at, NET) ||
      (COMMON_TLDS.get(name, at, at + 1) ?? this.searchDomains.closest(name, at + 1)) !== undefined
    );
  }

  /** Whether the first `end` labels end in an S or a stub zone. */
  endsConfigured(name: Name, end: number): boolean {
    return this.configured.closest(name, end) !== undefined;
  }

  /** Whether the first `end` labels end in something that real names outside the cluster end in. */
  endsOutside(name: Name, end: number): boolean {
    if (isTopLevelDomain(name, end - 1)) return true;
    return this.endsConfigured(name, end) || this.privateEndings.closest(name, end) !== undefined;
  }

  /** `.svc.C.` or `.svc.clusterset.local.` in the middle, or `X.C.S`. */
  isBuried(name: Name): boolean {
    for (let end = 3; end < name.labels; end++) {
      if (end > this.services.labels && name.hasBefore(end, this.services)) return true;
      if (end > CLUSTERSET_SERVICES.labels && name.hasBefore(end, CLUSTERSET_SERVICES)) return true;
    }
    for (let i = 0; i < this.suffixes.length; i++) {
      const end = name.labels - this.suffixes[i].labels;
      if (end < 2 || !name.endsWith(this.suffixes[i])) continue;
      if (end > this.domain.labels && name.hasBefore(end, this.domain)) return true;
      if (end > CLUSTERSET.labels && name.hasBefore(end, CLUSTERSET)) return true;
    }
    return false;
  }

  /** `X.S`, where X ends in that S, or in any S that has dots. */
  isDoubled(name: Name, suffix: Name): boolean {
    const end = name.labels - suffix.labels;
    for (let i = 0; i < this.suffixes.length; i++) {
      const other = this.suffixes[i];
      if (name.hasBefore(end, other) && (other.labels > 1 || other.equals(suffix))) return true;
    }
    return false;
  }
}

/** For tools that only ask about the shapes of names. No probe is ever sent with its label. */
export function topologyOf(given: Partial<TopologyOptions>): Topology {
  const unused = { clusterDomain: Name.of("invalid"), nonceLabel: Name.of("dnsweir-probe") };
  return new Topology({ ...unused, search: [], zones: [], clusterCidr: [], hasClusterDns: false, ...given });
}

/** Whether labels `from` up to `to` look like a public name that is worth asking for before its suffixed form. */
export function looksPublic(name: Name, from: number, to: number, onWalk: boolean): boolean {
  if (to - from < 2) return false;
  if (COMMON_TLDS.get(name, to - 1, to)) return true;
  return onWalk && to - from > 2 && (name.labelIs(to - 1, NET) || isTwoLabelSuffix(name, to - 2));
}

function tableOf(names: readonly Name[]): NameTable<Name> {
  return new NameTable(names.map((name) => [name, name] as const));
}
