// What exists in the cluster: from the API where it is watched, or else from probes of cluster DNS. Allocates nothing.
import { Name } from "../wire/name.js";
import type { Evidence, Existence } from "./evidence.js";
import { SVC, type Topology } from "./topology.js";

const POD = Name.of("pod");

/** Two names that show whether cluster DNS tells the truth about one kind: the first exists, the second cannot. */
type ControlProbes = readonly [real: Name, nonceLabel: Name];

export class ClusterFacts {
  private readonly namespaces: ControlProbes;
  private readonly services: ControlProbes;
  private readonly probe = new Name();
  private readonly full = new Name();

  constructor(
    private readonly topology: Topology,
    private readonly evidence: Evidence,
  ) {
    const under = (text: string): Name => {
      const name = new Name().assign(Name.of(text));
      name.append(topology.services);
      return name;
    };
    const nonceLabel = topology.nonceLabel.toString();
    this.namespaces = [under("default"), under(nonceLabel)];
    this.services = [under("kubernetes.default"), under(`${nonceLabel}.default`)];
  }

  /** The one service that every cluster has. */
  get apiService(): Name {
    return this.services[0];
  }

  /** Whether label `at` is a namespace. */
  namespace(name: Name, at: number): Existence {
    const { inventory } = this.evidence;
    if (inventory) return inventory.hasNamespace(name, at) ? "present" : "absent";
    return this.ask(this.namespaces, name, at, at + 1, this.topology.services);
  }

  /** Whether labels `at` and `at + 1` are a service and its namespace. */
  service(name: Name, at: number): Existence {
    const { inventory } = this.evidence;
    if (inventory) return inventory.hasService(name, at) ? "present" : "absent";
    return this.ask(this.services, name, at, at + 2, this.topology.services);
  }

  /** Whether `short.svc.C` exists, where `short` has a service and a namespace, and perhaps more before them. */
  exists(short: Name): boolean {
    const { evidence, full } = this;
    if (short.labels === 2 || evidence.inventory) {
      // A public name's last label is no namespace, and that one fact does for every name that ends in it.
      if (this.topology.endsStems(short, short.labels - 1) && this.namespace(short, short.labels - 1) === "absent")
        return false;
      if (this.service(short, short.labels - 2) !== "present") return false;
      if (short.labels === 2) return true;
    }
    if (!full.assign(short).append(this.topology.services) || this.isDead(full)) return false;
    return this.ask(this.services, short, 0, short.labels, this.topology.services) === "present";
  }

  /** Whether a name under C has an ancestor `L.C`, `L.svc.C` or `L.NS.svc.C` that does not exist. */
  isDead(name: Name): boolean {
    const { topology } = this;
    const last = name.labels - topology.domain.labels - 1;
    if (last < 1) return false;
    if (!name.labelIs(last, SVC)) {
      if (!topology.endsStems(name, last) || name.labelIs(last, POD)) return false;
      // Only a server that answers for a namespace, which has no records of its own, can speak for a whole branch.
      return (
        this.evidence.inventory !== undefined ||
        this.ask(this.namespaces, name, last, last + 1, topology.domain) === "absent"
      );
    }
    if (last >= 2 && topology.endsStems(name, last - 1) && this.namespace(name, last - 1) === "absent") return true;
    return last >= 3 && topology.endsStems(name, last - 2) && this.service(name, last - 2) === "absent";
  }

  /** Probes labels `from` up to `to` under `suffix`. While the witnesses are still being heard, it asks alongside. */
  private ask(witnesses: ControlProbes, name: Name, from: number, to: number, suffix: Name): Existence {
    const { evidence, probe } = this;
    const real = evidence.inCluster(witnesses[0]);
    const nonceLabel = evidence.inCluster(witnesses[1]);
    if (real === "absent" || nonceLabel === "present") return "unknown";
    if (!probe.assign(name, from, to).append(suffix)) return "absent";
    const finding = evidence.inCluster(probe);
    return real === "present" && nonceLabel === "absent" ? finding : "unknown";
  }
}
