// What a message from a server amounts to. Allocates nothing.
import { KEY_QUESTION, type Key } from "../cache/key.js";
import {
  BADVERS,
  FLAGS,
  FORMERR,
  HEADER,
  NOERROR,
  NOTIMP,
  NXDOMAIN,
  OPCODE,
  QDCOUNT,
  QR,
  RCODE,
  SERVFAIL,
  TC,
} from "../../wire/constants.js";
import { moveWords } from "../../wire/moves.js";
import type { Packet } from "../../wire/packet.js";
import type { Reply } from "../../wire/reply.js";
import { hasQuestion } from "./queries.js";

export type ReplyKind =
  /** No reply to this question. */
  | "mismatch"
  | "malformed"
  | "truncated"
  /** It says whether the name exists. */
  | "answer"
  /** The server's own word on the question, such as NOTIMP for ANY: to pass on, and not to keep. */
  | "remark"
  | "failure";

/** Sets `reply.rcode`. For an answer or a remark, `reply` then holds the message, its question in lower case. */
export function classify(message: Packet, key: Key, overStream: boolean, reply: Reply): ReplyKind {
  const flags = message.get16(FLAGS);
  reply.rcode = flags & RCODE;
  reply.errors.length = 0;
  const matches = hasQuestion(message, key);
  // A server that cannot read EDNS often leaves the question out of its complaint.
  const complains = reply.rcode === FORMERR || reply.rcode === NOTIMP;
  if ((flags & (QR | OPCODE)) !== QR || !(matches || (complains && message.get16(QDCOUNT) === 0))) return "mismatch";
  if (flags & TC && !overStream) return "truncated";
  if (!matches || !reply.read(message)) return complains ? "failure" : "malformed";
  moveWords(reply.words, HEADER / 4, key.words, KEY_QUESTION / 4, (key.questionEnd - KEY_QUESTION) >> 2);
  const { rcode } = reply;
  if (rcode === NOERROR || rcode === NXDOMAIN) return "answer";
  return rcode === SERVFAIL || rcode === FORMERR || rcode >= BADVERS ? "failure" : "remark";
}

/** Whether the rcode may be about the query's OPT record. */
export function mayRejectEdns(rcode: number): boolean {
  return rcode === FORMERR || rcode === NOTIMP || rcode >= BADVERS;
}
