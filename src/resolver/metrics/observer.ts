import type { Query } from "../server/query.js";
import type { MetricFamily } from "./families.js";

/** Something that watches every query of one thread. */
export interface Observer {
  /** Called once the reply is on its way and the verdict is known. On the hot path: it should allocate nothing. */
  observe(query: Query): void;
  /** Called at a scrape. The threads' families are merged by name. */
  metrics?(): MetricFamily[];
}
