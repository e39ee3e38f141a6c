// Whether a stem X is a short form of a cluster name. Allocates nothing.
import { MAX_LABEL } from "../wire/constants.js";
import { Name } from "../wire/name.js";
import type { ClusterFacts } from "./cluster-facts.js";
import type { Evidence } from "./evidence.js";
import { SVC, type Topology } from "./topology.js";

const DASH = 0x2d;
const NOTHING = Buffer.from("");
const FIRST = Buffer.from("-0");
const HEADLESS = Buffer.from("-headless");

export class ShortNames {
  private readonly short = new Name();
  private readonly label = new Name();
  private readonly spelling = new Uint8Array(2 * MAX_LABEL);

  constructor(
    private readonly topology: Topology,
    private readonly facts: ClusterFacts,
    private readonly evidence: Evidence,
  ) {}

  /**
   * X is labels `from` up to `to` of the name; what follows, if anything, is an S. `namespace` is the client's, where a
   * walk showed it. Each step is one row of the table in docs/firewall.md.
   */
  includes(name: Name, from: number, to: number, onWalk: boolean, namespace: Name | undefined): boolean {
    const { evidence, facts, short } = this;
    const { relay, inventory } = evidence;
    const labels = to - from;
    const bare = to === name.labels;
    if (labels === 0) return false;

    if (namespace && short.assign(name, from, to).append(namespace) && facts.exists(short)) return true;
    if (onWalk && labels > 1 && facts.exists(short.assign(name, from, to))) return true;
    if ((bare || onWalk || relay) && labels === 3 && this.isFullMember(name, from)) return true;
    if (relay && inventory?.hasMember(name, from, to)) return true;

    // The rest go by how X ends, which proves nothing if real names outside end that way too.
    if (!(bare || onWalk) || this.topology.endsOutside(name, to)) return false;
    if (labels > 1) {
      if (name.labelIs(to - 1, SVC) || facts.service(name, to - 2) === "present") return true;
      if ((onWalk || relay) && facts.namespace(name, to - 1) === "present") return true;
    }
    if (!namespace) return false;
    if (short.assign(name, to - 1, to).append(namespace) && facts.service(short, 0) === "present") return true;
    return labels === 1 && this.isLocalMember(name, from, namespace);
  }

  /** `SET-N.SERVICE.NAMESPACE`, where `SET-0` exists. */
  private isFullMember(name: Name, at: number): boolean {
    const { short } = this;
    const set = setLength(name, at);
    if (set === 0) return false;
    if (this.evidence.inventory?.hasMember(name, at, at + 3)) return true;
    short.clear();
    return this.addSet(name, at, set, FIRST) && short.append(name, at + 1, at + 3) && this.facts.exists(short);
  }

  /** `SET-N`, of a StatefulSet in the client's namespace. */
  private isLocalMember(name: Name, at: number, namespace: Name): boolean {
    const { short } = this;
    const { inventory } = this.evidence;
    const set = setLength(name, at);
    if (set === 0) return false;
    if (inventory && short.assign(name, at, at + 1).append(namespace) && inventory.hasMemberIn(short, 0)) return true;
    return this.hasFirst(name, at, set, NOTHING, namespace) || this.hasFirst(name, at, set, HEADLESS, namespace);
  }

  /** Whether `SET-0` exists under the service `SET` + `ending`. */
  private hasFirst(name: Name, at: number, set: number, ending: Uint8Array, namespace: Name): boolean {
    const { short } = this;
    short.clear();
    const spelled = this.addSet(name, at, set, FIRST) && this.addSet(name, at, set, ending) && short.append(namespace);
    return spelled && this.facts.exists(short);
  }

  /** Adds to `short` a label made of the first `set` bytes of label `at`, and `ending`. */
  private addSet(name: Name, at: number, set: number, ending: Uint8Array): boolean {
    const { spelling, label } = this;
    const size = set + ending.length;
    spelling[0] = size;
    for (let i = 1; i <= set; i++) spelling[i] = name.bytes[name.starts[at] + i];
    for (let i = 0; i < ending.length; i++) spelling[1 + set + i] = ending[i];
    spelling[size + 1] = 0;
    return label.read(spelling, 0, spelling.length) > 0 && this.short.append(label);
  }
}

/** The length of SET if label `at` is `SET-N`, or else 0. */
function setLength(name: Name, at: number): number {
  const { bytes } = name;
  const start = name.starts[at] + 1;
  const last = name.starts[at + 1] - 1;
  let dash = last;
  while (dash > start && bytes[dash] >= 0x30 && bytes[dash] <= 0x39) dash--;
  return dash < last && bytes[dash] === DASH ? dash - start : 0;
}
