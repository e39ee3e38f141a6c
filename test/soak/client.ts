import { createSocket } from "node:dgram";
import { once } from "node:events";
import { decode, encodeQuery } from "../support/dns.js";

/** As long as a stub waits. */
export const PATIENCE_MS = 5000;

/** Many lookups at once through one socket. A query is sent once, so that a lost one shows. */
export class Client {
  /** Replies that nobody was waiting for. */
  strays = 0;
  private readonly socket = createSocket({ type: "udp4", recvBufferSize: 4 << 20 });
  private readonly waiting = new Map<number, (wire?: Buffer) => void>();
  private id = 0;

  static async connect(port: number, from: string) {
    const client = new Client();
    const { socket, waiting } = client;
    socket.on("message", (wire) => (waiting.get(wire.readUInt16BE()) ?? (() => client.strays++))(wire));
    socket.on("error", () => {}).unref();
    await once(socket.bind(0, from), "listening");
    socket.connect(port, "127.0.0.1");
    await once(socket, "connect");
    return client;
  }

  /** Resolves to undefined if no reply comes. */
  ask(name: string, type = "A"): Promise<any> {
    do this.id = (this.id + 1) & 0xffff;
    while (this.waiting.has(this.id));
    const { id } = this;
    return new Promise((resolve) => {
      const end = (wire?: Buffer) => {
        clearTimeout(timer);
        this.waiting.delete(id);
        resolve(wire && decode(wire));
      };
      const timer = setTimeout(end, PATIENCE_MS);
      this.waiting.set(id, end);
      this.socket.send(encodeQuery(name, type, { id, edns: 1232 }));
    });
  }
}
