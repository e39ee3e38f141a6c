// One query to one server on a socket of its own, for checks that must not pass through the cache or the forwarder.
import { createSocket } from "node:dgram";
import { connect, isIPv6 } from "node:net";
import * as wire from "../wire/constants.js";
import { Framer, frame } from "../wire/framer.js";
import type { Endpoint } from "./address.js";

export interface Destination extends Endpoint {
  protocol: "udp" | "tcp";
  /** The port to send from over UDP, and perhaps the address. Queries to different servers may share it. */
  source?: { host?: string; port: number };
}

/** Resolves to the reply. Rejects with the socket's error, or ETIMEDOUT. A UDP query is sent again at half time. */
export async function exchange(server: Destination, query: Buffer, timeoutMs: number): Promise<Buffer> {
  let channel: Channel | undefined;
  const timers: NodeJS.Timeout[] = [];
  try {
    return await new Promise<Buffer>((resolve, reject) => {
      const open = server.protocol === "udp" ? overUdp : overTcp;
      channel = open(server, query, (message) => isReplyTo(query, message) && resolve(message), reject);
      timers.push(
        setTimeout(() => channel?.resend?.(), timeoutMs / 2),
        setTimeout(() => reject(Object.assign(new Error("no reply"), { code: "ETIMEDOUT" })), timeoutMs),
      );
    });
  } finally {
    timers.forEach(clearTimeout);
    channel?.close();
  }
}

interface Channel {
  resend?(): void;
  close(): void;
}

type Transport = (
  server: Destination,
  query: Buffer,
  received: (message: Buffer) => void,
  fail: (error: Error) => void,
) => Channel;

const overUdp: Transport = ({ host, port, source }, query, received, fail) => {
  const socket = createSocket({ type: isIPv6(host) ? "udp6" : "udp4", reuseAddr: source !== undefined });
  const channel: Channel = { close: () => socket.close() };
  const send = (): void => socket.send(query, (error) => error && fail(error));
  socket.on("message", received).on("error", fail);
  socket.once("connect", () => (channel.resend = send)());
  socket.bind({ address: source?.host, port: source?.port ?? 0 }, () => socket.connect(port, host));
  return channel;
};

const overTcp: Transport = ({ host, port }, query, received, fail) => {
  const framer = new Framer();
  const socket = connect(port, host).on("error", fail);
  socket.write(frame(query));
  socket.on("data", (chunk: Buffer) => {
    framer.push(chunk);
    for (let message; (message = framer.next());) received(Buffer.from(message));
  });
  return { close: () => socket.destroy() };
};

/** A reply that refuses may leave the question out. */
function isReplyTo(query: Buffer, message: Buffer): boolean {
  if (message.length < wire.HEADER || message.readUInt16BE(wire.ID) !== query.readUInt16BE(wire.ID)) return false;
  if ((message.readUInt16BE(wire.FLAGS) & wire.QR) === 0) return false;
  const question = (bytes: Buffer): string => bytes.toString("latin1", wire.HEADER, query.length).toLowerCase();
  return message.readUInt16BE(wire.QDCOUNT) === 0 || question(message) === question(query);
}
