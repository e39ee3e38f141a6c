// A proxy of its own for one explanation: the real pipeline, firewall and upstreams, with no listener. It has its own
// walks, facts, cache and counters, so a proxy that serves beside it is not disturbed.
import { type Config, resolveConfig } from "../../config/config.js";
import { Engine } from "../../resolver/engine.js";
import { Policies } from "../../firewall/policy.js";
import { Shortcut } from "../../firewall/shortcut.js";
import { NO_RULE, type Verdict } from "../../firewall/verdict.js";
import { type Identity, createIdentity } from "../../resolver/identity.js";
import { SYSTEM_CLOCK } from "../../base/loop.js";
import { type Endpoint, addressBytes, addressText, parseCidr } from "../../net/address.js";
import { PEER_WORDS } from "../../net/datagrams.js";
import { reaches } from "../../net/own-addresses.js";
import type { RuntimeConfig } from "../../resolver/runtime-config.js";
import { StaticAnswers } from "../../resolver/server/static-answers.js";
import type { Query } from "../../resolver/server/query.js";
import { SILENT } from "../../base/logger.js";
import type { Route } from "../../resolver/upstream/route.js";
import type { Router } from "../../resolver/upstream/router.js";
import * as wire from "../../wire/constants.js";
import { rcodeName, typeName } from "../../wire/mnemonics.js";
import { Name, nameText } from "../../wire/name.js";
import { Packet } from "../../wire/packet.js";
import { firstRecord, skipRecord } from "../../wire/reply.js";
import type { Fact, Reply } from "./explanation.js";
import { Trace, TracedFirewall } from "./trace.js";

/** One table serves all explanations, each as a client of its own on loopback: a new one would cost megabytes. */
const WALKS = createIdentity(1).evidence;
const CLIENTS = "127.0.0.0/8";
let opened = 0;

/** The server that dnsweir's own denials name. */
const OWN_SOA = Buffer.from(Name.of("dnsweir.invalid").bytes);
/** More than one walk and its probes need. */
const CACHE = { cacheEntries: 256, cacheBytes: 1 << 18 };
/** Where a name starts in the data of NS, CNAME, PTR, MX and SRV records. */
const NAME_OFFSETS: Readonly<Record<number, number | undefined>> = { 2: 0, 5: 0, 12: 0, 15: 2, 33: 6 };

export interface Judged {
  verdict: Verdict;
  evidence: Fact[];
  reply: Reply;
  /** The name that was looked up: another after a rewrite or the shortcut. */
  subject: string;
}

/** The proxy to imitate. `own` is where it listens, which is never asked. */
export interface Model {
  engine: Engine;
  identity: Identity;
  own: readonly Endpoint[];
}

export class Sandbox {
  /** Whether a reply has come from another dnsweir, such as the node's when this runs in a pod. */
  metAnother = false;
  private readonly client = addressBytes(`127.0.${(++opened >> 8) & 0xff}.${opened & 0xff}`);
  private readonly trace: Trace;
  private readonly judging: RuntimeConfig;
  private readonly plain: RuntimeConfig;

  private constructor(
    private readonly engine: Engine,
    { local, inventory }: RuntimeConfig,
  ) {
    const { pipeline, probes } = engine.parts;
    const { config, topology } = pipeline.plan;
    const trace = (this.trace = new Trace(probes, topology));
    const firewall = new TracedFirewall(topology, trace);
    const shortcut = new Shortcut(topology, firewall, trace);
    this.judging = { ...pipeline.plan, local, inventory, evidence: trace, firewall, shortcut };
    const policies = new Policies({ ...config, firewall: "off" });
    this.plain = { ...pipeline.plan, policies, local: new StaticAnswers(resolveConfig({})) };
  }

  /** An audit is shown as `enforce`, which is what it reports on. */
  static async open({ engine: model, identity, own }: Model, relay: boolean): Promise<Sandbox> {
    const { plan } = model.parts.pipeline;
    const { router } = model.parts;
    const specs = (route: Route | undefined): Config["upstream"] =>
      (route?.servers ?? []).map(({ spec }) => spec).filter((spec) => !reaches(spec, own));
    const stubs = router.routes.filter((route) => route !== router.outside && route !== router.cluster);
    const config: Config = {
      ...resolveConfig({ admin: "off", ...CACHE, prefetch: false }),
      // As the model has them now, after its resolv.conf.
      upstream: specs(router.outside),
      clusterDns: specs(router.cluster),
      zone: stubs.flatMap((route) => specs(route).map((spec): Config["zone"][number] => [route.zone, spec])),
      search: plan.topology.suffixes,
      clusterDomain: plan.config.clusterDomain,
      clusterCidr: plan.config.clusterCidr,
      tlsCa: plan.config.tlsCa,
      firewall: plan.config.firewall === "audit" ? "enforce" : plan.config.firewall,
      shortcut: plan.config.shortcut,
      catchAll: plan.config.catchAll,
      rule: plan.config.rule.map(([rule, mode]) => [rule, mode === "audit" ? "enforce" : mode]),
      allow: plan.config.allow,
      deny: plan.config.deny,
      relay: relay ? [parseCidr(CLIENTS) ?? []].flat() : [],
    };
    // With the model's tag, a query that cluster DNS passes back to the model is known there as its own.
    const engine = new Engine({
      identity: { ...identity, evidence: WALKS },
      clock: SYSTEM_CLOCK,
      log: SILENT,
      addon: undefined,
      first: false,
    });
    await engine.configure(config, []);
    return new Sandbox(engine, plan);
  }

  get plan(): RuntimeConfig {
    return this.judging;
  }

  get router(): Router {
    return this.engine.parts.router;
  }

  /** One query of the client's, as dnsweir serves it. */
  judge(name: Name, type: number): Promise<Judged> {
    return this.receive(this.judging, name, type);
  }

  /** Sends the name where it belongs, past the firewall, static hosts and rewrites. */
  async ask(name: Name, type: number): Promise<Reply> {
    return (await this.receive(this.plain, name, type)).reply;
  }

  close(): Promise<void> {
    return this.engine.close(0);
  }

  private async receive(plan: RuntimeConfig, name: Name, type: number): Promise<Judged> {
    const { pipeline, loop } = this.engine.parts;
    const peer = new Int32Array(PEER_WORDS);
    new Uint8Array(peer.buffer).set(this.client);
    const message = new Packet(wire.CLASSIC_UDP);
    for (const field of [0, wire.RD, 1, 0, 0, 0]) message.add16(field);
    message.addBytes(name.bytes, 0, name.length);
    message.add16(type);
    message.add16(wire.IN);
    this.trace.clear();

    let judged = { verdict: NO_RULE, subject: name.toString(), sentTo: undefined as Reply["sentTo"] };
    const observe = ({ verdict, subject, route }: Query): void => {
      judged = { verdict, subject: subject.toString(), sentTo: route && destination(route) };
    };
    pipeline.plan = { ...plan, observers: [{ observe }] };
    let isSigned = false;
    // The observer is called in the same turn as `send`.
    const reply = await new Promise<Reply>((resolve) => {
      const send = (packet: Packet): void => {
        isSigned = Buffer.from(packet.bytes.subarray(0, packet.length)).includes(OWN_SOA);
        resolve(readReply(packet));
      };
      loop.turn(() => pipeline.receive(message, peer, { send }, "tcp"));
    });
    const { verdict, subject, sentTo } = judged;
    this.metAnother ||= isSigned && sentTo !== undefined && plan === this.plain;
    return { verdict, subject, evidence: this.trace.facts, reply: { ...reply, sentTo } };
  }
}

export function destination({ name, servers }: Route): Reply["sentTo"] {
  return { route: name, servers: servers.map(({ label }) => label) };
}

function readReply(reply: Packet): Reply {
  const rcode = reply.get16(wire.FLAGS) & wire.RCODE;
  const records: string[] = [];
  for (let at = firstRecord(reply); records.length < reply.get16(wire.ANCOUNT); at = skipRecord(reply, at)) {
    const fixed = reply.skipName(at);
    const type = reply.get16(fixed + wire.TYPE);
    records.push(`${typeName(type)} ${dataText(reply, type, fixed + wire.RDATA, skipRecord(reply, at))}`);
  }
  const status = rcode === wire.NOERROR && records.length === 0 ? "NODATA" : rcodeName(rcode);
  return { status, records, basis: "asked" };
}

function dataText(reply: Packet, type: number, start: number, end: number): string {
  if (type === wire.A && end - start === 4) return reply.bytes.subarray(start, end).join(".");
  if (type === wire.AAAA && end - start === 16) return addressText(reply.bytes, start);
  const offset = NAME_OFFSETS[type];
  if (offset === undefined || reply.checkName(start + offset, end) < 0) return `(${end - start} bytes)`;
  const name = new Packet(wire.MAX_NAME);
  name.addName(reply, start + offset);
  const numbers = Array.from({ length: offset / 2 }, (_, i) => reply.get16(start + 2 * i));
  return [...numbers, nameText(name.bytes, 0, name.length)].join(" ");
}
