// Reads everything that node-cache would read, and gives the native settings for it.
import { existsSync } from "node:fs";
import { isIPv6 } from "node:net";
import type { Arguments } from "../../base/flags.js";
import type { Options } from "../../config/options.js";
import { gatherOptions } from "../../config/sources.js";
import { readTextFile } from "../../base/text-file.js";
import { NAME } from "../../config/values.js";
import { DEFAULT_ADDRESS, EVERYONE, serviceAddress, serviceVariable } from "../node/settings.js";
import { CLUSTER_DNS_VARIABLE } from "./block.js";
import { localIps, portFlag } from "./flags.js";
import { readTemplate } from "./template.js";
import { DEFAULT_CLUSTER_DOMAIN, type Translation, translate } from "./translate.js";
import { DNS_PORT } from "../../net/address.js";

export interface Input {
  text: string;
  file: string;
  kubeDnsFolder: string | undefined;
  /** False for `migrate`, which may run far from the node's files and variables. */
  onNode: boolean;
  /** Collects what was read, even if reading fails. */
  files: Set<string>;
}

/** Settings that add to the Corefile's. Any other replaces it. */
const ADDITIVE = ["host", "zone", "deny", "rewrite"] as const;
/** The stock manifest's Service, which `migrate` looks for when no flag names one. */
const STOCK_SERVICE = "kube-dns-upstream";

export function translateInput(input: Input, args: Arguments, env: NodeJS.ProcessEnv): Translation {
  const { text, file, kubeDnsFolder, onNode, files } = input;
  const own = gatherOptions(args, env);
  const ips = localIps(args);
  const service =
    args.get("upstreamsvc") ?? (!onNode && env[serviceVariable(STOCK_SERVICE)] ? STOCK_SERVICE : "kube-dns");
  const given = own.clusterDns === undefined ? undefined : [own.clusterDns].flat().join(" ");
  const known = given ?? (env[serviceVariable(service)] || undefined);
  const clusterDomain = own.clusterDomain && NAME.parse(own.clusterDomain)?.toString();

  const directives = readTemplate(text, file, {
    env,
    files,
    kubeDnsFolder,
    localIps: ips.length > 0 ? ips : [DEFAULT_ADDRESS],
    clusterDomain: clusterDomain ?? DEFAULT_CLUSTER_DOMAIN,
    clusterDns: () => {
      // The Corefile's force_tcp holds for an address given by flag too.
      delete own.clusterDns;
      return known ?? (onNode ? serviceAddress(service, env) : CLUSTER_DNS_VARIABLE);
    },
  });
  const translation = translate(directives, {
    env,
    files,
    onNode,
    clusterDomain,
    clusterDns: known && isIPv6(known) ? `[${known}]:${DNS_PORT}` : (known ?? CLUSTER_DNS_VARIABLE),
    defaultPort: portFlag(args, "dns.port", DNS_PORT),
    ipv6: onNode ? existsSync("/proc/net/if_inet6") : ips.some((ip) => isIPv6(ip)),
  });
  // CoreDNS answers whoever reaches it.
  const options: Options = { ...translation.options, clients: EVERYONE, ...own };
  for (const name of ADDITIVE) {
    if (own[name]) options[name] = [own[name], translation.options[name] ?? []].flat();
  }
  return { ...translation, options };
}

/** As node-cache does, it prefers the template, and else takes the Corefile as it is. */
export function loadDropIn(args: Arguments, env: NodeJS.ProcessEnv, files: Set<string>): Translation {
  const template = args.get("basecorefile") ?? "/etc/coredns/Corefile.base";
  const plain = args.get("conf") ?? args.get("corefile") ?? "/etc/Corefile";
  files.add(template).add(plain);
  const templated = existsSync(template);
  const file = templated ? template : plain;
  const text = readTextFile(file, templated ? "the Corefile" : `the template ${template} or the Corefile`);
  const kubeDnsFolder = templated ? args.get("kubednscm") || "/etc/kube-dns" : undefined;
  return translateInput({ text, file, kubeDnsFolder, onNode: true, files }, args, env);
}
