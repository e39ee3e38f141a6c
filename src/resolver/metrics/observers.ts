import type { Assembly } from "../assembly.js";
import type { Config } from "../../config/config.js";
import type { Findings } from "./findings.js";
import type { Query } from "../server/query.js";
import { NameLog } from "./name-log.js";
import type { CorednsMetrics } from "./coredns.js";
import type { Logger } from "../../base/logger.js";
import type { MetricFamily } from "./families.js";
import type { Settings } from "./grounds.js";
import type { SavedTallies } from "./saved-tallies.js";
import type { Tallies } from "./tallies.js";
import { type VerdictEvent, describeQuery } from "./verdict-event.js";

/** Something that watches every query of one thread. */
export interface Observer {
  /** Called once the reply is on its way and the verdict is known. On the hot path: it should allocate nothing. */
  observe(query: Query): void;
  /** Called at a scrape. The threads' families are merged by name. */
  metrics?(): MetricFamily[];
}

/** Chooses who watches one thread's queries. That is settled when configuring, so a feature that is off costs nothing. */
export class Observers {
  listener: ((event: VerdictEvent) => void) | undefined = undefined;
  private names: NameLog | undefined;
  private tallies: Tallies | undefined;
  /** By the number of another instance on the same address: what this thread has counted since a snapshot passed. */
  private readonly overlaps = new Map<number, Tallies>();
  private selected!: { settings: Settings; observers: Observer[] };
  private coredns: CorednsMetrics | undefined;

  constructor(
    private readonly parts: Assembly,
    private readonly log: Logger,
    private readonly podName: (address: string) => string | undefined,
  ) {}

  /** Loads the modules that `select` will need for this config. */
  async load(config: Config): Promise<void> {
    if (config.admin || config.stateFile !== undefined) {
      const { Tallies } = await import("./tallies.js");
      const { hasher, loop } = this.parts;
      this.tallies ??= new Tallies(hasher, loop.time, Date.now() - loop.clock.now());
    }
    if (config.corednsMetrics.length > 0) {
      const { CorednsMetrics } = await import("./coredns.js");
      const { pipeline, router } = this.parts;
      this.coredns ??= new CorednsMetrics({ cache: () => pipeline.plan.cache, servers: () => router.servers });
    }
  }

  select(settings: Settings): Observer[] {
    const { config } = settings;
    const { listener, log } = this;
    const describe = (query: Query): VerdictEvent => describeQuery(query, this.podName);
    const observers: Observer[] = [this.parts.counters];
    this.selected = { settings, observers };
    for (const tallies of this.allTallies()) observers.push(tallies.configure(settings, this.parts.loop.clock.now()));
    if (config.firewall !== "off") observers.push((this.names ??= new NameLog(log, this.parts.hasher, describe)));
    if (config.corednsMetrics.length > 0 && this.coredns) observers.push(this.coredns.configure(config));
    if (config.logQueries) observers.push({ observe: (query) => log.info(describe(query), "query") });
    if (listener) observers.push({ observe: (query) => listener(describe(query)) });
    return observers;
  }

  /** The tallies as plain data, for the next process. */
  async save(tallies = this.tallies): Promise<SavedTallies | undefined> {
    const { saveTallies } = await import("./saved-tallies.js");
    return tallies && saveTallies(tallies, this.parts.loop.clock.now());
  }

  /** Adds what `save` gave to the tallies, or without `countsToo` only its clocks. Throws if it is damaged. */
  async add(saved: unknown, options?: { countsToo: boolean }): Promise<void> {
    const { addTallies } = await import("./saved-tallies.js");
    for (const tallies of this.allTallies()) addTallies(tallies, saved, this.parts.loop.clock.now(), options);
  }

  /** As `save`. From the same moment on, queries are also counted apart for the peer. */
  async beginOverlap(peer: number): Promise<SavedTallies | undefined> {
    if (!this.tallies) return undefined;
    const [{ Tallies }, { saveTallies }] = await Promise.all([import("./tallies.js"), import("./saved-tallies.js")]);
    const { hasher, loop } = this.parts;
    const now = loop.clock.now();
    const overlap = new Tallies(hasher, loop.time, Date.now() - now).configure(this.selected.settings, now);
    this.overlaps.set(peer, overlap);
    this.selected.observers.push(overlap);
    return saveTallies(this.tallies, now);
  }

  /** What was counted since `beginOverlap`. */
  async endOverlap(peer: number): Promise<SavedTallies | undefined> {
    const { observers } = this.selected;
    const overlap = this.overlaps.get(peer);
    if (!overlap) return undefined;
    this.overlaps.delete(peer);
    observers.splice(observers.indexOf(overlap), 1);
    return this.save(overlap);
  }

  /** What this thread has seen. Without an admin port or a state file, nothing is tallied. */
  async findings(): Promise<Findings | undefined> {
    const { snapshot } = await import("./findings-reader.js");
    return this.tallies && snapshot(this.tallies, this.parts, this.podName);
  }

  private allTallies(): Tallies[] {
    return this.tallies ? [this.tallies, ...this.overlaps.values()] : [];
  }
}
