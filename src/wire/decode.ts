// A reply as text for people. dns2's decoding is lossy, so nothing that is forwarded passes through here.
import { Packet as Message } from "dns2";
import { escapeByte } from "../base/terminal.js";
import { ANCOUNT, ARCOUNT, NSCOUNT, QDCOUNT, RDLENGTH, SOA } from "./constants.js";
import { rcodeName } from "./mnemonics.js";
import { Packet } from "./packet.js";
import { firstRecord, skipRecord } from "./reply.js";

export interface DecodedReply {
  rcode: string;
  /** `data` is as in a zone file, for addresses and the types that point at a name. It is printable ASCII. */
  answers: { type: number; data: string }[];
  /** The primary server that a negative answer's SOA names, which tells who gave it. */
  authority?: string;
}

/** Undefined if the reply is malformed. */
export function decodeReply(message: Buffer): DecodedReply | undefined {
  // dns2 tries for as many records as the header claims, and each takes at least a byte.
  if ([QDCOUNT, ANCOUNT, NSCOUNT, ARCOUNT].some((at) => message.readUInt16BE(at) > message.length)) return undefined;
  const { header, answers, authorities } = Message.parse(message);
  if (answers.length < header.ancount) return undefined;
  const packet = new Packet(message.length).load(message);
  let at = firstRecord(packet);
  return {
    rcode: rcodeName(header.rcode),
    answers: answers.map(({ type, address, domain, ns, priority, weight, port, exchange, target }) => {
      const size = packet.get16(packet.skipName(at) + RDLENGTH);
      at = skipRecord(packet, at);
      const name = domain ?? ns ?? exchange ?? target;
      const fields = name === undefined ? [address ?? `(${size} bytes)`] : [priority, weight, port, printable(name)];
      return { type, data: fields.filter((field) => field !== undefined).join(" ") };
    }),
    authority: authorities.find(({ type }) => type === SOA)?.primary?.toLowerCase(),
  };
}

function printable(name: string): string {
  return name.replace(/[^!-~]/g, (char) => escapeByte(char.charCodeAt(0))) || ".";
}
