// Also runs in the browser, as part of the page.
import type { Kind } from "../../resolver/metrics/tally-timeline.js";
import type { Client, Findings } from "../../resolver/metrics/findings.js";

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

/** The verdicts that have every word of the filter. Repeats become one, which has the latest time. */
export function filterRecent({ recent }: Findings, filter: string): (Findings["recent"][number] & { times: number })[] {
  const words = filter.toLowerCase().split(/\s+/);
  const found = new Map<string, Findings["recent"][number] & { times: number }>();
  for (const event of recent) {
    const text = [who(event), event.name, event.type, event.rule, event.action, event.rcode].join(" ").toLowerCase();
    const same = found.get(text);
    if (same) same.times++;
    else if (words.every((word) => text.includes(word))) found.set(text, { ...event, times: 1 });
  }
  return [...found.values()];
}
