// A DNS client and scripted upstreams, on loopback. dns-packet does their encoding, so that they share no code with
// what they test.
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { connect, createServer, isIPv6 } from "node:net";
import packet from "dns-packet";
import { onTestFinished } from "vitest";
import { freePort } from "./ports.js";

export const RCODES = { NOERROR: 0, FORMERR: 1, SERVFAIL: 2, NXDOMAIN: 3, NOTIMP: 4, REFUSED: 5 };

export interface Target {
  host: string;
  port: number;
}

/** `edns` is the size to advertise. `options` are dns-packet's, or `{ code, data }`. */
export function encodeQuery(
  name,
  type = "A",
  { id = 1 + ((Math.random() * 0xfffe) | 0), flags = 0, edns = 0, dnssecOk = false, options = [] as any[] } = {},
) {
  const size = edns || (dnssecOk || options.length > 0 ? 1232 : 0);
  const opt = { type: "OPT", name: ".", udpPayloadSize: size, flags: dnssecOk ? packet.DNSSEC_OK : 0, options };
  return packet.encode({
    id,
    flags: packet.RECURSION_DESIRED | flags,
    questions: [{ name, type }],
    additionals: size ? [opt] : [],
  } as any);
}

/** dns-packet's message, with its bytes as `wire` and the answers' data as `data`. */
export function decode(wire): any {
  const message: any = packet.decode(wire);
  return { ...message, wire, data: message.answers.map((record) => record.data) };
}

/** Sends bytes from a new socket. Resolves to the reply's bytes, or to undefined if none comes in time. */
export async function exchange(
  to: Target,
  wire,
  { from = undefined as string | undefined, timeout = 6000 } = {},
): Promise<Buffer | undefined> {
  const socket = createSocket(isIPv6(to.host) ? "udp6" : "udp4");
  let timer;
  try {
    if (from) await once(socket.bind(0, from), "listening");
    socket.connect(to.port, to.host);
    await once(socket, "connect");
    socket.send(wire);
    const silence = new Promise<[undefined]>((resolve) => (timer = setTimeout(resolve, timeout, [undefined])));
    return (await Promise.race([once(socket, "message"), silence]))[0];
  } finally {
    clearTimeout(timer);
    socket.close();
  }
}

/** One lookup. Takes the options of `encodeQuery`, and `from` (a source address), `tcp` and `timeout`. */
export async function ask(to: Target, name, type = "A", options: any = {}) {
  const wire = encodeQuery(name, type, options);
  if (options.tcp) {
    const client = await TcpClient.connect(to, options.from);
    client.send(wire);
    return client.next().finally(() => client.socket.destroy());
  }
  const reply = await exchange(to, wire, options);
  if (!reply) throw new Error(`no reply for ${name} ${type}`);
  return decode(reply);
}

export function framed(wire) {
  return Buffer.concat([Buffer.from([wire.length >> 8, wire.length & 0xff]), wire]);
}

function onFrames(socket, handle) {
  let rest = Buffer.alloc(0);
  socket.on("data", (chunk) => {
    rest = Buffer.concat([rest, chunk]);
    while (rest.length >= 2 && rest.length >= 2 + rest.readUInt16BE()) {
      const end = 2 + rest.readUInt16BE();
      handle(rest.subarray(2, end));
      rest = rest.subarray(end);
    }
  });
}

export class TcpClient {
  closed = false;
  private readonly replies: Buffer[] = [];
  private wake = () => {};

  constructor(readonly socket) {
    socket.setNoDelay(true).on("error", () => {});
    socket.on("close", () => {
      this.closed = true;
      this.wake();
    });
    onFrames(socket, (wire) => {
      this.replies.push(wire);
      this.wake();
    });
  }

  static async connect(to: Target, from?: string) {
    const socket = connect({ host: to.host, port: to.port, localAddress: from });
    await once(socket, "connect");
    return new TcpClient(socket);
  }

  send(...queries) {
    this.socket.write(Buffer.concat(queries.map(framed)));
  }

  async next() {
    while (this.replies.length === 0) {
      if (this.closed) throw new Error("the connection closed before a reply");
      await new Promise<void>((resolve) => (this.wake = resolve));
    }
    return decode(this.replies.shift());
  }
}

export function soa(ttl = 60, minimum = ttl) {
  return {
    type: "SOA",
    name: ".",
    ttl,
    data: { mname: "ns.invalid", rname: "admin.invalid", serial: 1, refresh: 1, retry: 1, expire: 1, minimum },
  };
}

/**
 * A script that serves `{ "a.test": ["A 192.0.2.1", "AAAA 2001:db8::1"] }`. An empty list is a name with no records,
 * `*.suffix` a wildcard, "SERVFAIL" or "REFUSED" that rcode, and "SILENT" no reply. Any other name is NXDOMAIN.
 */
export function zone(records, ttl = 60) {
  const find = (name) =>
    records[name] ?? Object.entries(records).find(([key]) => key.startsWith("*.") && name.endsWith(key.slice(1)))?.[1];
  return ({ name, type }) => {
    const answers: any[] = [];
    let held = name === "." ? (records["."] ?? []) : find(name);
    if (held === "SILENT") return undefined;
    if (typeof held === "string") return { rcode: held };
    while (held?.[0]?.startsWith("CNAME ")) {
      answers.push({ name, type: "CNAME", ttl, data: (name = held[0].slice("CNAME ".length)) });
      held = find(name);
    }
    const found = (held ?? []).filter((line) => line.startsWith(`${type} `));
    answers.push(...found.map((line) => ({ name, type, ttl, data: line.slice(type.length + 1) })));
    return { rcode: held ? "NOERROR" : "NXDOMAIN", answers, authorities: found.length > 0 ? [] : [soa(ttl)] };
  };
}

/** Encodes `{ rcode, flags, answers, authorities, additionals }` as the reply to a decoded query. */
export function encodeReply(query, { rcode = "NOERROR", flags = 0, ...rest }: any) {
  return packet.encode({
    type: "response",
    id: query.id,
    questions: query.questions,
    flags: packet.RECURSION_AVAILABLE | RCODES[rcode] | flags,
    ...rest,
  });
}

/**
 * A server on UDP and TCP. `script` gets the decoded query with `name` (lower case), `type`, `transport`, `port`,
 * `opt`, `send(bytes)` and, over TCP, `socket`. It returns what `encodeReply` takes, bytes, or nothing for silence, and
 * may be async. A described reply that does not fit the query's size limit is truncated.
 */
export class Upstream {
  readonly queries: any[] = [];
  host = "";
  port = 0;
  private udp;
  private tcp;
  private readonly sockets = new Set<any>();

  constructor(public script) {}

  get address() {
    return isIPv6(this.host) ? `[${this.host}]:${this.port}` : `${this.host}:${this.port}`;
  }

  /** The names that were asked, in order, without health checks and nonce probes. */
  get names() {
    return this.queries.map(({ name }) => name).filter((name) => name !== "." && !name.startsWith("dnsweir-"));
  }

  /** After `close`, listens on the same port again. */
  async listen(host = this.host || "127.0.0.1", port = this.port): Promise<this> {
    port ||= await freePort();
    this.tcp = createServer({ noDelay: true }, (socket) => {
      this.sockets.add(socket.on("error", () => {}).on("close", () => this.sockets.delete(socket)));
      onFrames(socket, (wire) =>
        this.serve(wire, {
          transport: "tcp",
          port: socket.remotePort,
          socket,
          send: (bytes) => socket.write(framed(bytes)),
        }),
      );
    });
    await once(this.tcp.listen(port, host), "listening");
    const udp = (this.udp = createSocket({ type: isIPv6(host) ? "udp6" : "udp4", recvBufferSize: 4 << 20 }));
    udp.on("message", (wire, from) => {
      void this.serve(wire, {
        transport: "udp",
        port: from.port,
        send: (bytes) => this.udp === udp && udp.send(bytes, from.port, from.address),
      });
    });
    try {
      await once(udp.bind(port, host), "listening");
    } catch (error) {
      this.close();
      throw error;
    }
    this.host = host;
    this.port = port;
    return this;
  }

  close() {
    this.udp?.close();
    this.tcp?.close();
    for (const socket of this.sockets) socket.destroy();
    this.udp = this.tcp = undefined;
  }

  private async serve(wire, way) {
    const message = decode(wire);
    const [{ name, type }] = message.questions;
    const query = {
      ...message,
      ...way,
      name: name.toLowerCase(),
      type,
      opt: message.additionals.find((record) => record.type === "OPT"),
    };
    this.queries.push(query);
    // A script that asks another server may find it gone, as when its test is ending. It then stays silent.
    const reply = await Promise.resolve(this.script(query)).catch((error) => {
      if (!/ECONNREFUSED|ECONNRESET|^no reply for /.test(error.message)) throw error;
    });
    if (!reply) return;
    if (Buffer.isBuffer(reply)) return void way.send(reply);
    const bytes = encodeReply(query, reply);
    const fits = way.transport === "tcp" || bytes.length <= (query.opt?.udpPayloadSize ?? 512);
    way.send(fits ? bytes : encodeReply(query, { flags: packet.TRUNCATED_RESPONSE }));
  }
}

/** An upstream that closes when the test ends. Give it a script, or what `zone` takes. */
export async function startUpstream(script: any = {}, host = "127.0.0.1", port = 0) {
  const upstream = await new Upstream(typeof script === "function" ? script : zone(script)).listen(host, port);
  onTestFinished(() => upstream.close());
  return upstream;
}

/** Waits for something that another process or socket brings about. */
export async function until(condition, what = String(condition), ms = 10_000) {
  for (const end = Date.now() + ms; !(await condition()); await new Promise((resolve) => setTimeout(resolve, 2))) {
    if (Date.now() > end) throw new Error(`gave up waiting for ${what}`);
  }
}
