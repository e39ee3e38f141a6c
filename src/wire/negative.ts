// Whether a server has repeated a negative answer. Allocates nothing.
import { AA, ANCOUNT, ARCOUNT, FLAGS, ID, OPT, OPT_BYTES, OPT_RCODE, SOA, TTL, TYPE } from "./constants.js";
import { sameWords } from "./moves.js";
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
 * Compares an unchecked message, which is spoilt, with a bare negative answer from the cache. Its ID, its AA flag and its
 * OPT do not count, and its TTL may be longer. If it has another `serial` and no other difference, `held` is given that.
 */
export function compareNegatives(message: Packet, held: Packet): "same" | "serial" | "other" {
  const { length } = held;
  const ttlAt = held.skipName(firstRecord(held)) + TTL;
  const ttl = held.get32(ttlAt);
  if (!endsPlainlyAt(message, length) || message.get32(ttlAt) < ttl) return "other";
  const serial = message.get32(length + SERIAL);
  const comparison = serial === held.get32(length + SERIAL) ? "same" : "serial";
  held.set32(length + SERIAL, serial);
  message.set16(ID, held.get16(ID));
  message.set16(FLAGS, message.get16(FLAGS) & ~AA);
  message.set16(ARCOUNT, 0);
  message.set32(ttlAt, ttl);
  // The last word may reach past the end.
  message.set32(length, held.get32(length));
  return sameWords(message.words, 0, held.words, 0, (length + 3) >> 2) ? comparison : "other";
}

/** Whether nothing follows, or only an OPT that adds nothing to the rcode. */
function endsPlainlyAt(message: Packet, end: number): boolean {
  const { bytes, length } = message;
  if (message.get16(ARCOUNT) === 0) return length === end;
  const isOpt = length >= end + OPT_BYTES && bytes[end] === 0 && message.get16(end + 1 + TYPE) === OPT;
  return isOpt && message.get16(ARCOUNT) === 1 && bytes[end + 1 + OPT_RCODE] === 0;
}
