// A resolver for doctor to examine: a small cluster and an outside world, with faults laid over them.
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { type Socket, createServer } from "node:net";
import packet from "dns-packet";
import { onTestFinished } from "vitest";
import { freePort } from "../../../support/ports.js";

export const POD_SEARCH = "search shop-a.svc.cluster.local svc.cluster.local cluster.local home.net\noptions ndots:5";

export interface Script {
  rcode?: number;
  answers?: string[];
  /** The primary of the SOA in the authority section. */
  soa?: string;
  /** Sets TC over UDP. */
  cut?: boolean;
  raw?: (reply: Buffer) => Buffer;
}
/** Undefined leaves the question to the healthy world. */
export type Fault = (name: string, type: string) => Script | "drop" | undefined;

export const OUTSIDE_ABSENT = { rcode: 3, soa: "a.root-servers.example" };
const CLUSTER_SOA = "ns.dns.cluster.local";

function healthy(name: string, type: string): Script {
  if (name === "kubernetes.default.svc.cluster.local") return type === "A" ? { answers: ["10.96.0.1"] } : {};
  if (name === "default.svc.cluster.local") return { soa: CLUSTER_SOA };
  if (name.endsWith(".cluster.local")) return { rcode: 3, soa: CLUSTER_SOA };
  return type === "PTR" ? { rcode: 3, soa: "ns.dns.96.10.in-addr.arpa" } : OUTSIDE_ABSENT;
}

export async function startResolver(fault: Fault = () => undefined, host = "127.0.0.1", wantedPort = 0) {
  const asked: string[] = [];
  const respond = (message: Buffer, udp: boolean) => {
    const { id, questions = [] } = packet.decode(message);
    const [{ name, type }] = questions;
    asked.push(name);
    const script = fault(name, type) ?? healthy(name, type);
    if (script === "drop") return undefined;
    const { rcode = 0, answers = [], soa, cut, raw = (reply) => reply } = script;
    const reply = packet.encode({
      id,
      type: "response",
      flags: rcode | (cut && udp ? packet.TRUNCATED_RESPONSE : 0),
      questions,
      answers: cut && udp ? [] : answers.map((data) => ({ name, type: type as "A", data })),
      authorities: soa ? [{ name: ".", type: "SOA", data: { mname: soa, rname: "hostmaster" } }] : [],
    });
    return raw(reply);
  };
  const serveTcp = (socket: Socket) =>
    socket
      .on("error", () => {})
      .on("data", (chunk) => {
        const reply = respond(chunk.subarray(2), false)!;
        socket.write(Buffer.concat([Buffer.of(reply.length >> 8, reply.length & 0xff), reply]));
      });
  const tcp = createServer(serveTcp).listen(wantedPort || (await freePort()), host);
  await once(tcp, "listening");
  const { port } = tcp.address() as { port: number };
  const udp = createSocket("udp4").on("message", (message, from) => {
    const reply = respond(message, true);
    if (reply) udp.send(reply, from.port, from.address);
  });
  onTestFinished(() => void (tcp.close(), udp.close()));
  await once(udp.bind(port, host), "listening");
  return { port, asked };
}
