import { LRUCache } from "lru-cache";
import type { Query } from "../server/query.js";
import type { Logger } from "../../base/logger.js";
import type { Observer } from "./observer.js";
import type { VerdictEvent } from "./verdict-event.js";

/** Names that are remembered as reported. One that is forgotten is reported again. */
const MAX_NAMES = 4096;

/** In audit mode, logs once each name whose real answer `enforce` would take away. */
export class AuditLog implements Observer {
  private readonly reported = new LRUCache<string, true>({ max: MAX_NAMES });

  constructor(
    private readonly log: Logger,
    private readonly describe: (query: Query) => VerdictEvent,
  ) {}

  observe(query: Query): void {
    if (!query.wouldChange || this.reported.get(query.name.toString())) return;
    const { name, type, client, pod, rule } = this.describe(query);
    this.reported.set(name, true);
    this.log.warn(
      { name, type, client, pod, rule },
      "audit: this name has a real answer, and enforce would deny it; --allow lifts that",
    );
  }
}
