// The ways in which an upstream goes wrong. Each wraps the script of one that is well.
import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import packet from "dns-packet";
import { encodeReply, framed } from "../support/dns.js";

const FORGED = [{ type: "A", name: "forged.test", ttl: 60, data: "203.0.113.66" }];

export const FAULTS = {
  silent: () => () => undefined,
  refused: () => () => ({ rcode: "REFUSED" }),
  servfail: () => () => ({ rcode: "SERVFAIL" }),
  lossy: (well) => (query) => (Math.random() < 0.3 ? undefined : well(query)),
  slow: (well) => (query) => sleep(Math.random() * 2500).then(() => well(query)),
  noise: () => () => randomBytes(Math.floor(Math.random() * 600)),
  cutShort: (well) => (query) => encodeReply(query, well(query)).subarray(0, -3),
  noEdns: (well) => (query) => (query.opt ? { rcode: "FORMERR", questions: [] } : well(query)),
  oversize: (well) => (query) => encodeReply(query, well(query)),
  /** Replies to another ID and to another question come first, and the real one comes twice. */
  forged: (well) => (query) => {
    if (query.transport === "udp") {
      query.send(encodeReply(query, { id: query.id ^ 1, rcode: "NXDOMAIN", questions: FORGED }));
      query.send(encodeReply(query, { questions: FORGED, answers: FORGED }));
      query.send(encodeReply(query, well(query)));
    }
    return well(query);
  },
  tcpClosesHalfway: (well) => (query) => {
    if (query.transport === "udp") return { flags: packet.TRUNCATED_RESPONSE };
    query.socket.end(framed(encodeReply(query, well(query))).subarray(0, 20));
  },
};
