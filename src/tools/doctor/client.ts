// One question to one server, as a stub resolver asks it: UDP, again if that is lost, and TCP if the reply is cut.
import { Packet } from "dns2";
import { codeOf } from "../../base/errors.js";
import type { Endpoint } from "../../net/address.js";
import { buildQuery, exchange } from "../../net/exchange.js";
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

/** Never rejects: what went wrong is in the status. */
export async function ask(server: Endpoint, { name, type, klass }: Question, timeoutMs: number): Promise<Reply> {
  const parsed = Name.parse(name);
  if (!parsed) return failure("too long");
  const query = buildQuery(parsed, type, klass);
  try {
    const message = await exchange({ ...server, protocol: "udp" }, query, timeoutMs);
    const isCut = (message.readUInt16BE(wire.FLAGS) & wire.TC) !== 0;
    return decode(isCut ? await exchange({ ...server, protocol: "tcp" }, query, timeoutMs) : message);
  } catch (error) {
    const code = codeOf(error);
    return failure(code === "ETIMEDOUT" ? "timeout" : code === "ECONNREFUSED" ? "closed" : "unreachable");
  }
}

function failure(status: string): Reply {
  return { status, values: [], addresses: [] };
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
