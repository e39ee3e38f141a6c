import { connect } from "node:net";
import { type ServerSpec, serverLabel } from "../../config/values.js";
import { Histogram } from "../metrics/families.js";
import type { Logger } from "../../base/logger.js";
import type { Link } from "./link.js";
import type { Port } from "./ports.js";
import { StreamLink } from "./stream-link.js";

/** Why an attempt came to nothing. Each cause has its own counter. */
export type Failure =
  | "timeout"
  | "unreachable"
  | "refused"
  | "servfail"
  | "malformed"
  | "mismatch"
  | "no-edns"
  | "connection"
  | "loop";

/** A server that flaps is reported this often at most. */
const REPORT_MS = 60_000;
/** One refusal may be about the name. This many in a row are about us. */
const RUN_OF_REFUSALS = 3;

/** One upstream of one route: how to reach it, how it is doing, and its counters. */
export class Server {
  readonly label: string;
  /** Why it is passed over, while it is. */
  down: Failure | undefined = undefined;
  /** When it last sent a reply of any kind. */
  heardAt = -Infinity;
  /** When it last answered for a client. */
  servedAt = -Infinity;
  /** When its connection last brought a reply, or was replaced for bringing none. */
  linkAliveAt = -Infinity;
  /** Whether it has failed a client since it last served one, so that an answer for the root does not clear it. */
  suspect = false;
  /** Whether a check is under way, and whether that asks for a made-up name. */
  checking = false;
  checkIsDeep = false;
  checkAt = -Infinity;
  /** After a sign of a loop: the checks left to show that only some name loops, and the signs when the latest began. */
  loopChecks = 0;
  loopSigns = 0;
  /** When it last answered a query that had EDNS. */
  ednsAt = -Infinity;
  /** Until when it is asked without EDNS, having rejected it. */
  plainUntil = -Infinity;
  /** Whether it is told each client's address. */
  subnet = false;
  /** Its newest source port, and how many are open. */
  port: Port | undefined = undefined;
  ports = 0;
  /** The time up to which its allowance of new ports is spent. */
  portsSpentUntil = -Infinity;

  queries = 0;
  failedChecks = 0;
  readonly failures: Record<Failure, number> = {
    timeout: 0,
    unreachable: 0,
    refused: 0,
    servfail: 0,
    malformed: 0,
    mismatch: 0,
    "no-edns": 0,
    connection: 0,
    loop: 0,
  };
  /** Microseconds to the reply, by rcode. */
  readonly durations: (Histogram | undefined)[] = [];

  private refusals = 0;
  private readonly reportedAt = new Map<Failure, number>();
  private reportedDown = false;

  /** `id` is the same in every worker. `link` is its encrypted transport; without one it is reached by TCP. */
  constructor(
    readonly spec: ServerSpec,
    readonly route: string,
    readonly id: number,
    private readonly log: Logger,
    public link: Link = new StreamLink(() => connect({ host: spec.host, port: spec.port })),
  ) {
    this.label = serverLabel(spec);
  }

  /** Whether it is down for turning queries away. It does that at once, and may still serve its own names. */
  get rejects(): boolean {
    return this.down === "refused" || this.down === "servfail";
  }

  timed(rcode: number, microseconds: number): void {
    (this.durations[rcode & 0xf] ??= new Histogram()).observe(microseconds);
  }

  /** It gave a usable reply. */
  markUp(toClient: boolean): void {
    if (toClient) this.refusals = 0;
    if (this.down === undefined) return;
    this.down = undefined;
    if (this.reportedDown) this.log.info({ upstream: this.label, route: this.route }, "upstream is back");
    this.reportedDown = false;
  }

  markDown(cause: Failure, now: number, reason?: string): void {
    if (this.down === "loop" && cause !== "loop") return;
    this.down = cause;
    if (cause === "refused" && ++this.refusals !== RUN_OF_REFUSALS) return;
    if (
      now - (this.reportedAt.get(cause) ?? -Infinity) < REPORT_MS ||
      (this.reportedDown && this.reportedAt.has(cause))
    )
      return;
    this.reportedAt.set(cause, now);
    this.reportedDown = true;
    this.log.warn({ upstream: this.label, route: this.route, cause, reason }, downMessage(cause));
  }
}

function downMessage(cause: Failure): string {
  if (cause === "loop") {
    return "forwarding loop: this upstream leads back to dnsweir, and is set aside. Point one of the two at a real resolver";
  }
  if (cause === "refused") {
    return (
      "upstream keeps answering REFUSED. A Pi-hole does that past its rate limit, 1000 queries a minute from one " +
      "client, and dnsweir is one client: raise dns.rateLimit.count there. Otherwise, check whom it allows to ask"
    );
  }
  return "upstream is down";
}
