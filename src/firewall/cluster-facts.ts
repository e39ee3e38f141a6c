// What exists in the cluster: from probes of cluster DNS, and from the API where it is watched. Allocates nothing.
// The API does not know CoreDNS's other server blocks, hosts and rewrites, so cluster DNS has the last word on its
// names.
import { Name } from "../wire/name.js";
import { type Evidence, type Existence, LONG_PROBE_MS } from "./evidence.js";
import { API_SERVICE, DEFAULT_NAMESPACE, POD, SVC } from "./kubernetes-names.js";
import type { Topology } from "./topology.js";

/** Two names that show whether cluster DNS tells the truth about one kind: the first exists, the second cannot. */
type ControlProbes = readonly [real: Name, nonce: Name];
/** `unreliable`: there is no cluster DNS, or it fails the control probes. */
type ProbeResult = Existence | "unreliable";

export class ClusterFacts {
  /** Set when a fact was wanted and could not be had. The caller clears it. */
  lacking = false;
  private readonly namespaces: ControlProbes;
  private readonly services: ControlProbes;
  private readonly probe = new Name();
  private readonly full = new Name();

  constructor(
    private readonly topology: Topology,
    private readonly evidence: Evidence,
  ) {
    const under = (text: string): Name => Name.of(`${text}.${topology.services.toString()}`);
    const nonce = topology.nonceLabel.toString();
    this.namespaces = [under(DEFAULT_NAMESPACE), under(nonce)];
    this.services = [under(API_SERVICE), under(`${nonce}.${DEFAULT_NAMESPACE}`)];
  }

  /** The one service that every cluster has. */
  get apiService(): Name {
    return this.services[0];
  }

  /** Whether label `at` is a namespace. */
  namespace(name: Name, at: number): Existence {
    const { inventory } = this.evidence;
    if (inventory) return inventory.hasNamespace(name, at) ? "present" : "absent";
    return this.conclude(this.ask(this.namespaces, name, at, at + 1, this.topology.services, LONG_PROBE_MS));
  }

  /** Whether labels `at` and `at + 1` are a service and its namespace. */
  service(name: Name, at: number): Existence {
    const { inventory } = this.evidence;
    if (inventory) return inventory.hasService(name, at) ? "present" : "absent";
    return this.conclude(this.ask(this.services, name, at, at + 2, this.topology.services, LONG_PROBE_MS));
  }

  /** Whether `short.svc.C` resolves, where `short` has a service and a namespace, and perhaps more before them. */
  resolves(short: Name): boolean {
    const { evidence, full, topology } = this;
    if (!full.assign(short).append(topology.services) || this.isDead(full, LONG_PROBE_MS)) return false;
    // One fact may yet settle it for every name that ends the same way.
    if (evidence.awaitsSoon) return false;
    const result = this.ask(this.services, short, 0, short.labels, topology.services, LONG_PROBE_MS);
    if (result === "present" || result === "absent") return result === "present";
    const { inventory } = evidence;
    if (inventory && !inventory.hasService(short, short.labels - 2)) return false;
    if (inventory && short.labels === 2 && !evidence.gaveUp) return true;
    return this.conclude(result) === "present";
  }

  /** Whether a name under C has an ancestor `L.C`, `L.svc.C` or `L.NS.svc.C` that does not exist. */
  isDead(name: Name, timeoutMs: number): boolean {
    const { topology } = this;
    const { inventory } = this.evidence;
    const last = name.labels - topology.domain.labels - 1;
    if (last < 1) return false;
    if (!name.labelIs(last, SVC)) {
      if (!topology.endsBaseNames(name, last) || name.labelIs(last, POD)) return false;
      // Only a server that answers for a namespace, which has no records of its own, can speak for a whole branch.
      return this.isMissing(name, this.ask(this.namespaces, name, last, last + 1, topology.domain, timeoutMs));
    }
    if (last >= 2 && topology.endsBaseNames(name, last - 1) && !inventory?.hasNamespace(name, last - 1)) {
      if (this.isMissing(name, this.ask(this.namespaces, name, last - 1, last, topology.services, timeoutMs)))
        return true;
    }
    if (last < 3 || !topology.endsBaseNames(name, last - 2) || inventory?.hasService(name, last - 2)) return false;
    return this.isMissing(name, this.ask(this.services, name, last - 2, last, topology.services, timeoutMs));
  }

  /**
   * `result` is about an ancestor that the API, if it is watched, does not have. The API's word counts only if cluster
   * DNS has none for the name itself either: a server block of CoreDNS may fail for its apex, and serve the names
   * below.
   */
  private isMissing(name: Name, result: ProbeResult): boolean {
    const { evidence } = this;
    if (result !== "unknown" || evidence.awaitsSoon || !evidence.inventory) return result === "absent";
    const own = evidence.inCluster(name, LONG_PROBE_MS);
    return !evidence.waiting && (own === "absent" || (own === "unknown" && !evidence.gaveUp));
  }

  private conclude(result: ProbeResult): Existence {
    if (result === "unknown") this.lacking = true;
    return result === "unreliable" ? "unknown" : result;
  }

  /** Probes labels `from` up to `to` under `suffix`. While the control probes are under way, it asks alongside. */
  private ask(
    controls: ControlProbes,
    name: Name,
    from: number,
    to: number,
    suffix: Name,
    timeoutMs: number,
  ): ProbeResult {
    const { evidence, probe } = this;
    if (!this.topology.hasClusterDns) return "unreliable";
    const real = evidence.inCluster(controls[0], timeoutMs);
    const nonce = evidence.inCluster(controls[1], timeoutMs);
    if (real === "absent" || nonce === "present") return "unreliable";
    if (!probe.assign(name, from, to).append(suffix)) return "absent";
    const existence = evidence.inCluster(probe, timeoutMs);
    return real === "present" && nonce === "absent" ? existence : "unknown";
  }
}
