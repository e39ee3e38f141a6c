// One question to one server, as a stub resolver asks it: UDP, again if that is lost, and TCP if the reply is cut.
import { randomInt } from "node:crypto";
import { createSocket } from "node:dgram";
import { connect, isIPv6 } from "node:net";
import { Packet } from "dns2";
import { codeOf } from "../../base/errors.js";
import type { Endpoint } from "../../net/address.js";
import * as wire from "../../wire/constants.js";
import { Name } from "../../wire/name.js";

export interface Question {
  name: string;
  type: number;
  /** The default is IN. */
  klass?: number;
}

export interface Reply {
  /** An rcode's name; or else `timeout`, `closed` (nothing listens), `unreachable`, `malformed` or `too long`. */
  status: string;
  /** Addresses and the names that CNAME and PTR records point at. */
  values: string[];
  addresses: string[];
  /** The primary server that a negative answer's SOA names, which tells who gave it. */
  authority?: string;
}

const RCODES = ["NOERROR", "FORMERR", "SERVFAIL", "NXDOMAIN", "NOTIMP", "REFUSED"];
const LENGTH_PREFIX = 2;

/** Never rejects: what went wrong is in the status. */
export async function ask(server: Endpoint, { name, type, klass }: Question, timeoutMs: number): Promise<Reply> {
  const parsed = Name.parse(name);
  if (!parsed) return failure("too long");
  const query = Buffer.alloc(wire.HEADER + parsed.length + wire.QUESTION_FIXED);
  query.writeUInt16BE(randomInt(0x10000), wire.ID);
  query.writeUInt16BE(wire.RD, wire.FLAGS);
  query.writeUInt16BE(1, wire.QDCOUNT);
  query.set(parsed.bytes, wire.HEADER);
  query.writeUInt16BE(type, wire.HEADER + parsed.length + wire.TYPE);
  query.writeUInt16BE(klass ?? wire.IN, wire.HEADER + parsed.length + wire.CLASS);
  try {
    const message = await exchange(overUdp, server, query, timeoutMs);
    const isCut = (message.readUInt16BE(wire.FLAGS) & wire.TC) !== 0;
    return decode(isCut ? await exchange(overTcp, server, query, timeoutMs) : message);
  } catch (error) {
    const code = codeOf(error);
    return failure(code === "ETIMEDOUT" ? "timeout" : code === "ECONNREFUSED" ? "closed" : "unreachable");
  }
}

function failure(status: string): Reply {
  return { status, values: [], addresses: [] };
}

interface Channel {
  /** Sends again, where that can help. */
  repeat?(): void;
  close(): void;
}

type Transport = (
  server: Endpoint,
  query: Buffer,
  got: (message: Buffer) => void,
  fail: (error: Error) => void,
) => Channel;

async function exchange(transport: Transport, server: Endpoint, query: Buffer, timeoutMs: number): Promise<Buffer> {
  let channel: Channel | undefined;
  const timers: NodeJS.Timeout[] = [];
  try {
    return await new Promise<Buffer>((resolve, reject) => {
      channel = transport(server, query, (message) => answers(query, message) && resolve(message), reject);
      timers.push(
        setTimeout(() => channel?.repeat?.(), timeoutMs / 2),
        setTimeout(() => reject(Object.assign(new Error("no reply"), { code: "ETIMEDOUT" })), timeoutMs),
      );
    });
  } finally {
    timers.forEach(clearTimeout);
    channel?.close();
  }
}

const overUdp: Transport = ({ host, port }, query, got, fail) => {
  const socket = createSocket(isIPv6(host) ? "udp6" : "udp4");
  const send = (): void => socket.send(query, (error) => error && fail(error));
  socket.on("message", got).on("error", fail).once("connect", send).connect(port, host);
  return { repeat: send, close: () => socket.close() };
};

const overTcp: Transport = (server, query, got, fail) => {
  let received = Buffer.alloc(0);
  const socket = connect(server).on("error", fail);
  socket.write(Buffer.concat([Buffer.of(query.length >> 8, query.length & 0xff), query]));
  socket.on("data", (chunk) => {
    received = Buffer.concat([received, chunk]);
    if (received.length < LENGTH_PREFIX || received.length < LENGTH_PREFIX + received.readUInt16BE(0)) return;
    got(received.subarray(LENGTH_PREFIX, LENGTH_PREFIX + received.readUInt16BE(0)));
    socket.destroy();
  });
  return { close: () => socket.destroy() };
};

/** Whether `message` is a reply to `query`. One that refuses may leave the question out. */
function answers(query: Buffer, message: Buffer): boolean {
  if (message.length < wire.HEADER || message.readUInt16BE(wire.ID) !== query.readUInt16BE(wire.ID)) return false;
  if ((message.readUInt16BE(wire.FLAGS) & wire.QR) === 0) return false;
  const question = (bytes: Buffer): string => bytes.toString("latin1", wire.HEADER, query.length).toLowerCase();
  return message.readUInt16BE(wire.QDCOUNT) === 0 || question(message) === question(query);
}

function decode(message: Buffer): Reply {
  // dns2 tries for as many records as the header claims, and each takes at least a byte.
  const claimed = [wire.QDCOUNT, wire.ANCOUNT, wire.NSCOUNT, wire.ARCOUNT].map((at) => message.readUInt16BE(at));
  if (claimed.some((records) => records > message.length)) return failure("malformed");
  const { header, answers: records, authorities } = Packet.parse(message);
  if (records.length < header.ancount) return failure("malformed");
  return {
    status: RCODES[header.rcode] ?? `rcode ${header.rcode}`,
    values: records.flatMap((record) => record.address ?? record.domain ?? []),
    addresses: records.flatMap((record) => record.address ?? []),
    authority: authorities.find((record) => record.type === wire.SOA)?.primary?.toLowerCase(),
  };
}
