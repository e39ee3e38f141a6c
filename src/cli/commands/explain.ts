import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { resolveConfig } from "../../config/config.js";
import type { Options } from "../../config/options.js";
import { type ResolvConf, parseResolvConf } from "../../config/resolv-conf.js";
import { SETTING_FLAGS, gatherOptions } from "../../config/sources.js";
import { readTextFile } from "../../base/text-file.js";
import { Engine } from "../../resolver/engine.js";
import { configError } from "../../base/errors.js";
import { explain } from "../../inspect/explain/explain.js";
import { isRelay, nameOf, podSearch, typeOf } from "../../inspect/explain/question.js";
import { renderExplanation } from "../../inspect/explain/render.js";
import { createIdentity } from "../../resolver/identity.js";
import { SYSTEM_CLOCK } from "../../base/loop.js";
import { SILENT } from "../../base/logger.js";
import { type Arguments, type FlagTable, helpText, parseArguments } from "../../base/flags.js";
import { jsonText, print, styleFor } from "../../base/terminal.js";
import { clusterDomainOf } from "../../firewall/search-list.js";

const INTRO = `
Usage: dnsweir explain NAME [TYPE] [FLAGS]

Shows each step that a client takes to look NAME up: the rule that decides it, the evidence, where it is sent, and the
result with and without dnsweir. It needs no running proxy: it takes the flags, variables and file of "dnsweir serve",
and asks the servers that they name. A name that dnsweir would deny is not sent to the upstream.

Exits 0 if the lookup gets an answer with dnsweir, 1 if it is denied or has none, 2 if a flag is wrong, and 3 if a
server failed.`;

const FLAGS: FlagTable = {
  namespace: { value: "NAME", short: "n", help: "Look up as a pod of this namespace does (default: default)" },
  "pod-resolv-conf": {
    value: "FILE",
    help: "Look up by this file's search list and ndots. Without --namespace, --resolv-conf serves for it too",
  },
  type: { value: "TYPE", short: "t", help: "The record type (default: A)" },
  client: { value: "ADDR", help: "The address that the query comes from (default: a relay's, if --relay is set)" },
  "ask-upstream": { help: "Send denied names to the upstream after all, to see the real result without dnsweir" },
  json: { help: "Print JSON" },
  ...SETTING_FLAGS,
};

/** For the API's first lists. After that, probes stand in, as they do when serving. */
const API_WAIT_MS = 5000;

export async function run(argv: string[]): Promise<number> {
  const args = parseArguments(argv, FLAGS);
  if (args.isOn("help")) {
    print(helpText(INTRO, FLAGS));
    return 0;
  }
  const [given, givenType = args.get("type"), extra] = args.positionals;
  if (given === undefined || extra !== undefined) {
    throw configError("explain takes one name, as in: dnsweir explain db.shop --namespace web");
  }
  const [name, type] = [nameOf(given), typeOf(givenType)];

  const options = gatherOptions(args, process.env);
  const file = clientFile(args, options);
  const config = resolveConfig({ ...(file && impliedBy(file, options)), ...options, admin: "off" });
  const identity = createIdentity(1);
  const engine = new Engine({ identity, clock: SYSTEM_CLOCK, log: SILENT, addon: undefined, first: false });
  try {
    await engine.configure(config, []);
    const { topology, inventory } = engine.parts.pipeline.plan;
    for (let waited = 0; inventory?.current === false && waited < API_WAIT_MS; waited += 50) await sleep(50);
    const namespace = args.get("namespace");
    const { search, ndots } =
      file && namespace === undefined ? file : podSearch(namespace ?? "default", config, topology);
    const question = {
      name,
      type,
      search,
      ndots,
      relay: isRelay(config, args.get("client")),
      askUpstream: args.isOn("ask-upstream"),
    };
    const explanation = await explain({ engine, identity, own: config.listen }, question);
    print(args.isOn("json") ? jsonText(explanation) : renderExplanation(explanation, styleFor()));
    const { status } = explanation.with;
    return status === "NOERROR" ? 0 : status === "NXDOMAIN" || status === "NODATA" ? 1 : 3;
  } finally {
    await engine.close(0);
  }
}

type ClientFile = ResolvConf & { path: string };

/** The client's resolv.conf: one that is named on the command line, or the configured one if that is a pod's. */
function clientFile(args: Arguments, options: Options): ClientFile | undefined {
  const own = args.get("pod-resolv-conf");
  if (args.get("namespace") !== undefined && own !== undefined) {
    throw configError("--namespace and --pod-resolv-conf both say who asks. Give one of them.");
  }
  const named = own ?? args.get("resolv-conf");
  const path = named ?? resolveConfig({ resolvConf: options.resolvConf }).resolvConf;
  if (named === undefined && !existsSync(path)) return undefined;
  const file = { ...parseResolvConf(readTextFile(path, "the resolv.conf")), path };
  return named !== undefined || clusterDomainOf(file.search) ? file : undefined;
}

/** What a pod's own file says about settings that were not given: its nameserver is cluster DNS. */
function impliedBy(file: ClientFile, options: Options): Options {
  const clusterDomain = clusterDomainOf(file.search);
  // Whoever names the servers describes another place, from which that nameserver may be out of reach.
  const namesServers = options.upstream !== undefined;
  return {
    resolvConf: file.path,
    clusterDomain,
    clusterDns: clusterDomain && !namesServers ? file.nameservers : undefined,
  };
}
