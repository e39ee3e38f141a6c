// The checks, in order. They ask only the nameservers of the resolv.conf.
import type { ResolvConf } from "../../config/resolv-conf.js";
import { A } from "../../wire/constants.js";
import { type Reply, ask } from "./client.js";
import { checkNamespaces, checkReverse } from "./cluster-checks.js";
import { MAX_NAMESERVERS, checkFile } from "./file-checks.js";
import { checkSearch } from "./search-checks.js";
import { checkClusterView, checkServer, probeServer } from "./server-checks.js";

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

/** What `--json` prints. */
export interface Diagnosis {
  /** Whether no finding is a problem. */
  ok: boolean;
  resolvConf: string;
  place: Setting["place"];
  nameservers: string[];
  search: string[];
  ndots: number;
  clusterDomain: string;
  /** Problems first. */
  findings: Finding[];
  passed: string[];
  skipped: string[];
  queries: number;
}

export async function examine(setting: Setting): Promise<Diagnosis> {
  const { path, conf, place, clusterDomain } = setting;
  const exam = new Exam(setting);
  checkFile(exam);
  const servers = await Promise.all(conf.nameservers.slice(0, MAX_NAMESERVERS).map((each) => probeServer(exam, each)));
  for (const server of servers) checkServer(exam, server);
  const alive = servers.filter((server) => server.alive);
  if (alive.length > 0) await checkClusterView(exam, alive);
  else exam.skipped.push("The search list and the cluster, because no nameserver answers");
  for (const server of alive) await checkSearch(exam, server);

  const clusterDns = alive.find((server) => server.apiAddress);
  if (clusterDns) {
    await checkReverse(exam, clusterDns.address, clusterDns.apiAddress!);
    await checkNamespaces(exam, clusterDns.address);
  } else if (alive.length > 0) {
    exam.skipped.push("Reverse names and namespaces, which need cluster DNS: run this in an ordinary pod too");
  }

  const problems = exam.findings.filter(({ severity }) => severity === "problem");
  return {
    ok: problems.length === 0,
    resolvConf: path,
    place,
    nameservers: conf.nameservers,
    search: conf.search,
    ndots: conf.ndots,
    clusterDomain,
    findings: [...problems, ...exam.findings.filter(({ severity }) => severity === "note")],
    passed: [...new Set(exam.passed)],
    skipped: [...new Set(exam.skipped)],
    queries: exam.queries,
  };
}
