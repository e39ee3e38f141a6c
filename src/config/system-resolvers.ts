import { messageOf } from "../base/errors.js";
import type { Logger } from "../base/logger.js";
import { type ResolvConf, parseResolvConf } from "./resolv-conf.js";
import { readTextFile } from "../base/text-file.js";
import { RESOLVED_STUBS } from "../net/address.js";

/** Where systemd-resolved lists the servers behind its stub. */
export const RESOLVED_CONF = "/run/systemd/resolve/resolv.conf";
/** libc itself stops at three nameservers, and kubelet at 32 suffixes. */
const MAX_NAMESERVERS = 16;
const MAX_SUFFIXES = 64;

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
      const named = this.behindStub(conf).slice(0, MAX_NAMESERVERS);
      const usable = named.filter((host) => !isSelf(host));
      if (usable.length > 0 || this.nameservers.length === 0) this.search = conf.search.slice(0, MAX_SUFFIXES);
      if (usable.length > 0) this.nameservers = named;
      else problem = this.whyNone(conf, named);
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

  private whyNone({ nameservers, unusable }: ResolvConf, named: string[]): string {
    const { path, resolvedPath } = this;
    if (named.length > 0) return `${path} names only dnsweir itself (${named.join(", ")}), which would be a loop.`;
    if (nameservers.length > 0) return `${path} names systemd-resolved, and ${resolvedPath} has no usable nameserver.`;
    const hint = unusable.length > 0 ? `: ${JSON.stringify(unusable[0].slice(0, 64))} is not an IP address` : "";
    return `${path} has no usable nameserver${hint}.`;
  }

  /** The stub would add a hop, cannot be reached from a pod, and may be set to ask dnsweir in turn. */
  private behindStub({ nameservers }: ResolvConf): string[] {
    if (!nameservers.some((host) => RESOLVED_STUBS.includes(host))) return nameservers;
    try {
      const real = parseResolvConf(readTextFile(this.resolvedPath, "resolv.conf")).nameservers;
      return [...new Set(nameservers.flatMap((host) => (RESOLVED_STUBS.includes(host) ? real : host)))];
    } catch {
      return nameservers;
    }
  }
}
