// Whether a server has repeated a negative answer. Allocates nothing.
import { AA, ANCOUNT, ARCOUNT, FLAGS, ID, OPT, OPT_BYTES, OPT_RCODE, SOA, TTL, TYPE } from "./constants.js";
import { sameWords } from "./moves.js";
import type { Packet } from "./packet.js";
import { firstRecord } from "./reply.js";

/**
 * Whether `held`, a copy of a cached reply, has an SOA and no other record, and an unchecked message has the same bytes.
 * The ID, the AA flag and a plain OPT do not count, and the TTL may be longer. This spoils `held`.
 */
export function repeatsNegative(message: Packet, held: Packet): boolean {
  const { length } = held;
  // No answer, and one authority.
  if (held.get32(ANCOUNT) !== 1 || held.get16(ARCOUNT) !== 0) return false;
  const fixed = held.skipName(firstRecord(held));
  if (held.get16(fixed + TYPE) !== SOA) return false;
  const ttlAt = fixed + TTL;
  const ttl = message.get32(ttlAt);
  if (!endsPlainlyAt(message, length) || ttl < held.get32(ttlAt)) return false;
  held.set16(ID, message.get16(ID));
  held.set16(FLAGS, held.get16(FLAGS) | (message.get16(FLAGS) & AA));
  held.set16(ARCOUNT, message.get16(ARCOUNT));
  held.set32(ttlAt, ttl);
  // The last word may reach past the end.
  held.set32(length, message.get32(length));
  return sameWords(message.words, 0, held.words, 0, (length + 3) >> 2);
}

/** Whether nothing follows, or only an OPT that has no option and adds nothing to the rcode. */
function endsPlainlyAt(message: Packet, end: number): boolean {
  const { bytes, length } = message;
  if (message.get16(ARCOUNT) === 0) return length === end;
  const isOpt = length === end + OPT_BYTES && bytes[end] === 0 && message.get16(end + 1 + TYPE) === OPT;
  return isOpt && message.get16(ARCOUNT) === 1 && bytes[end + 1 + OPT_RCODE] === 0;
}
