// Questions that leave together from one new port, each once. Unlike a flight, a batch has no resend, no second server
// and no timer, and it does not look into its replies.
import type { Loop } from "../../base/loop.js";
import { fillRandom } from "../../base/random.js";
import type { Datagrams, Receiver, UdpSocket } from "../../net/datagrams.js";
import { CLASSIC_UDP, FLAGS, HEADER, ID, RCODE } from "../../wire/constants.js";
import { Packet } from "../../wire/packet.js";
import type { Flight } from "./flights.js";
import type { QueryWriter } from "./queries.js";
import type { Server } from "./server.js";

/** A socket's buffer holds this many replies, and the server's as many queries. */
export const BATCH_SIZE = 64;

export interface BatchParts {
  loop: Loop;
  datagrams: Datagrams;
  writer: QueryWriter;
}

export class Batch {
  server: Server | undefined = undefined;
  /** The hash of each question's key, until it has had a reply. IDs count up from `firstId`. */
  readonly unanswered: (number | undefined)[] = [];
  owed = 0;
  private readonly firstId = new Uint16Array(1);
  private sentAt = 0.5;
  private socket: UdpSocket | undefined = undefined;
  private readonly query = new Packet(CLASSIC_UDP);
  // A closed port is silence too.
  private readonly receiver: Receiver = {
    receive: (packet, _peer, _socket, cut) => this.receive(packet, cut),
    fail() {},
  };

  constructor(
    private readonly parts: BatchParts,
    private readonly onReply: (keyHash: number, reply: Packet) => void,
  ) {}

  /** Ends the batch before it. False if no port can be opened. */
  open(server: Server): boolean {
    this.close();
    try {
      this.socket = this.parts.datagrams.connect(server.spec, this.receiver);
    } catch {
      return false;
    }
    this.server = server;
    this.sentAt = this.parts.loop.now;
    fillRandom(this.firstId);
    return true;
  }

  /** Sends the key of a flight that is not under way. */
  add(question: Flight): void {
    const { query, server, socket, unanswered } = this;
    if (server === undefined || socket === undefined) return;
    question.id = this.firstId[0] + unanswered.length;
    this.parts.writer.write(query, question, server);
    socket.send(query, undefined);
    server.queries++;
    unanswered.push(question.key.hash);
    this.owed++;
  }

  close(): void {
    this.socket?.close();
    this.socket = this.server = undefined;
    this.unanswered.length = this.owed = 0;
  }

  private receive(packet: Packet, cut: boolean): void {
    const { unanswered } = this;
    const index = (packet.get16(ID) - this.firstId[0]) & 0xffff;
    const hash = !cut && packet.length >= HEADER && index < unanswered.length ? unanswered[index] : undefined;
    if (hash === undefined) return;
    unanswered[index] = undefined;
    this.owed--;
    this.server?.timed(packet.get16(FLAGS) & RCODE, ((this.parts.loop.now - this.sentAt) * 1000) | 0);
    this.onReply(hash, packet);
  }
}
