// Whether a stem X is a short form of a cluster name. Allocates nothing.
import { MAX_LABEL } from "../wire/constants.js";
import { Name } from "../wire/name.js";
import type { ClusterFacts } from "./cluster-facts.js";
import type { Evidence } from "./evidence.js";
import { SET_SERVICE_ENDINGS, SVC, setLength } from "./kubernetes-names.js";
import type { Topology } from "./topology.js";

const FIRST = Buffer.from("-0");
const SERVICE_ENDINGS = SET_SERVICE_ENDINGS.map((ending) => Buffer.from(ending));

/**
 * In each method, X is labels `from` up to `to` of the name, and what follows, if anything, is a search suffix.
 * `namespace` is the client's, where a walk showed it. Each test is one row of the table in docs/firewall.md.
 */
export class ShortNames {
  private readonly short = new Name();
  private readonly label = new Name();
  private readonly labelBytes = new Uint8Array(2 * MAX_LABEL);

  constructor(
    private readonly topology: Topology,
    private readonly facts: ClusterFacts,
    private readonly evidence: Evidence,
  ) {}

  /** Whether the cluster has X itself, or the StatefulSet that X names a member of. */
  isInCluster(name: Name, from: number, to: number, onWalk: boolean, namespace: Name | undefined): boolean {
    const { facts, short } = this;
    const { relay, inventory } = this.evidence;
    const labels = to - from;
    if (labels === 0) return false;
    if (namespace && short.assign(name, from, to).append(namespace) && facts.resolves(short)) return true;
    if (onWalk && labels > 1 && facts.resolves(short.assign(name, from, to))) return true;
    if ((to === name.labels || onWalk || relay) && labels === 3 && this.isFullMember(name, from)) return true;
    return relay && inventory !== undefined && inventory.hasMember(name, from, to);
  }

  /** Whether X ends as a cluster name would. That proves less, so these rows leave remembered names alone. */
  endsInCluster(name: Name, from: number, to: number, onWalk: boolean, namespace: Name | undefined): boolean {
    const { facts, short } = this;
    if (!(onWalk || to === name.labels) || !this.isAmbiguous(name, from, to)) return false;
    if (to - from === 1) return namespace !== undefined && this.isLocalMember(name, from, namespace);
    if (name.labelIs(to - 1, SVC) || facts.service(name, to - 2) === "present") return true;
    if ((onWalk || this.evidence.relay) && facts.namespace(name, to - 1) === "present") return true;
    if (!namespace || !short.assign(name, to - 1, to).append(namespace)) return false;
    return facts.service(short, 0) === "present";
  }

  /** Whether some cluster could make `endsInCluster` true of X. It cannot where real names outside end the same way. */
  isAmbiguous(name: Name, from: number, to: number): boolean {
    return (to - from > 1 || (to > from && setLength(name, from) > 0)) && !this.topology.endsOutside(name, to);
  }

  /** `SET-N.SERVICE.NAMESPACE`, where `SET-0` exists. */
  private isFullMember(name: Name, at: number): boolean {
    const { short } = this;
    const set = setLength(name, at);
    if (set === 0) return false;
    if (this.evidence.inventory?.hasMember(name, at, at + 3)) return true;
    short.clear();
    return this.addSet(name, at, set, FIRST) && short.append(name, at + 1, at + 3) && this.facts.resolves(short);
  }

  /** `SET-N`, of a StatefulSet in the client's namespace. */
  private isLocalMember(name: Name, at: number, namespace: Name): boolean {
    const { short } = this;
    const { inventory } = this.evidence;
    const set = setLength(name, at);
    if (inventory && short.assign(name, at, at + 1).append(namespace) && inventory.hasMemberIn(short, 0)) return true;
    for (let i = 0; i < SERVICE_ENDINGS.length; i++) {
      short.clear();
      const fits = this.addSet(name, at, set, FIRST) && this.addSet(name, at, set, SERVICE_ENDINGS[i]);
      if (fits && short.append(namespace) && this.facts.resolves(short)) return true;
    }
    return false;
  }

  /** Adds to `short` a label made of the first `set` bytes of label `at`, and `ending`. */
  private addSet(name: Name, at: number, set: number, ending: Uint8Array): boolean {
    const { labelBytes, label } = this;
    const size = set + ending.length;
    labelBytes[0] = size;
    for (let i = 1; i <= set; i++) labelBytes[i] = name.bytes[name.starts[at] + i];
    for (let i = 0; i < ending.length; i++) labelBytes[1 + set + i] = ending[i];
    labelBytes[size + 1] = 0;
    return label.read(labelBytes, 0, labelBytes.length) > 0 && this.short.append(label);
  }
}
