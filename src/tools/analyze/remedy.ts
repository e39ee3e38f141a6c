// Works out the settings that stop what was found, and nothing else that is in the log.
import { isIP } from "node:net";
import type { Options } from "../../config/options.js";
import { nameGroup } from "../../firewall/kubernetes-names.js";
import { type Kind, isClusterKind } from "./classify.js";
import type { Cluster } from "./cluster.js";
import { Fact } from "./facts.js";
import { kept } from "./ledger.js";
import * as shapes from "./shapes.js";
import { DEFAULT_CLUSTER_DOMAIN } from "./suffixes.js";
import { Few, Tally } from "./tally.js";
import type { World } from "./world.js";

export interface Remedy {
  options: Pick<Options, "clusterDomain"> & Partial<Record<"search" | "relay" | "allow" | "deny", string[]>>;
  /** The leaked queries that these settings stop. */
  stops: number;
}

/** A list that people can still read through. The names asked most often come first. */
const MAX_PATTERNS = 1000;
const MAX_RELAYS = 256;
/** With this many dead names under `TLD.S` and no other, one pattern stands for them all. */
const MIN_NAMES_FOR_PATTERN = 5;

interface Branch {
  queries: number;
  names: Few;
}

export class RemedyBuilder {
  private readonly patterns = new Tally(
    () => ({ queries: 0 }),
    ({ queries }) => queries,
  );
  /** Walk steps, by `TLD.S`. There are at most as many as top-level domains times suffixes. */
  private readonly branches = new Map<string, Branch>();
  /** The `TLD.S` under which some name is no walk step. */
  private readonly inhabited = new Set<string>();
  private readonly relays = new Few(MAX_RELAYS);
  private readonly allowed = new Few(MAX_PATTERNS);
  private byRule = 0;

  constructor(
    private readonly world: World,
    private readonly cluster: Cluster,
  ) {}

  /** A name that must go on working. */
  keep(name: string): void {
    const under = this.world.suffixOf(name);
    const stem = this.world.stemOf(name, under);
    if (!under || !shapes.isTld(shapes.lastLabel(stem))) return;
    const branch = `${shapes.lastLabel(stem)}.${under.suffix}`;
    if (stem.includes(".") && !this.inhabited.has(branch)) this.inhabited.add(kept(branch));
    if (shapes.looksPublic(stem) && shapes.isHostName(name) && this.world.isReal(name)) this.allowed.add(name);
  }

  /** A name that leaked. `relay` is the client, if the query was seen outside, where a shim would get it. */
  stop(name: string, kind: Kind, relay: string | undefined, times: number): void {
    const { world } = this;
    const under = world.suffixOf(name);
    const stem = world.stemOf(name, under);
    if (relay && kind !== "full" && kind !== "buried") this.relays.add(relay);
    if (this.hasRule(name, stem, kind)) this.byRule += times;
    else if (!shapes.isHostName(name)) return;
    else if (isClusterKind(kind)) this.patterns.at(this.patternFor(name, stem)).queries += times;
    else if (under) this.stopStep(name, `${shapes.lastLabel(stem)}.${under.suffix}`, times);
  }

  finish(): Remedy {
    const wide = [...this.branches].filter(
      ([branch, { names }]) => names.size >= MIN_NAMES_FOR_PATTERN && !this.inhabited.has(branch),
    );
    const covered = new Set(wide.map(([branch]) => branch));
    const isCovered = (pattern: string): boolean => {
      const under = this.world.suffixOf(pattern);
      const stem = this.world.stemOf(pattern, under);
      return !!under && stem.includes(".") && covered.has(`${shapes.lastLabel(stem)}.${under.suffix}`);
    };
    const chosen = [
      ...wide
        .map(([branch, { queries }]) => [`*.${branch}`, { queries }] as const)
        .sort(([a], [b]) => (a < b ? -1 : 1)),
      ...this.patterns.sorted().filter(([pattern]) => !isCovered(pattern)),
    ].slice(0, MAX_PATTERNS);
    const [domain] = this.world.clusterDomains;
    const lists = {
      search: this.world.search.map(({ suffix }) => suffix),
      relay: this.relays.items.filter((client) => isIP(client)).map((ip) => `${ip}/${isIP(ip) === 4 ? 32 : 128}`),
      allow: this.allowed.items,
      deny: chosen.map(([pattern]) => pattern).sort(new Intl.Collator("en", { numeric: true }).compare),
    };
    return {
      options: {
        ...(domain === DEFAULT_CLUSTER_DOMAIN ? {} : { clusterDomain: domain }),
        ...Object.fromEntries(Object.entries(lists).filter(([, list]) => list.length > 0)),
      },
      stops: chosen.reduce((sum, [, { queries }]) => sum + queries, this.byRule),
    };
  }

  /** Whether the firewall stops it by its shape, once it knows the suffixes and the relays. */
  private hasRule(name: string, stem: string, kind: Kind): boolean {
    const [domain] = this.world.clusterDomains;
    if (kind === "full" || kind === "buried") return stem.endsWith(`.${domain}`) || name.includes(`.svc.${domain}.`);
    if (kind === "searched") return shapes.looksPublic(stem, false) && !this.world.facts.has(Fact.Absent, stem);
    if (kind !== "doubled") return stem === name && name.endsWith(".svc");
    return true;
  }

  /**
   * A `*` also spans dots, so `db-*` would deny `db-1.example.com`, and `db-*.home.net` a LAN's `db-backup`. It is used
   * only before labels that no outside name has.
   */
  private patternFor(name: string, stem: string): string {
    const domain = this.world.clusterDomains.find((known) => stem.endsWith(`.${known}`));
    if (domain) return `*.${domain}${name.slice(stem.length)}`;
    const short = shapes.withoutServiceLabels(stem);
    const set = this.cluster.setOf(short);
    if (!set || !short.includes(".")) return name;
    const isOwn = shapes.looksHeadless(set.service) || (short.split(".").length > 2 && !shapes.isTld(set.namespace!));
    return isOwn ? nameGroup(name) : name;
  }

  private stopStep(name: string, key: string, times: number): void {
    this.patterns.at(name).queries += times;
    if (!shapes.isTld(shapes.firstLabel(key))) return;
    let branch = this.branches.get(key);
    if (!branch) this.branches.set(kept(key), (branch = { queries: 0, names: new Few(MIN_NAMES_FOR_PATTERN) }));
    branch.queries += times;
    branch.names.add(name);
  }
}
