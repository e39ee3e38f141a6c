// What the checks share: where they run, how they ask, and what they have found.
import { randomBytes } from "node:crypto";
import type { ResolvConf } from "../../config/resolv-conf.js";
import { A } from "../../wire/constants.js";
import { type Reply, ask } from "./client.js";

export interface Setting {
  /** The path of the resolv.conf. */
  path: string;
  conf: ResolvConf;
  /** A `host-pod` has the node's resolv.conf: it is on the host network, or has `dnsPolicy: Default`. */
  place: "pod" | "host-pod" | "node";
  clusterDomain: string;
  port: number;
  timeoutMs: number;
}

export interface Finding {
  /** Stable, for scripts. */
  id: string;
  /** A problem was seen to happen, and makes the command exit 1. A note is a cost, or a risk. */
  severity: "problem" | "note";
  title: string;
  cause: string;
  cure: string;
}

export class Exam {
  readonly findings: Finding[] = [];
  readonly passed: string[] = [];
  /** What could not be checked from here, and why. */
  readonly skipped: string[] = [];
  queries = 0;

  constructor(readonly setting: Setting) {}

  ask(server: string, name: string, type = A, klass?: number): Promise<Reply> {
    this.queries++;
    return ask({ host: server, port: this.setting.port }, { name, type, klass }, this.setting.timeoutMs);
  }

  /** A fault that several nameservers show is reported once. */
  report(finding: Finding): void {
    if (!this.findings.some(({ title }) => title === finding.title)) this.findings.push(finding);
  }

  isClusterSuffix(suffix: string): boolean {
    return `.${suffix}`.endsWith(`.${this.setting.clusterDomain}`);
  }
}

/** A label that no zone holds and no cache has seen. */
export function madeUp(): string {
  return `dnsweir-${randomBytes(6).toString("hex")}`;
}

/** Whether the server said what it knows of the name, as against failing. */
export function isAnswer({ status }: Reply): boolean {
  return status === "NOERROR" || status === "NXDOMAIN";
}

/** Whether nothing came back from the server. */
export function isSilence({ status }: Reply): boolean {
  return status === "timeout" || status === "closed" || status === "unreachable";
}

/** The outcome as words that follow "got". */
export function outcome(reply: Reply): string {
  return isSilence(reply) ? "no reply" : reply.status === "malformed" ? "a malformed reply" : reply.status;
}

export const POINT_KUBELET = "Set resolvConf in kubelet's config to";
export const RESTART = "then restart kubelet and the CoreDNS pods";
