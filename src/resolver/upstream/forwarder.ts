// Takes each flight from its first send to its end: resends, the next server, TCP after truncation.
// There are no promises or closures on the UDP path, and one shared timer. No flight ends within the call that
// starts it, so a caller can always add its waiter first.
import { KEY_QUESTION, type Key, WITH_DO } from "../cache/key.js";
import { codeOf, messageOf } from "../../base/errors.js";
import type { Loop } from "../../base/loop.js";
import type { Datagrams } from "../../net/datagrams.js";
import { CLASSIC_UDP, FLAGS, HEADER, ID, MAX_MESSAGE, REFUSED, TC } from "../../wire/constants.js";
import { Name } from "../../wire/name.js";
import { Packet } from "../../wire/packet.js";
import { Reply } from "../../wire/reply.js";
import { type Flight, Flights, type Waiter } from "./flights.js";
import { Health, type HealthParts } from "./health.js";
import { Port, type PortHandler } from "./ports.js";
import type { QueryWriter } from "./queries.js";
import { classify, mayRejectEdns } from "./replies.js";
import type { Route } from "./route.js";
import type { Failure, Server } from "./server.js";
import {
  EDNS_TRUST_MS,
  PATIENT_MS,
  PLAIN_MS,
  RESEND_MS,
  RETRY_MS,
  SECOND_OPINION_MS,
  SILENT_MS,
  STREAM_SILENT_MS,
  UNREACHABLE_MS,
} from "./timeouts.js";

export interface Outcomes {
  /** The flight has ended: with a reply that says whether the name exists, or with none. */
  learn(flight: Flight, reply: Reply | undefined): void;
  /** The wait is over. Without a reply, the flight has failed or the waiter's own time is up. */
  wake(waiter: Waiter, reply: Reply | undefined): void;
}

export interface ForwarderParts extends HealthParts {
  datagrams: Datagrams;
  writer: QueryWriter;
  outcomes: Outcomes;
}

export class Forwarder implements PortHandler {
  private readonly flights = new Flights();
  private readonly query = new Packet(CLASSIC_UDP);
  private readonly streamed = new Packet(MAX_MESSAGE);
  private readonly reply = new Reply();
  private readonly name = new Name();
  private readonly health: Health;
  private readonly loop: Loop;

  constructor(private readonly parts: ForwarderParts) {
    this.loop = parts.loop;
    this.health = new Health(parts, this.flights, (flight) => this.advance(flight));
    this.loop.addTask(() => Math.min(this.health.tick(), this.tick()));
  }

  /** The flight for this key: one under way, or else a new one. Undefined if the client is over its budget. */
  join(key: Key, route: Route, client: number): Flight | undefined {
    const running = this.flights.withKey(key);
    if (running !== undefined || this.flights.full || !route.flights.take(client)) return running;
    const flight = this.flights.add(key, route);
    flight.client = client;
    flight.startedAt = this.loop.now;
    const { settings } = this.parts.router;
    if (settings.hasTimeouts) flight.timeoutMs = settings.timeoutMs(this.nameOf(flight)) ?? 0;
    if (flight.timeoutMs > 0) flight.limitMs = flight.timeoutMs * Math.max(route.servers.length, 1);
    if (this.health.cameBack(key, route)) flight.spent.push(...route.servers);
    this.advance(flight);
    return flight;
  }

  /** False if the client is over its budget. */
  wait(flight: Flight, waiter: Waiter): boolean {
    if (!flight.route.waiting.take(waiter.clientHash)) return false;
    flight.addWaiter(waiter);
    this.loop.wakeAt(waiter.wakeAt);
    return true;
  }

  markDown(server: Server, cause: Failure, reason?: string): void {
    this.health.markDown(server, cause, reason);
  }

  onDatagram(port: Port, packet: Packet, cut: boolean): void {
    const flight = packet.length < HEADER ? undefined : this.flights.withId(packet.get16(ID));
    // A reply to a resend may come after the flight has ended.
    if (flight === undefined || !flight.leftFrom(port)) return;
    if (cut) packet.set16(FLAGS, packet.get16(FLAGS) | TC);
    this.onMessage(flight, port.server, packet, false);
  }

  onUnreachable(port: Port, code: string): void {
    this.markDown(port.server, "unreachable", code);
    for (let i = 0; i < this.flights.size; i++) {
      const flight = this.flights.all[i];
      if (flight.server !== port.server || !flight.leftFrom(port)) continue;
      flight.unreachable = true;
      this.advance(flight);
    }
  }

  /** Gives up on the present server, and asks the next. */
  private advance(flight: Flight): void {
    const { route, spent, checks } = flight;
    if (flight.server) spent.push(flight.server);
    const server = checks ? (spent.length === 0 ? checks : undefined) : route.pick(spent, this.isLocal(flight));
    if (server !== undefined) return this.begin(flight, server);
    flight.server = undefined;
    flight.unreachable ||= route.awaitsLoopCheck(spent);
    this.lookAgain(flight, this.mayRetry(flight) ? RETRY_MS : 0);
  }

  private begin(flight: Flight, server: Server): void {
    flight.server = server;
    flight.serverSince = this.loop.now;
    flight.sends = 0;
    flight.doubt = undefined;
    flight.plain = server.plainUntil > this.loop.now && !flight.checks && (flight.key.dnssecFlags & WITH_DO) === 0;
    flight.stream = server.spec.protocol !== "udp";
    this.send(flight, server);
  }

  private send(flight: Flight, server: Server): void {
    const { query } = this;
    this.parts.writer.write(query, flight, server);
    server.queries++;
    const sends = ++flight.sends;
    if (flight.stream) {
      this.lookAgain(flight, sends === 1 ? RESEND_MS : STREAM_SILENT_MS);
      return this.sendOverLink(flight, server);
    }
    this.lookAgain(flight, sends === 1 ? RESEND_MS : sends === 2 ? SILENT_MS - RESEND_MS : PATIENT_MS);
    try {
      const port = Port.take(server, this.parts.datagrams, this, this.loop);
      flight.ports[flight.portCount++] = port;
      port.socket.send(query, undefined);
    } catch (error) {
      this.markDown(server, "unreachable", codeOf(error) ?? messageOf(error));
      flight.unreachable = true;
      this.advance(flight);
    }
  }

  private sendOverLink(flight: Flight, server: Server): void {
    const { generation } = flight;
    server.link.send(this.query.bytes.slice(0, this.query.length), (result) =>
      this.loop.turn(() => {
        if (flight.generation !== generation) return;
        if (result instanceof Error) this.onLinkFailure(flight, server, result);
        else if (result.length >= HEADER) this.onMessage(flight, server, this.streamed.load(result), true);
      }),
    );
  }

  private onLinkFailure(flight: Flight, server: Server, error: Error): void {
    if (flight.server !== server) return;
    if (flight.doubt !== "closed") {
      flight.doubt = "closed";
      return this.send(flight, server);
    }
    // A server whose TCP is broken still answers all that fits a datagram.
    if (server.spec.protocol === "udp") server.failures.connection++;
    else this.markDown(server, "connection", error.message);
    flight.unreachable ||= server.spec.protocol !== "udp";
    this.advance(flight);
  }

  private onMessage(flight: Flight, server: Server, message: Packet, overStream: boolean): void {
    const kind = classify(message, flight.key, overStream, this.reply);
    const { rcode } = this.reply;
    if (kind === "mismatch" || kind === "malformed") {
      server.failures[kind]++;
      if (kind === "malformed" && flight.server === server) flight.doubt = "garbage";
      return;
    }
    server.heardAt = this.loop.now;
    if (overStream) server.linkAliveAt = this.loop.now;
    if (flight.server === server) server.timed(rcode, ((this.loop.now - flight.serverSince) * 1000) | 0);
    if (kind !== "truncated" && this.failsOver(flight, server, rcode)) return this.advance(flight);
    if (kind === "answer") return this.succeed(flight, server);
    // What a server that was given up on says now counts only if it is an answer.
    if (flight.server !== server) return;
    if (kind === "truncated") {
      if (flight.stream) return;
      flight.stream = true;
      this.send(flight, server);
    } else if (mayRejectEdns(rcode) && !flight.plain) {
      server.failures["no-edns"]++;
      flight.plain = true;
      this.send(flight, server);
    } else if (flight.checks) {
      this.health.checkRejected(server, rcode);
      this.finish(flight, undefined, false);
    } else if (rcode === REFUSED) {
      this.markDown(server, "refused");
      this.health.check(server, flight.route);
      this.advance(flight);
    } else if (kind === "remark") {
      this.finish(flight, this.reply, false);
    } else {
      this.onFailure(flight, server);
    }
  }

  private succeed(flight: Flight, server: Server): void {
    const { reply } = this;
    const { route, spent } = flight;
    // That it serves its own names does not show that it serves the rest again.
    if (flight.checks || !(server.rejects && route.hasOther(server, spent) && this.isLocal(flight)))
      this.health.answered(flight, server);
    if (flight.server === server) this.noteEdns(flight, server);
    const { settings, cluster } = this.parts.router;
    const ceiling = reply.negative && route.standsIn(server, spent) ? 5 : 0x3fff_ffff;
    settings.limitTtls(reply, this.nameOf(flight), route === cluster, ceiling);
    if (reply.get16(FLAGS) & TC) reply.ttl = 0;
    this.finish(flight, reply, true);
  }

  private noteEdns({ plain, checks, route }: Flight, server: Server): void {
    const { now } = this.loop;
    if (!plain) {
      server.ednsAt = now;
      server.plainUntil = -Infinity;
    } else if (server.plainUntil <= now && server.ednsAt + EDNS_TRUST_MS <= now) {
      server.plainUntil = now + PLAIN_MS;
      // A check has EDNS, and undoes this if the fault was the name's.
      if (!checks) this.health.check(server, route);
    }
  }

  private failsOver(flight: Flight, server: Server, rcode: number): boolean {
    const { settings } = this.parts.router;
    if (!settings.hasFailover || flight.checks || flight.server !== server) return false;
    return settings.failsOver(this.nameOf(flight), rcode) && flight.route.hasOther(server, flight.spent);
  }

  /** Only worked out while it matters. */
  private isLocal(flight: Flight): boolean {
    return flight.route.hasRejecter && this.parts.router.isLocal(this.nameOf(flight));
  }

  private nameOf({ key }: Flight): Name {
    this.name.read(key.bytes, KEY_QUESTION, key.questionEnd);
    return this.name;
  }

  /** A SERVFAIL may be right, as for a bad signature. The next server is asked only if this one fails a check too. */
  private onFailure(flight: Flight, server: Server): void {
    server.failures.servfail++;
    if (!flight.route.hasOther(server, flight.spent)) return this.finish(flight, undefined, false);
    flight.doubt = "servfail";
    this.health.check(server, flight.route);
    server.suspect = true;
    this.lookAgain(flight, SECOND_OPINION_MS);
  }

  private onDue(flight: Flight): void {
    const { server } = flight;
    if (this.loop.now >= flight.startedAt + flight.limitMs) return this.finish(flight, undefined, false);
    if (server === undefined) {
      if (!this.mayRetry(flight)) return this.finish(flight, undefined, false);
      flight.spent.length = 0;
      flight.unreachable = false;
      return this.advance(flight);
    }
    if (flight.timeoutMs > 0 && this.loop.now >= flight.serverSince + flight.timeoutMs) return this.advance(flight);
    if (flight.doubt === "servfail") return server.down ? this.advance(flight) : this.finish(flight, undefined, false);
    const patience = flight.serverSince + STREAM_SILENT_MS - this.loop.now;
    if (!flight.stream || patience <= 0) return this.onTimeout(flight, server);
    // A stream loses nothing, so there is no resend yet. A check tells a slow name from a dead connection.
    if (server.heardAt < flight.serverSince) this.health.check(server, flight.route);
    this.lookAgain(flight, patience);
  }

  private onTimeout(flight: Flight, server: Server): void {
    const { route, spent } = flight;
    const { now } = this.loop;
    const silent = server.heardAt < flight.serverSince;
    const overdue = flight.sends > 1 || server.spec.protocol !== "udp";
    if (silent && overdue) this.markDown(server, "timeout");
    else server.failures.timeout++;
    // A dead connection gives no sign. Once one flight has found it silent, the others need not drop the new one.
    if (flight.stream && server.linkAliveAt < flight.serverSince) {
      server.linkAliveAt = now;
      server.link.reset();
    }
    if (flight.checks) {
      return this.health.isOutdated(server) ? this.finish(flight, undefined, false) : this.send(flight, server);
    }
    if (!route.servers.includes(server)) return this.advance(flight);

    // A check's answer tells a slow name from a silent server.
    const hasOther = route.hasOther(server, spent);
    if (overdue && (silent || hasOther) && server.servedAt < flight.serverSince) server.suspect = true;
    if (server.down === undefined && (silent || server.suspect)) this.health.check(server, route);
    const hopeless =
      server.down !== undefined || flight.doubt === "garbage" || (flight.stream && server.spec.protocol === "udp");
    if (hopeless && hasOther) this.advance(flight);
    else this.send(flight, server);
  }

  private mayRetry(flight: Flight): boolean {
    const waitingHelps = !flight.checks && (flight.unreachable || flight.route.servers.length === 0);
    return waitingHelps && this.loop.now < flight.startedAt + UNREACHABLE_MS;
  }

  private lookAgain(flight: Flight, ms: number): void {
    flight.dueAt = Math.min(this.loop.now + ms, flight.startedAt + flight.limitMs);
    if (flight.timeoutMs > 0 && flight.server)
      flight.dueAt = Math.min(flight.dueAt, flight.serverSince + flight.timeoutMs);
    this.loop.wakeAt(flight.dueAt);
  }

  private finish(flight: Flight, reply: Reply | undefined, conclusive: boolean): void {
    const { route, checks } = flight;
    const { outcomes } = this.parts;
    if (checks) {
      this.health.checkEnded(checks);
    } else {
      route.flights.release(flight.client);
      outcomes.learn(flight, conclusive ? reply : undefined);
    }
    let waiter = flight.takeWaiters();
    this.flights.remove(flight);
    while (waiter !== undefined) {
      const { next } = waiter;
      route.waiting.release(waiter.clientHash);
      outcomes.wake(waiter, reply);
      waiter = next;
    }
  }

  /** From the back, since a flight that ends is replaced by the last. */
  private tick(): number {
    const { flights, loop } = this;
    let next = Infinity;
    for (let i = flights.size - 1; i >= 0; i--) {
      const flight = flights.all[i];
      const { generation } = flight;
      if (flight.dueAt <= loop.now) this.onDue(flight);
      if (flight.generation !== generation) continue;
      next = Math.min(next, flight.dueAt);
      for (let waiter = flight.takeWaiters(); waiter !== undefined;) {
        const following = waiter.next;
        if (waiter.wakeAt > loop.now) {
          flight.addWaiter(waiter);
          next = Math.min(next, waiter.wakeAt);
        } else {
          flight.route.waiting.release(waiter.clientHash);
          this.parts.outcomes.wake(waiter, undefined);
        }
        waiter = following;
      }
    }
    return next;
  }
}
