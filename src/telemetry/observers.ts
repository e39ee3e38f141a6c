import type { Assembly } from "../assembly.js";
import type { Config } from "../config/config.js";
import type { Query } from "../server/query.js";
import { AuditLog } from "./audit-log.js";
import type { Logger } from "./logger.js";
import type { Observer } from "./observer.js";
import { type VerdictEvent, describeQuery } from "./verdict-event.js";

/** Chooses who watches one thread's queries. That is settled when configuring, so a feature that is off costs nothing. */
export class Observers {
  listener: ((event: VerdictEvent) => void) | undefined = undefined;
  private audit: AuditLog | undefined;

  constructor(
    private readonly parts: Assembly,
    private readonly log: Logger,
    private readonly podName: (address: string) => string | undefined,
  ) {}

  /** Loads the modules that `select` will need for this config. */
  async load(_config: Config): Promise<void> {}

  select(config: Config): Observer[] {
    const { listener, log } = this;
    const describe = (query: Query): VerdictEvent => describeQuery(query, this.podName);
    const observers: Observer[] = [this.parts.counters];
    if (config.firewall === "audit") observers.push((this.audit ??= new AuditLog(log, describe)));
    if (config.logQueries) observers.push({ observe: (query) => log.info(describe(query), "query") });
    if (listener) observers.push({ observe: (query) => listener(describe(query)) });
    return observers;
  }
}
