// `dnsweir serve`, with the defaults of a pod, after it has written the app's resolv.conf.
import { command } from "../../src/base/flags.js";
import { runService } from "../../src/modes/service.js";
import type { Options } from "../../src/config/options.js";
import { parseResolvConf } from "../../src/config/resolv-conf.js";
import { SETTING_FLAGS, configPath, flagsOf, optionLoader, readFlags } from "../../src/config/sources.js";
import { sourceWarnings } from "../../src/config/warnings.js";
import { readTextFile } from "../../src/base/text-file.js";
import { FILE, integer } from "../../src/config/values.js";
import { configError } from "../../src/base/errors.js";
import { one } from "../../src/config/schema.js";
import {
  ADMIN_PORT,
  DNS_PORT,
  NAMESERVER,
  PROBE_FLAG,
  PROBE_WAIT_SECONDS,
  RESOLV_CONF,
  SHARED_FILE,
  SHARED_DIRECTORY,
} from "../contract.js";
import { appResolvConf, shareFile } from "./resolv-conf.js";
import { clusterDomainOf } from "../../src/firewall/search-list.js";
import { hasIPv6 } from "../../src/net/own-addresses.js";

const INTRO = `
Usage: dnsweir sidecar [FLAGS]
       dnsweir sidecar ${PROBE_FLAG}

Serves inside a pod, as the injector sets it up. It writes a copy of the pod's resolv.conf that names
${NAMESERVER} alone, for the app to mount. The flags are those of serve, with these defaults instead:
  --listen ${NAMESERVER}:${DNS_PORT} --cluster-dns resolv.conf --cluster-domain as in the search list
With ${PROBE_FLAG} it only waits up to ${PROBE_WAIT_SECONDS} s for a sidecar to listen, and exits 0 if one does.
`;

const FLAGS = {
  write: one(FILE, `${SHARED_DIRECTORY}/${SHARED_FILE}`, "The app's resolv.conf"),
  adminPort: one(integer(0, 65_535, "PORT"), ADMIN_PORT, "Unless --admin is set: on all of the pod's addresses"),
};

export const serveSidecar = command(INTRO, { ...flagsOf(FLAGS), ...SETTING_FLAGS }, (args) => {
  if (args.positionals.length > 0) throw configError(`"${args.positionals[0]}" is not a flag. See --help.`);
  const { write: file, adminPort } = readFlags(FLAGS, args);

  const load = optionLoader(args, process.env);
  // kubelet writes it once for the pod's life.
  const path = load().resolvConf ?? RESOLV_CONF;
  const original = readTextFile(path, "the pod's resolv.conf");
  const { nameservers, search } = parseResolvConf(original);
  const defaults: Options = {
    listen: `${NAMESERVER}:${DNS_PORT}`,
    clusterDns: "resolv.conf",
    upstream: "resolv.conf",
    clusterDomain: clusterDomainOf(search),
    admin: `${hasIPv6() ? "[::]" : "0.0.0.0"}:${adminPort}`,
  };
  const config = configPath(args, process.env);
  return runService({
    role: "sidecar",
    load: () => ({ ...defaults, ...load() }),
    warnings: sourceWarnings(args, process.env),
    files: config ? [config] : [],
    // Before the probe can pass, since the app's containers mount the file as soon as it does.
    beforeListen(log) {
      shareFile(file, appResolvConf(original, NAMESERVER));
      log.info({ file, search, nameservers }, "wrote the app's resolv.conf");
    },
  });
});
