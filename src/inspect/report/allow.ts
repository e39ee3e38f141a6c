// Patterns as a config file, a shell, the chart and a pod's annotation take them.
import type { Node, Paste } from "../../resolver/metrics/findings.js";

/** The chart writes this one from its values. */
const CHART_FILE = "/etc/dnsweir-chart/config.yaml";

type List = "allow" | "deny";

export function allowYaml(patterns: readonly string[], list: List = "allow"): string {
  return patterns.length === 0 ? "" : `${list}:\n${patterns.map((one) => `  - ${yamlText(one)}\n`).join("")}`;
}

export function allowFlags(patterns: readonly string[]): string {
  return patterns.map((one) => `--allow${one.startsWith("--") ? "=" : " "}${shellText(one)}`).join(" ");
}

/** The proxies' present `allow` with these patterns after it, unless one of them has not told its list. */
export function mergeAllow(nodes: readonly Node[], added: readonly string[]): string[] | undefined {
  if (added.length === 0) return [];
  if (nodes.some(({ allow }) => !allow)) return undefined;
  return [...new Set([...nodes.flatMap(({ allow }) => allow ?? []), ...added])];
}

/** The text that adds these patterns to `allow`, in the form of the place where these proxies have their settings. */
export function allowPaste(nodes: readonly Node[], added: readonly string[]): Paste | undefined {
  const merged = mergeAllow(nodes, added);
  return paste(nodes, "allow", merged ?? added, merged ? "in place of any" : "adding to any");
}

export function denyPaste(nodes: readonly Node[], added: readonly string[]): Paste | undefined {
  return paste(nodes, "deny", added, "adding to any");
}

function paste(nodes: readonly Node[], list: List, patterns: readonly string[], how: string): Paste | undefined {
  if (patterns.length === 0) return undefined;
  const [{ role, configFile }] = nodes;
  const isAlike = nodes.every((node) => node.role === role && node.configFile === configFile);
  const at = (place: string, text: string): Paste => ({ where: `${place}, ${how} ${list} that is there`, text });
  const yaml = allowYaml(patterns, list);
  const inFile = (file: string): Paste => ({
    where: `Put this in ${file}, ${how} ${list} that is there, and drop any --${list} flag, which would overrule it`,
    text: yaml,
  });
  if (isAlike && configFile && configFile !== CHART_FILE) return inFile(configFile);
  if (isAlike && role === "node")
    return at("Put this in the chart's values", `node:\n  config:\n${yaml.replace(/^(?=.)/gm, "    ")}`);
  if (isAlike && role === "sidecar")
    return at("Put this in the pod template's annotations", `dnsweir/${list}: ${yamlText(patterns.join(","))}\n`);
  if (isAlike && role === "drop-in") {
    const variable = `- name: DNSWEIR_${list.toUpperCase()}\n  value: ${yamlText(patterns.join(","))}\n`;
    return at("Put this in the env of the DaemonSet's container", variable);
  }
  return inFile("the config file");
}

function yamlText(text: string): string {
  return `'${text.replaceAll("'", "''")}'`;
}

function shellText(text: string): string {
  return `'${text.replaceAll("'", String.raw`'\''`)}'`;
}
