import type { SettingName } from "../../config/schema.js";
import { commentYaml, settingYaml } from "../../config/yaml.js";
import type { Remedy } from "./remedy.js";

const COMMENTS: Readonly<Record<string, string>> = {
  search: "The nodes' search suffixes.",
  relay: "The clients that sent these names. Keep those that are nodes of the cluster.",
  allow: "These have real answers, though they look like walk steps.",
  deny: "What no rule stops by its shape alone.",
};

const SHIM_HEADER = [
  "For a shim between the nodes and this resolver. Fill in the first two.",
  "listen: [SHIM_ADDRESS]",
  "upstream: [THIS_RESOLVER]",
];
const NODE_HEADER = [
  "For dnsweir on each node, where it sees walks and ends them early. Add it to the chart's settings, or fill in:",
  "cluster-dns: [KUBE_DNS_ADDRESS]",
];

/** The settings as a config file. `outside` says that the log is a resolver's beyond the cluster. */
export function configText({ clusterDomain, ...lists }: Remedy["options"], outside: boolean): string {
  const settings = Object.entries({ firewall: "enforce", clusterDomain, ...lists })
    .filter(([, value]) => value !== undefined)
    .map(([name, value]) => settingYaml(name as SettingName, value, { comment: COMMENTS[name] }));
  return `${commentYaml((outside ? SHIM_HEADER : NODE_HEADER).join("\n"))}\n${settings.join("")}`;
}
