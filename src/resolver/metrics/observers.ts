import type { Assembly } from "../assembly.js";
import type { Config } from "../../config/config.js";
import type { Findings } from "./findings.js";
import type { Query } from "../server/query.js";
import { AuditLog } from "./audit-log.js";
import type { CorednsMetrics } from "./coredns.js";
import type { Logger } from "../../base/logger.js";
import type { Observer } from "./observer.js";
import type { Tallies } from "./tallies.js";
import { type VerdictEvent, describeQuery } from "./verdict-event.js";

/** Chooses who watches one thread's queries. That is settled when configuring, so a feature that is off costs nothing. */
export class Observers {
  listener: ((event: VerdictEvent) => void) | undefined = undefined;
  private audit: AuditLog | undefined;
  private tallies: Tallies | undefined;
  private coredns: CorednsMetrics | undefined;

  constructor(
    private readonly parts: Assembly,
    private readonly log: Logger,
    private readonly podName: (address: string) => string | undefined,
  ) {}

  /** Loads the modules that `select` will need for this config. */
  async load(config: Config): Promise<void> {
    if (config.admin) {
      const { Tallies } = await import("./tallies.js");
      this.tallies ??= new Tallies(this.parts.hasher, this.parts.loop.time);
    }
    if (config.corednsMetrics.length > 0) {
      const { CorednsMetrics } = await import("./coredns.js");
      const { pipeline, router } = this.parts;
      this.coredns ??= new CorednsMetrics({ cache: () => pipeline.plan.cache, servers: () => router.servers });
    }
  }

  select(config: Config): Observer[] {
    const { listener, log } = this;
    const describe = (query: Query): VerdictEvent => describeQuery(query, this.podName);
    const observers: Observer[] = [this.parts.counters];
    if (this.tallies) observers.push(this.tallies.configure(config, this.parts.loop.clock.now()));
    if (config.firewall === "audit") observers.push((this.audit ??= new AuditLog(log, describe)));
    if (config.corednsMetrics.length > 0 && this.coredns) observers.push(this.coredns.configure(config));
    if (config.logQueries) observers.push({ observe: (query) => log.info(describe(query), "query") });
    if (listener) observers.push({ observe: (query) => listener(describe(query)) });
    return observers;
  }

  /** What this thread has seen. Without an admin port, nothing is tallied. */
  async findings(): Promise<Findings | undefined> {
    const { snapshot } = await import("./findings-reader.js");
    return this.tallies && snapshot(this.tallies, this.parts, this.podName);
  }
}
