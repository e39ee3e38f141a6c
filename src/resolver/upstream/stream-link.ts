import type { Socket } from "node:net";
import { Framer, frame } from "../../wire/framer.js";
import type { Link } from "./link.js";

/** An unused connection is closed after this long, before most servers and NATs would drop it. */
const IDLE_MS = 10_000;
/** Queries that a connection may owe an answer to. Past that the oldest is forgotten: its sender gave up long ago. */
const MAX_PENDING = 4096;
/** Bytes that may wait for a server that does not read. */
const MAX_UNSENT = 1 << 20;

interface Pending {
  query: Uint8Array;
  done: (reply: Uint8Array | Error) => void;
}

/** DNS over one reused stream, pipelined, with replies in any order (RFC 7766). */
export class StreamLink implements Link {
  private socket: Socket | undefined;
  private readonly pending = new Map<number, Pending>();

  /** `connect` returns a socket that can be written to at once, as `net.connect` and `tls.connect` do. */
  constructor(private readonly connect: () => Socket) {}

  send(query: Uint8Array, done: Pending["done"]): void {
    const socket = (this.socket ??= this.open());
    if (this.pending.size >= MAX_PENDING) this.pending.delete(this.pending.keys().next().value ?? 0);
    this.pending.set(idOf(query), { query, done });
    if (socket.writableLength > MAX_UNSENT) {
      socket.destroy(new Error("the server does not read its queries"));
      return;
    }
    if (!socket.writableCorked) {
      socket.cork();
      process.nextTick(() => socket.uncork());
    }
    socket.write(frame(query));
  }

  reset(): void {
    this.socket?.destroy();
    this.socket = undefined;
    this.pending.clear();
  }

  private open(): Socket {
    const socket = this.connect();
    const framer = new Framer();
    let failure = new Error("the server closed the connection before it answered");
    let served = false;
    socket.setNoDelay(true);
    socket.setTimeout(IDLE_MS, () => socket.destroy());
    socket.on("error", (error) => (failure = error));
    socket.on("data", (chunk) => {
      framer.push(chunk);
      for (let reply = framer.next(); reply && socket === this.socket; reply = framer.next()) {
        const asked = this.pending.get(idOf(reply));
        if (!asked) continue;
        served = true;
        this.pending.delete(idOf(reply));
        asked.done(reply);
      }
    });
    socket.on("close", () => {
      if (socket !== this.socket) return;
      const unanswered = [...this.pending.values()];
      this.reset();
      // A server may close whenever it likes. As long as each connection answers something, ask again.
      for (const { query, done } of unanswered) {
        if (served) this.send(query, done);
        else done(failure);
      }
    });
    return socket;
  }
}

function idOf(message: Uint8Array): number {
  return (message[0] << 8) | message[1];
}
