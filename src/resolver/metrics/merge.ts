import { createRequire } from "node:module";
import type * as Prom from "prom-client";
import type { MetricFamily } from "./families.js";

/** Loaded at the first scrape, and without the package's index, whose push gateway and collectors cost 3 MiB. */
function aggregate(threads: MetricFamily[][]): Prom.Registry {
  const load = createRequire(import.meta.url);
  const AggregatorRegistry = load("prom-client/lib/cluster.js") as typeof Prom.AggregatorRegistry;
  return AggregatorRegistry.aggregate(threads);
}

/** Makes one set of metrics from several. Series with the same name and labels become one. */
export function mergeFamilies(threads: MetricFamily[][]): MetricFamily[] {
  return aggregate(threads)
    .getMetricsAsArray()
    .map((metric) => (metric as unknown as { get(): MetricFamily }).get());
}

/** The same, in Prometheus's text format. */
export function renderFamilies(threads: MetricFamily[][]): Promise<string> {
  return aggregate(threads).metrics();
}
