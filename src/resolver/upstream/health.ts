// Which servers are passed over, and the checks that tell a bad name from a bad server, and bring a server back.
import { KEY_QUESTION, Key } from "../cache/key.js";
import type { Loop } from "../../base/loop.js";
import { IN, NS, QUESTION_FIXED, REFUSED } from "../../wire/constants.js";
import type { Hasher } from "../../wire/hash.js";
import { Name, nameText } from "../../wire/name.js";
import type { Flight, Flights } from "./flights.js";
import type { Route } from "./route.js";
import type { Router } from "./router.js";
import type { Failure, Server } from "./server.js";
import { CHECK_MS, CHECK_NAME_MS, LOOP_CHECK_MS } from "./timeouts.js";

/** One would do, but other looping names that are still on their way can spoil it. */
const LOOP_CHECKS = 3;

export interface HealthParts {
  loop: Loop;
  router: Router;
  hasher: Hasher;
  /** The label of names that cannot exist. */
  nonceLabel: Name;
}

export class Health {
  private readonly name = new Name();
  private readonly key = new Key();

  /** A check is a flight like any other, which `launch` sends on its way. */
  constructor(
    private readonly parts: HealthParts,
    private readonly flights: Flights,
    private readonly launch: (flight: Flight) => void,
  ) {}

  markDown(server: Server, cause: Failure, reason?: string): void {
    const { loop } = this.parts;
    server.failures[cause]++;
    if (cause === "loop" && server.down !== "loop") {
      // The loop may be one name's alone, which a check shows at once.
      server.loopChecks = LOOP_CHECKS;
      server.checkAt = loop.now;
    }
    server.markDown(cause, loop.now, reason);
    if (!server.checking) loop.wakeAt(server.checkAt);
  }

  /**
   * Outside, a check asks for the root. Cluster DNS would pass that on and seem down with its own upstream, so a
   * zone's server is asked for a made-up name in the zone. So is one that is suspect: it may have the root in its
   * cache, or get it from us.
   */
  check(server: Server, route: Route): void {
    const { loop, hasher } = this.parts;
    if (server.checking || this.flights.full || (server.down === "loop" && server.checkAt > loop.now)) return;
    const name = this.name.clear();
    server.checkIsDeep = route.zone.labels > 0 || server.down === "loop" || server.suspect;
    if (server.checkIsDeep)
      name.append(Name.of(`${this.stemOf(server)}${Math.floor(loop.now / CHECK_NAME_MS) % 1000}`));
    name.append(route.zone);
    const flight = this.flights.add(this.key.set(hasher, route.id, name, NS, IN, 0, undefined), route);
    server.checking = true;
    server.loopSigns = server.failures.loop;
    flight.checks = server;
    flight.startedAt = loop.now;
    this.launch(flight);
  }

  /** Whether a client's query is a check of ours. That shows a loop even through a resolver that drops the tag. */
  cameBack(key: Key, route: Route): boolean {
    if (key.get16(key.questionEnd - QUESTION_FIXED) !== NS || route === this.parts.router.cluster) return false;
    const text = nameText(key.bytes, KEY_QUESTION, key.questionEnd);
    const server = route.servers.find((known) => text.startsWith(this.stemOf(known)));
    if (server) this.markDown(server, "loop");
    return server !== undefined;
  }

  /** Whether the server's check asks for the root, when the answer to that would no longer clear it. */
  isOutdated(server: Server): boolean {
    return (server.suspect || server.down === "loop") && !server.checkIsDeep;
  }

  /** The server has said whether the flight's name exists. */
  answered(flight: Flight, server: Server): void {
    // Only a check that did not come back to us shows that a loop is gone.
    if (server.down === "loop" && !(flight.checks && server.loopSigns === server.failures.loop)) return;
    if (flight.checks && this.isOutdated(server)) return;
    if (!flight.checks) server.servedAt = this.parts.loop.now;
    server.suspect = false;
    server.markUp(!flight.checks);
  }

  /** Some servers refuse the root and serve the rest. That is a sign of life, unless refusing is why it is down. */
  checkRejected(server: Server, rcode: number): void {
    if (rcode !== REFUSED) this.markDown(server, "servfail");
    else if (server.down === "refused" || server.down === "loop") this.markDown(server, server.down);
    else server.markUp(false);
  }

  checkEnded(server: Server): void {
    const { loop } = this.parts;
    server.checking = false;
    const looping = server.down === "loop";
    if (looping && server.loopChecks > 0) server.loopChecks--;
    const soon = looping ? server.loopChecks > 0 : this.isOutdated(server);
    server.checkAt = loop.now + (soon ? 0 : looping ? LOOP_CHECK_MS : CHECK_MS);
    if (server.down === undefined) return;
    server.failedChecks++;
    loop.wakeAt(server.checkAt);
  }

  /** Starts the checks that are due, and returns when the next is. */
  tick(): number {
    const { loop, router } = this.parts;
    let next = Infinity;
    for (const route of router.routes) {
      for (const server of route.servers) {
        if (server.down === undefined || server.checking) continue;
        if (server.checkAt <= loop.now) this.check(server, route);
        else next = Math.min(next, server.checkAt);
      }
    }
    return next;
  }

  private stemOf(server: Server): string {
    return `${this.parts.nonceLabel.toString()}-${(server.id >>> 0).toString(16)}-`;
  }
}
