// Puts together the parts that one thread serves with. None of them depends on the config.
import { Facts } from "./cache/facts.js";
import { ServiceChanges } from "./cache/service-changes.js";
import { openEvidence } from "../firewall/evidence-memory.js";
import { heldEntry } from "./fetcher.js";
import type { Identity } from "./identity.js";
import type { Loop } from "../base/loop.js";
import type { Addon } from "../net/addon.js";
import type { Datagrams, Receiver } from "../net/datagrams.js";
import { DgramDatagrams } from "../net/dgram-datagrams.js";
import { NativeDatagrams } from "../net/native-datagrams.js";
import { Pipeline, type PipelineParts } from "./pipeline.js";
import { Judge } from "./judge.js";
import { Prober } from "./prober.js";
import { Probes } from "./probes.js";
import { Listeners } from "./server/listeners.js";
import type { Query } from "./server/query.js";
import { TcpServer } from "./server/tcp.js";
import { Counters } from "./metrics/counters.js";
import type { Logger } from "../base/logger.js";
import { Forwarder, type ForwarderParts, type Outcomes } from "./upstream/forwarder.js";
import { QueryWriter } from "./upstream/queries.js";
import { Router } from "./upstream/router.js";
import { Hasher } from "../wire/hash.js";
import { Name } from "../wire/name.js";

export interface Assembly extends PipelineParts {
  pipeline: Pipeline;
  probes: Probes;
  datagrams: Datagrams;
  tcp: TcpServer;
  listeners: Listeners;
}

/** `clients` takes queries as a listening socket's receiver does. Call it within a turn of the loop. */
export type MakeDatagrams = (loop: Loop, clients: Receiver) => Datagrams;

/** Without an addon, node:dgram moves the datagrams. */
export function assemble(
  identity: Identity,
  loop: Loop,
  log: Logger,
  addon: Addon | undefined,
  makeDatagrams?: MakeDatagrams,
): Assembly {
  const hasher = new Hasher(identity.key[0], identity.key[1]);
  const nonceLabel = Name.of(identity.nonceLabel);
  const writer = new QueryWriter(hasher, identity.tag);
  const router = new Router(hasher, log, loop.clock);

  // TCP goes first at the end of a turn: the queries that it takes up there have datagrams to send.
  const tcp = new TcpServer(loop, (message, peer, channel) => pipeline.receive(message, peer, channel, "tcp"));
  loop.atEndOfTurn(() => tcp.finishTurn());
  const receiver: Receiver = {
    receive: (packet, peer, socket) => void pipeline.receive(packet, peer, socket, "udp"),
    // A reply that cannot be sent is a lost packet, and its client will ask again.
    fail: (code) => log.debug({ code }, "a reply could not be sent"),
  };
  const datagrams =
    makeDatagrams?.(loop, receiver) ?? (addon ? new NativeDatagrams(addon, loop) : new DgramDatagrams(loop));

  const outcomes: Outcomes = {
    learn: (flight, reply) => pipeline.learn(flight, reply),
    wake: (waiter, reply) => pipeline.wake(waiter as Query, reply),
  };
  const cached: ForwarderParts["cached"] = (key) => heldEntry(key, pipeline.plan);
  const forwarder = new Forwarder({ loop, log, cached, datagrams, router, hasher, writer, nonceLabel, outcomes });
  const evidence = {
    ...openEvidence(identity.evidence, hasher, loop.time),
    facts: new Facts(hasher, loop.time),
    changes: new ServiceChanges(hasher, loop),
    loop,
    hasher,
    router,
    forwarder,
    nonceLabel,
  };
  const prober = new Prober(evidence);
  const probes = new Probes(evidence, prober);
  const parts = { ...evidence, writer, probes, judge: new Judge(evidence, prober), counters: new Counters() };
  const pipeline: Pipeline = new Pipeline(parts);
  return { ...parts, pipeline, datagrams, tcp, listeners: new Listeners(datagrams, addon, receiver, tcp) };
}
