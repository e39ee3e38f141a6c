// Which faults and changes a lookup ran into. Each excuses only what no resolver could have done better.
import type { Search } from "./stage.js";
import type { Walk } from "./stubs.js";
import type { Truth } from "./truth.js";
import type { Fault, Target, World } from "./world.js";

/** Answers are right again this soon after a server's return. */
const RECOVERY_MS = 6000;
/** A stub's own cache keeps a fallback's answer, and a stale one, this long. */
const FALLBACK_TTL_MS = 5000;
const STALE_TTL_MS = 30_000;
/** A server this slow may be taken for silent, and its fallback asked. */
const SLOW_MS = 600;
const VERY_SLOW_MS = 1000;
/** Past its TTL, for how long a change in the cluster may be under way to a stub. */
const CHANGE_MS = 10_000;

export class Disturbances {
  private readonly start: number;
  private readonly hasCache: boolean;

  constructor(
    private readonly world: World,
    private readonly truth: Truth,
    private readonly search: Search,
    private readonly walk: Walk,
  ) {
    this.start = walk.startedAt;
    this.hasCache = search.pod.stub === "caching";
  }

  /** Whether a server that this name needs was failing. */
  serverFailed(name: string) {
    const { truth, world } = this;
    if (truth.isClusterDnsOwn(name) && !world.noClusterDns) return this.failed("cluster");
    if (world.upstreams === "cluster, lan" && this.failed("cluster")) return true;
    return this.failed("upstream") || (truth.isPublic(name) && this.failed("wan"));
  }

  /** Whether the second upstream may have been asked for it, in place of the first. */
  fellBack(name: string) {
    const { upstreams } = this.world;
    const onTheWay = (fault: Fault) =>
      "of" in fault && fault.of !== "client" && (upstreams === "cluster, lan" || fault.of !== "cluster");
    const hinders = (fault: Fault) => onTheWay(fault) && (fault.kind !== "delay" || fault.by >= SLOW_MS);
    if (!upstreams || !this.during(hinders, RECOVERY_MS + (this.hasCache ? FALLBACK_TTL_MS : 0))) return false;
    if (upstreams === "cluster, lan") return this.world.corednsHosts.some((host) => host.name === name);
    return !this.truth.isPublic(name);
  }

  failed(target: Target, afterMs = RECOVERY_MS) {
    return this.during((fault) => (fault.kind === "outage" || fault.kind === "loss") && fault.of === target, afterMs);
  }

  /** Whether the query itself may have been lost, have waited for a stopped process, or been over its budget. */
  get starved() {
    return (
      this.world.tightBudget || this.failed("client", 0) || this.during(({ kind }) => kind === "pause", RECOVERY_MS)
    );
  }

  /** Whether cluster DNS and the upstream were both so slow that a step's evidence and answer may not fit its time. */
  get bothSlow() {
    const isSlow = (inCluster: boolean) => (fault: Fault) =>
      fault.kind === "delay" && fault.by >= VERY_SLOW_MS && (fault.of === "cluster") === inCluster;
    return this.during(isSlow(true), 0) && (this.world.upstreams === "cluster, lan" || this.during(isSlow(false), 0));
  }

  get lossy() {
    return this.during(({ kind }) => kind === "loss", RECOVERY_MS);
  }

  get inHandover() {
    return this.during(({ kind }) => kind === "handover", 0);
  }

  /** Whether nothing but delays, handovers and reloads were about. */
  get calm() {
    if (this.world.faults.length === 0) return !this.world.tightBudget;
    const harms = (fault: Fault) =>
      fault.kind === "outage" ||
      fault.kind === "loss" ||
      fault.kind === "pause" ||
      (fault.kind === "delay" && this.world.upstreams !== undefined && fault.by >= SLOW_MS);
    return (
      !this.world.tightBudget && !this.bothSlow && !this.during(harms, RECOVERY_MS + (this.hasCache ? STALE_TTL_MS : 0))
    );
  }

  /** Whether a cache may still hold what was true of this name before the cluster changed. */
  get outdated() {
    if (this.truth.states.length === 1) return false;
    const isSlow = (fault: Fault) => fault.kind === "delay" && fault.of === "cluster" && fault.by >= SLOW_MS;
    const tail = RECOVERY_MS + (this.hasCache ? STALE_TTL_MS : 0);
    const stale = this.failed("cluster", tail) || this.during(isSlow, tail) || this.starved;
    return this.changedSince(stale ? 0 : this.start);
  }

  /** Whether an object that shares a label with the name came or went, from just before `time` to the lookup's end. */
  changedSince(time: number) {
    const since = time - 1000 * this.world.clusterTtl - CHANGE_MS;
    const isRecent = (at: number | undefined) => at !== undefined && at >= since && at <= this.walk.endedAt + CHANGE_MS;
    return this.world.cluster.some(
      ({ namespace, service, set, from, until }) =>
        (isRecent(from) || isRecent(until)) &&
        this.search.stem
          .split(".")
          .some((label) => label === namespace || label === service || (set && label.startsWith(`${set}-`))),
    );
  }

  private during(fits: (fault: Fault) => boolean, afterMs: number) {
    for (const fault of this.world.faults) {
      if (fault.at <= this.walk.endedAt && this.start <= fault.at + fault.ms + afterMs && fits(fault)) return true;
    }
    return false;
  }
}
