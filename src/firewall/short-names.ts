// Which kind of name X is: the cluster's, a look-alike, or neither. Allocates nothing.
//
// X is the cluster's if                                Denied bare                       Denied as `X.S`
// cluster DNS resolves `X.NS.svc.C` or `X.svc.C`       on a walk                         on a walk
// it is a StatefulSet's `SET-N.SERVICE.NS`             always                            on a walk, or from a relay
// the API has a set for `SET-N[.SERVICE]`              from a relay                      from a relay
// the client's namespace has that set *                on a walk, or from a known pod    on a walk
// it is `A.B.svc`, or ends in a `SERVICE.NS` *         always                            on a walk
// * unless X is remembered as a real outside name.
import { MAX_LABEL } from "../wire/constants.js";
import { Name } from "../wire/name.js";
import type { ClusterFacts } from "./cluster-facts.js";
import type { Evidence } from "./evidence.js";
import { SET_SERVICE_ENDINGS, SVC, setLength, skipUnderscores } from "./kubernetes-names.js";
import type { Topology } from "./topology.js";

const FIRST = Buffer.from("-0");
const SERVICE_ENDINGS = SET_SERVICE_ENDINGS.map((ending) => Buffer.from(ending));

/**
 * In each method, X is the name's first `end` labels, and what follows, if anything, is a search suffix.
 * `namespace` is the client's, where a walk showed it or the pod is known.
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

  /** The first of `X.NS.svc.C` and `X.svc.C` that cluster DNS resolves. Valid until the next call. */
  fullName(name: Name, end: number, namespace: Name | undefined): Name | undefined {
    const { facts, short } = this;
    const isLocal = namespace && short.assign(name, 0, end).append(namespace) && facts.resolves(short);
    const found = isLocal || (end > 1 && facts.resolves(short.assign(name, 0, end)));
    return found && short.append(this.topology.services) ? short : undefined;
  }

  /** `SET-N.SERVICE.NS` of a StatefulSet that exists. A relay hides the namespace, so there any short form counts. */
  isMember(name: Name, end: number): boolean {
    const { relay, statefulSets } = this.evidence;
    if (end === 3 && this.isMemberOf(name, 3, undefined)) return true;
    return relay && statefulSets !== undefined && statefulSets.hasMember(name, 0, end);
  }

  /**
   * `SET-N[.SERVICE]` of a StatefulSet in the client's namespace, `A.B.svc`, or `A.SERVICE.NS` of a Service that
   * exists.
   * An outside name may have had that spelling first.
   */
  isClusters(name: Name, end: number, namespace: Name | undefined): boolean {
    if (end === 1) return namespace !== undefined && this.isLocalMember(name, namespace);
    if (end === 2 && namespace && this.isMemberOf(name, 2, namespace)) return true;
    if (this.topology.endsOutside(name, end)) return false;
    if (name.labelIs(end - 1, SVC)) return end - skipUnderscores(name, end) > 2;
    return this.facts.service(name, end - 2) === "present";
  }

  /** `A.svc`, or an X with dots that ends in an existing namespace or in a Service of the client's namespace. */
  isLookAlike(name: Name, end: number, namespace: Name | undefined): boolean {
    const { facts, short } = this;
    if (end === 1 || this.topology.endsOutside(name, end)) return false;
    if (name.labelIs(end - 1, SVC) || facts.namespace(name, end - 1) === "present") return true;
    if (!namespace || !short.assign(name, end - 1, end).append(namespace)) return false;
    return facts.service(short, 0) === "present";
  }

  /** Whether some cluster could make X its own, or a look-alike, though it has been real outside. */
  isAmbiguous(name: Name, end: number): boolean {
    return (end <= 2 && setLength(name, 0) > 0) || (end > 1 && !this.topology.endsOutside(name, end));
  }

  /** Whether X, followed by `namespace` if it has none of its own, is `SET-N.SERVICE.NS`, and the set exists. */
  private isMemberOf(name: Name, end: number, namespace: Name | undefined): boolean {
    const { short } = this;
    const set = setLength(name, 0);
    if (set === 0) return false;
    short.assign(name, 0, end);
    if (namespace && !short.append(namespace)) return false;
    if (this.evidence.statefulSets?.hasMember(short, 0, 3)) return true;
    short.clear();
    if (!this.addSet(name, set, FIRST) || !short.append(name, 1, end)) return false;
    if (namespace && !short.append(namespace)) return false;
    return this.topology.firstMember?.equals(short) || this.facts.resolves(short);
  }

  /** `SET-N`, of a StatefulSet in the client's namespace. */
  private isLocalMember(name: Name, namespace: Name): boolean {
    const { short } = this;
    const { statefulSets } = this.evidence;
    const set = setLength(name, 0);
    if (set === 0) return false;
    if (short.assign(name, 0, 1).append(namespace) && statefulSets?.hasMemberIn(short, 0)) return true;
    const own = this.topology.firstMember;
    short.clear();
    if (own?.labelIs(own.labels - 1, namespace) && this.addSet(name, set, FIRST) && own.labelIs(0, short)) return true;
    for (let i = 0; i < SERVICE_ENDINGS.length; i++) {
      short.clear();
      const fits = this.addSet(name, set, FIRST) && this.addSet(name, set, SERVICE_ENDINGS[i]);
      if (fits && short.append(namespace) && this.facts.resolves(short)) return true;
    }
    return false;
  }

  /** Adds to `short` a label made of the first `set` bytes of the name, and `ending`. */
  private addSet(name: Name, set: number, ending: Uint8Array): boolean {
    const { labelBytes, label } = this;
    const size = set + ending.length;
    labelBytes[0] = size;
    for (let i = 1; i <= set; i++) labelBytes[i] = name.bytes[i];
    for (let i = 0; i < ending.length; i++) labelBytes[1 + set + i] = ending[i];
    labelBytes[size + 1] = 0;
    return label.read(labelBytes, 0, labelBytes.length) > 0 && this.short.append(label);
  }
}
