// Whether a server has repeated a negative answer. Allocates nothing.
import { AA, ANCOUNT, ARCOUNT, FLAGS, NSCOUNT, OPT, OPT_BYTES, OPT_RCODE, SOA, TTL, TYPE } from "./constants.js";
import type { Packet } from "./packet.js";
import { firstRecord } from "./reply.js";

/** From the end of an SOA record: its serial, and four more numbers. */
const SERIAL = -20;

/** Whether a checked message has one record, an SOA among the authorities. */
export function isBareNegative(message: Packet): boolean {
  if (message.get32(ANCOUNT) !== 1 || message.get16(ARCOUNT) !== 0) return false;
  return message.get16(message.skipName(firstRecord(message)) + TYPE) === SOA;
}

/**
 * Compares an unchecked message with a bare negative answer from the cache. Its ID, its AA flag and its OPT do not count,
 * and its TTL may be longer. If it has another `serial` and no other difference, `held` is given that serial.
 */
export function compareNegatives(message: Packet, held: Packet): "same" | "serial" | "other" {
  const { length } = held;
  const ttlAt = held.skipName(firstRecord(held)) + TTL;
  const serialAt = length + SERIAL;
  const isAlike =
    endsPlainlyAt(message, length) &&
    (message.get16(FLAGS) & ~AA) === held.get16(FLAGS) &&
    message.get32(ttlAt) >= held.get32(ttlAt) &&
    sameBytes(message, held, FLAGS + 2, NSCOUNT + 2) &&
    sameBytes(message, held, ARCOUNT + 2, ttlAt) &&
    sameBytes(message, held, ttlAt + 4, serialAt) &&
    sameBytes(message, held, serialAt + 4, length);
  if (!isAlike) return "other";
  if (message.get32(serialAt) === held.get32(serialAt)) return "same";
  held.set32(serialAt, message.get32(serialAt));
  return "serial";
}

/** Whether nothing follows, or only an OPT that adds nothing to the rcode. */
function endsPlainlyAt(message: Packet, end: number): boolean {
  const { bytes, length } = message;
  if (message.get16(ARCOUNT) === 0) return length === end;
  const isOpt = length >= end + OPT_BYTES && bytes[end] === 0 && message.get16(end + 1 + TYPE) === OPT;
  return isOpt && message.get16(ARCOUNT) === 1 && bytes[end + 1 + OPT_RCODE] === 0;
}

function sameBytes({ bytes: a }: Packet, { bytes: b }: Packet, from: number, to: number): boolean {
  for (let at = from; at < to; at++) if (a[at] !== b[at]) return false;
  return true;
}
