import { messageOf } from "../errors.js";
import type { Logger } from "../telemetry/logger.js";
import { type ResolvConf, parseResolvConf } from "./resolv-conf.js";
import { readTextFile } from "./text-file.js";

/** Where systemd-resolved lists the servers behind its stub. */
export const RESOLVED_CONF = "/run/systemd/resolve/resolv.conf";
const RESOLVED_STUBS = new Set(["127.0.0.53", "127.0.0.54"]);

/** The nameservers and search suffixes of a resolv.conf, as of its last version that had a usable nameserver. */
export class SystemResolvers {
  nameservers: string[] = [];
  search: string[] = [];
  /** Why the latest version gave no nameserver. */
  problem: string | undefined = undefined;

  constructor(
    readonly path: string,
    private readonly log: Logger,
    private readonly resolvedPath = RESOLVED_CONF,
  ) {}

  /** The files whose change calls for `read`. */
  get files(): string[] {
    return [this.path, this.resolvedPath];
  }

  /** `isSelf` says whether port 53 of an address is this proxy. `needed` is false where only the suffixes count. */
  read(isSelf: (host: string) => boolean, needed: boolean): void {
    let problem: string | undefined;
    try {
      const conf = parseResolvConf(readTextFile(this.path, "resolv.conf"));
      const named = this.behindStub(conf);
      const usable = named.filter((host) => !isSelf(host));
      if (usable.length > 0 || this.nameservers.length === 0) this.search = conf.search;
      if (usable.length > 0) this.nameservers = named;
      else if (named.length > 0)
        problem = `${this.path} names only dnsweir itself (${named.join(", ")}), which would be a loop.`;
      else problem = `${this.path} has no usable nameserver.`;
    } catch (error) {
      problem = messageOf(error);
    }
    if (needed && problem && problem !== this.problem) {
      const outcome =
        this.nameservers.length > 0
          ? "keeping the last good nameservers"
          : "waiting for it to change, or set --upstream";
      this.log.warn({ reason: problem }, `resolv.conf gives no nameserver: ${outcome}`);
    }
    this.problem = problem;
  }

  /** The stub would add a hop, cannot be reached from a pod, and may be set to ask dnsweir in turn. */
  private behindStub({ nameservers }: ResolvConf): string[] {
    if (!nameservers.some((host) => RESOLVED_STUBS.has(host))) return nameservers;
    try {
      const real = parseResolvConf(readTextFile(this.resolvedPath, "resolv.conf")).nameservers;
      return [...new Set(nameservers.flatMap((host) => (RESOLVED_STUBS.has(host) ? real : host)))];
    } catch {
      return nameservers;
    }
  }
}
