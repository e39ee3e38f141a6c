// Also runs in the browser, as part of the page.
import type { Kind } from "../telemetry/tally-timeline.js";
import type { Client } from "./report.js";

export const KIND_LABELS: Readonly<Record<Kind, string>> = {
  cached: "From the cache",
  forwarded: "Forwarded",
  local: "Static",
  saved: "Walk steps ended",
  denied: "Leaks stopped",
  wouldDeny: "Leaks let through",
  failed: "Failed",
  rejected: "Refused",
};

export function who({ client, pod, node }: Omit<Client, "queries">): string {
  return (pod ? `${pod} (${client})` : client) + (node ? ` on ${node}` : "");
}
