// node-cache's command line. dnsweir's own flags and variables may be added, and overrule the Corefile.
import { isIP } from "node:net";
import { type Arguments, type FlagTable, parseArguments } from "../../base/flags.js";
import { SETTING_FLAGS } from "../../config/sources.js";
import { configError } from "../../base/errors.js";
import type { Endpoint } from "../../net/address.js";
import { INTERFACE, NODE_FLAGS, type NodeSettings, nodeSettings } from "../node/settings.js";
import { canonicalHost, parseDuration, parseListenAddress } from "./values.js";

export const NODE_CACHE_FLAGS: FlagTable = {
  localip: { value: "ADDR,…", help: "The addresses to put on the node (required)" },
  conf: {
    value: "FILE",
    help: "The Corefile if there is no template; imports start beside it (default: /etc/Corefile)",
  },
  corefile: { value: "FILE", help: "The same as -conf" },
  basecorefile: { value: "FILE", help: "The Corefile's template (default: /etc/coredns/Corefile.base)" },
  kubednscm: { value: "DIR", help: "Where the kube-dns ConfigMap is mounted (default: /etc/kube-dns)" },
  upstreamsvc: { value: "NAME", help: "The Service whose address fills __PILLAR__CLUSTER__DNS__ (default: kube-dns)" },
  setupinterface: { help: "Make the interface (default: true)" },
  interfacename: { value: "NAME", help: "Its name (default: nodelocaldns)" },
  setupiptables: { help: "Add the packet rules (default: true)" },
  setupebtables: { help: "Accepted only as false" },
  syncinterval: { value: "DURATION", help: "How often the rules are checked (default: 10s)" },
  skipteardown: { help: "Leave the interface and the rules in place on exit" },
  "health-port": { value: "PORT", help: "Accepted; the Corefile's health sets the port" },
  "metrics-listen-address": { value: "ADDR:PORT", help: "Where to serve set-up errors (default: 0.0.0.0:9353)" },
  "prometheus-listen-address": { value: "ADDR:PORT", help: "What __PROMETHEUS__ENDPOINT__ becomes (default: :9253)" },
  "dns.port": { value: "PORT", help: "The port of a server block that names none (default: 53); also -p" },
  pidfile: { value: "FILE", help: "Where to write the process's id" },
  reloadwithsignal: { help: "Accepted; changes are always reloaded" },
  quiet: { help: "Accepted; there is no banner" },
};

const GO_BOOLEANS = [
  ["true", /^(1|t|true)$/i],
  ["false", /^(0|f|false)$/i],
] as const;

/** Go's flag package takes one dash or two, and more words for true and false. */
export function parseGoArguments(argv: readonly string[]): Arguments {
  const table: FlagTable = {
    ...SETTING_FLAGS,
    ...NODE_CACHE_FLAGS,
    rules: NODE_FLAGS.rules,
    "ready-file": NODE_FLAGS["ready-file"],
  };
  const words = argv.map((word) => {
    const [, name, value] = /^--?([a-z][\w.-]+)(?:=(.*))?$/s.exec(word.replace(/^--?p(?==|$)/, "-dns.port")) ?? [];
    if (!name) return word;
    if (value === undefined) return `--${name}`;
    const truth = table[name]?.value ? undefined : GO_BOOLEANS.find(([, pattern]) => pattern.test(value))?.[0];
    return `--${name}=${truth ?? value}`;
  });
  return parseArguments(words, table);
}

export function localIps(args: Arguments): string[] {
  const words = (args.get("localip") ?? "").split(",").map((word) => word.trim());
  // Where only the link-local address is used, manifests often leave the second one's placeholder in.
  const given = words.filter((word) => word !== "" && word !== "__PILLAR__DNS__SERVER__");
  const wrong = given.find((word) => !isIP(word));
  if (wrong) throw configError(`-localip: "${wrong}" is no IP address. Give one or more, with commas between them.`);
  return [...new Set(given.map(canonicalHost))];
}

export function portFlag(args: Arguments, name: string, initial: number): number {
  const text = args.get(name) ?? String(initial);
  if (!/^\d+$/.test(text) || Number(text) > 0xffff) throw configError(`-${name}: "${text}" is no port.`);
  return Number(text);
}

/** node-cache multiplies this duration by a second, so its users write `5ns` for five seconds. */
export function syncSeconds(args: Arguments): number | undefined {
  const text = args.get("syncinterval");
  if (text === undefined) return undefined;
  const seconds = /^\d+(ns)?$/.test(text) ? Number.parseInt(text, 10) : parseDuration(text);
  if (!seconds) throw configError(`-syncinterval: "${text}" is not accepted. Give a duration such as 30s.`);
  return Math.max(seconds, 1);
}

export interface NodeCacheSettings extends NodeSettings {
  localIps: string[];
  metricsAddress: Endpoint;
  pidFile: string | undefined;
}

export function nodeCacheSettings(args: Arguments, env: NodeJS.ProcessEnv): NodeCacheSettings {
  const ips = localIps(args);
  if (ips.length === 0) throw configError("-localip is required: the addresses to serve on, such as 169.254.20.10.");
  if (args.isOn("setupebtables"))
    throw configError("-setupebtables: dnsweir writes no ebtables rules. Remove the flag.");
  portFlag(args, "health-port", 0);
  const metrics = args.get("metrics-listen-address") ?? "0.0.0.0:9353";
  const metricsAddress = parseListenAddress(metrics, "0.0.0.0");
  if (!metricsAddress) throw configError(`-metrics-listen-address: "${metrics}" is not accepted. Give [ADDR]:PORT.`);
  const name = args.get("interfacename");
  if (name !== undefined && !INTERFACE.parse(name)) {
    throw configError(`-interfacename: "${name}" is not accepted. Give a name of at most 15 characters.`);
  }
  const native = nodeSettings(args, env);
  return {
    ...native,
    interface: args.get("setupinterface") === "false" ? undefined : (name ?? native.interface),
    rules: args.get("setupiptables") === "false" ? "none" : native.rules,
    syncSeconds: syncSeconds(args) ?? native.syncSeconds,
    teardown: native.teardown && !args.isOn("skipteardown"),
    localIps: ips,
    metricsAddress,
    pidFile: args.get("pidfile") || undefined,
  };
}
