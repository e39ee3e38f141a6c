// The real firewall, with a note taken of all the evidence that it asks for.
import { type Evidence, type Existence, NOT_WALKED } from "../../firewall/evidence.js";
import { Firewall, type Policy } from "../../firewall/firewall.js";
import type { Inventory } from "../../firewall/inventory.js";
import type { Topology } from "../../firewall/topology.js";
import type { Verdict } from "../../firewall/verdict.js";
import { typeName } from "../../wire/mnemonics.js";
import { type Name, nameText } from "../../wire/name.js";
import type { Fact } from "./explanation.js";

const SAYS: Record<Existence, string> = {
  present: "has",
  absent: "does not have",
  unknown: "did not say whether it has",
};

export class TracedFirewall extends Firewall {
  constructor(
    topology: Topology,
    policy: Policy,
    private readonly trace: Trace,
  ) {
    super(topology, policy, trace);
  }

  /** A query is judged again after each probe, and only the last time counts. */
  override decide(name: Name, type: number, shortcut: boolean): Verdict {
    this.trace.clear();
    return super.decide(name, type, shortcut);
  }
}

export class Trace implements Evidence {
  private readonly noted = new Map<string, Fact>();

  constructor(
    private readonly real: Evidence,
    private readonly topology: Topology,
  ) {}

  get facts(): Fact[] {
    return [...this.noted.values()];
  }

  clear(): void {
    this.noted.clear();
  }

  get relay(): boolean {
    if (this.real.relay) this.note("relay", "", "present", "the client is a relay, whose walks cannot be seen");
    return this.real.relay;
  }

  get waiting(): boolean {
    return this.real.waiting;
  }

  get inventory(): Inventory | undefined {
    const { inventory } = this.real;
    const told = (kind: string, name: string, found: boolean): boolean => {
      const finding = found ? "present" : "absent";
      this.note("api", name, finding, `the API ${SAYS[finding]} the ${kind} ${name}`);
      return found;
    };
    return (
      inventory && {
        current: inventory.current,
        hasNamespace: (name, at) => told("namespace", name.toString(at, at + 1), inventory.hasNamespace(name, at)),
        hasService: (name, at) => told("service", name.toString(at, at + 2), inventory.hasService(name, at)),
        hasMember: (name, from, to) =>
          told("StatefulSet of", name.toString(from, to), inventory.hasMember(name, from, to)),
        hasMemberIn: (name, at) => told("StatefulSet of", name.toString(at, at + 2), inventory.hasMemberIn(name, at)),
      }
    );
  }

  recency(name: Name, labels: number): number {
    const recency = this.real.recency(name, labels);
    const stem = firstLabels(name, labels);
    if (recency !== NOT_WALKED) this.note("walk", stem, "present", `the client has just walked ${stem}`);
    else if (labels < name.labels && !this.real.relay)
      this.note("walk", stem, "absent", `the client has not walked ${stem}`);
    return recency;
  }

  namespace(name: Name, labels: number): Name | undefined {
    const namespace = this.real.namespace(name, labels);
    const stem = firstLabels(name, labels);
    const text = `the client has just walked ${stem}, from the namespace ${String(namespace)}`;
    if (namespace) this.note("walk", stem, "present", text);
    return namespace;
  }

  begun(name: Name, labels: number): boolean {
    return this.real.begun(name, labels);
  }

  isLocal(name: Name): boolean {
    return this.real.isLocal(name);
  }

  inCluster(name: Name): Existence {
    const finding = this.real.inCluster(name);
    const { topology } = this;
    const short = firstLabels(name, Math.max(name.labels - topology.services.labels, 0));
    const isNonce = name.labelIs(0, topology.nonceLabel);
    // The names that test cluster DNS are asked before every fact. They are news only if the test fails.
    const isTest = isNonce || short === "default" || short === "kubernetes.default";
    if (topology.hasClusterDns && !(isTest && finding === (isNonce ? "absent" : "present"))) {
      const doubt = isTest && finding !== "unknown" ? ", so facts of that kind are not trusted" : "";
      this.note("cluster-dns", String(name), finding, `cluster DNS ${SAYS[finding]} ${this.spell(name)}${doubt}`);
    }
    return finding;
  }

  outside(name: Name, type: number, patience: number): Existence {
    const finding = this.real.outside(name, type, patience);
    const text = `the upstream ${SAYS[finding]} ${this.spell(name)} (asked for ${typeName(type)})`;
    this.note("upstream", String(name), finding, text);
    return finding;
  }

  sameReplies(a: Name, b: Name, patience: number): boolean {
    const same = this.real.sameReplies(a, b, patience);
    const text = `${String(b)} ${same ? "gets" : "does not get"} the same replies as ${this.spell(a)}`;
    this.note("upstream", String(b), same ? "present" : "absent", text);
    return same;
  }

  private spell(name: Name): string {
    return name.labelIs(0, this.topology.nonceLabel)
      ? `a made-up name under ${nameText(name.bytes, name.starts[1], name.length)}`
      : name.toString();
  }

  private note(source: Fact["source"], name: string, finding: Existence, text: string): void {
    this.noted.set(`${source} ${name}`, { source, name, finding, text });
  }
}

function firstLabels(name: Name, labels: number): string {
  return nameText(name.bytes, 0, name.starts[labels]);
}
