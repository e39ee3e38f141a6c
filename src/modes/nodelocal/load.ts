// Reads everything that node-cache would read, and gives the native settings for it.
import { existsSync } from "node:fs";
import { isIPv6 } from "node:net";
import { dirname } from "node:path";
import { messageOf } from "../../base/errors.js";
import type { Arguments } from "../../base/flags.js";
import { readTextFile } from "../../base/text-file.js";
import type { Options } from "../../config/options.js";
import { DEFAULT_CLUSTER_DOMAIN } from "../../config/schema.js";
import { gatherOptions } from "../../config/sources.js";
import { NAME } from "../../config/values.js";
import { DNS_PORT } from "../../net/address.js";
import { DEFAULT_ADDRESS, EVERYONE, serviceAddress, serviceVariable } from "../node/settings.js";
import { localIps, portFlag } from "./flags.js";
import { CLUSTER_DNS_VARIABLE } from "./forward.js";
import { type KubeDns, NO_KUBE_DNS, mountedKeys, readKubeDns } from "./kube-dns.js";
import { fillTemplate } from "./template.js";
import { type Translation, translate } from "./translate.js";

export interface Input {
  text: string;
  file: string;
  /** Where a relative `import` starts. */
  importsFrom: string;
  kubeDns: KubeDns;
  /** False for `migrate`, which may run far from the node's files and variables. */
  onNode: boolean;
  /** Collects what was read, even if reading fails. */
  files: Set<string>;
}

export interface DropIn extends Translation {
  /** The kube-dns ConfigMap that is in force, and what is wrong with the present one if that is another. */
  kubeDns: KubeDns;
  kubeDnsProblem?: string;
}

/** Settings that add to the Corefile's. Any other replaces it. */
const ADDITIVE = ["host", "zone", "nxdomain", "rewrite"] as const;
/** The stock manifest's Service, which `migrate` looks for when no flag names one. */
const STOCK_SERVICE = "kube-dns-upstream";

export function translateInput(input: Input, args: Arguments, env: NodeJS.ProcessEnv): Translation {
  const { text, file, importsFrom, kubeDns, onNode, files } = input;
  const own = gatherOptions(args, env);
  const ips = localIps(args);
  const service =
    args.get("upstreamsvc") ?? (!onNode && env[serviceVariable(STOCK_SERVICE)] ? STOCK_SERVICE : "kube-dns");
  const given = own.clusterDns === undefined ? undefined : [own.clusterDns].flat().join(" ");
  const fromService = env[serviceVariable(service)] || undefined;
  const clusterDomain = own.clusterDomain && NAME.parse(own.clusterDomain)?.toString();

  let filledIn: string | undefined;
  const filled = fillTemplate(text, file, {
    localIps: ips.length > 0 ? ips : [DEFAULT_ADDRESS],
    clusterDomain: clusterDomain ?? DEFAULT_CLUSTER_DOMAIN,
    clusterDns: () =>
      (filledIn = given ?? fromService ?? (onNode ? serviceAddress(service, env) : CLUSTER_DNS_VARIABLE)),
    upstreams: kubeDns.upstreams,
    prometheus: args.get("prometheus-listen-address") ?? ":9253",
  });
  // An address that fills the variable keeps the Corefile's force_tcp. For `migrate`, filling it is all the flag does.
  if (filledIn !== undefined || !onNode) delete own.clusterDns;
  const clusterDns = filledIn ?? fromService;
  const translation = translate(filled, file, {
    env,
    files,
    importsFrom,
    onNode,
    stubs: kubeDns.stubs,
    clusterDomain,
    clusterDns: clusterDns && isIPv6(clusterDns) ? `[${clusterDns}]:${DNS_PORT}` : clusterDns,
    defaultPort: portFlag(args, "dns.port", DNS_PORT),
    ipv6: onNode ? existsSync("/proc/net/if_inet6") : ips.some((ip) => isIPv6(ip)),
  });
  if (own.hosts !== undefined) delete translation.options.hostsZone;
  // CoreDNS answers whoever reaches it.
  const options: Options = { ...translation.options, clients: EVERYONE, ...own };
  for (const name of ADDITIVE) {
    if (own[name]) options[name] = [own[name], translation.options[name] ?? []].flat();
  }
  return { ...translation, options };
}

/**
 * As node-cache does, it prefers the template, and else takes the Corefile as it is. A wrong kube-dns ConfigMap stops
 * nothing: `lastGood` stays in its place.
 */
export function loadDropIn(
  args: Arguments,
  env: NodeJS.ProcessEnv,
  files: Set<string>,
  lastGood: KubeDns = NO_KUBE_DNS,
): DropIn {
  const template = args.get("basecorefile") ?? "/etc/coredns/Corefile.base";
  const plain = args.get("conf") ?? args.get("corefile") ?? "/etc/Corefile";
  files.add(template).add(plain);
  const templated = existsSync(template);
  const file = templated ? template : plain;
  const text = readTextFile(file, templated ? "the Corefile" : `the template ${template} or the Corefile`);
  // node-cache writes the filled template to -conf, and CoreDNS reads it from there.
  const input = { text, file, importsFrom: dirname(plain), onNode: true, files };
  const load = (kubeDns: KubeDns): DropIn => ({ ...translateInput({ ...input, kubeDns }, args, env), kubeDns });
  if (!templated) return load(NO_KUBE_DNS);
  try {
    return load(readKubeDns(mountedKeys(args.get("kubednscm") || "/etc/kube-dns", files)));
  } catch (error) {
    // If the fault is the Corefile's, this throws too.
    return { ...load(lastGood), kubeDnsProblem: messageOf(error) };
  }
}
