// A world is plain data: a cluster, the DNS outside it, pods, faults and lookups. Any item can be left out of any list,
// which is how a failure shrinks. Times are in milliseconds.

export const C = "cluster.local";
export const CLUSTERSET = "clusterset.local";

/** Without `service`, a namespace alone. It exists from `from` until `until`. */
export interface ClusterObject {
  namespace: string;
  service?: string;
  /** A StatefulSet behind a headless service. */
  set?: string;
  replicas?: number;
  /** The API has it and cluster DNS does not, as with no ready endpoint. */
  unready?: true;
  from?: number;
  until?: number;
}

/** What a suffix answers for a name that it has no record of: NXDOMAIN, one address, one of eight in turn, or NODATA. */
export interface Suffix {
  name: string;
  kind: "plain" | "wildcard" | "rotating" | "nodata";
}

export interface Host {
  name: string;
  /** How many addresses of each family, if not 1 and 0. */
  v4?: number;
  v6?: number;
  /** A blocker answers for it, with 0.0.0.0 and `::`. */
  blocked?: true;
}

export interface Pod {
  id: number;
  namespace: string;
  stub: "glibc" | "musl" | "caching" | "direct";
  ndots: number;
  /** It asks CoreDNS, which asks dnsweir for outside names. */
  behindRelay?: true;
  /** It shares the node's address. With `node`, it has the node's search list only. */
  hostNetwork?: "cluster" | "node";
  /**
   * It starts at this time, with the address that this pod had until then. If that is `announced`, the API has shown
   * the old pod as being deleted and the new one as pending, as it does unless the watch lags.
   */
  replaces?: { pod: number; at: number; announced?: true };
  /** Its `dnsConfig.searches` has the world's `podSuffix`. */
  ownSuffix?: true;
}

/** `wan` is the upstream for public names only, and `client` the way between the pods and dnsweir. */
export type Target = "cluster" | "upstream" | "wan" | "client";

export type Fault = { at: number; ms: number } & (
  | { kind: "delay"; of: Target; by: number }
  | { kind: "loss"; of: Target; percent: number }
  | { kind: "outage"; of: Target; as: "silent" | "servfail" | "refused" | "closed" }
  | { kind: "pause" | "handover" | "reload" }
);

export interface Lookup {
  at: number;
  pod: number;
  /** With a trailing dot, it is not searched. */
  name: string;
  /** The one type that is asked for, if not both. */
  only?: "A" | "AAAA";
}

export interface World {
  seed: number;
  kubeDns?: true;
  api?: true;
  /** A shim with no route to cluster DNS. All its pods are behind the relay. */
  noClusterDns?: true;
  /** The upstreams, if not the LAN's resolver alone: that and then a public one, or cluster DNS and then that. */
  upstreams?: "lan, public" | "cluster, lan";
  catchAllAlways?: true;
  /** The server that answers every AAAA query with NODATA, whether or not the name exists. */
  noAaaa?: "cluster" | "upstream";
  /** Outside the cluster, a name with only descendants gets NXDOMAIN, as from a hosts file. */
  noEmptyNames?: true;
  /** CoreDNS rewrites `*.FROM.svc.C` to `*.TO.svc.C`. */
  rewrite?: { from: string; to: string };
  /** So few queries may wait that clients go over their budget. */
  tightBudget?: true;
  clusterTtl: number;
  outsideTtl: number;
  suffixes: Suffix[];
  podSuffix?: Suffix;
  cluster: ClusterObject[];
  /** Records that CoreDNS has from `hosts`. Their ancestors do not exist, and the API does not know them. */
  corednsHosts: Host[];
  /** The LAN's records and the public ones. */
  hosts: Host[];
  pods: Pod[];
  faults: Fault[];
  lookups: Lookup[];
}
