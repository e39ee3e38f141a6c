// dns2-server ADDRESS CACHE_ENTRIES: a caching forwarder as one would first write it in Node, with dns2's server and client.
import DNS from "dns2";
import { LRUCache } from "lru-cache";
import { CLUSTER_DNS, CLUSTER_DOMAIN, UPSTREAM } from "../world.js";

const SERVFAIL = 2;
const [address, entries] = process.argv.slice(2);
const cache = new LRUCache<string, DNS.Packet>({ max: Number(entries) });
const upstream = DNS.UDPClient({ dns: UPSTREAM });
const cluster = DNS.UDPClient({ dns: CLUSTER_DNS });

async function resolve({ name, type }: DNS.Packet.Question): Promise<DNS.Packet> {
  const key = `${name} ${type}`;
  const kept = cache.get(key);
  if (kept) return kept;
  const reply = await (name.endsWith(CLUSTER_DOMAIN) ? cluster : upstream)(
    name,
    type === DNS.Packet.TYPE.A ? "A" : "AAAA",
  );
  cache.set(key, reply, { ttl: 1000 * Math.min(...[...reply.answers, ...reply.authorities].map(({ ttl }) => ttl)) });
  return reply;
}

async function respond(request: DNS.Packet): Promise<DNS.Packet> {
  const response = DNS.Packet.createResponseFromRequest(request);
  response.header.ra = 1;
  try {
    const { header, answers, authorities } = await resolve(request.questions[0]);
    response.header.rcode = header.rcode;
    return Object.assign(response, { answers, authorities });
  } catch {
    response.header.rcode = SERVFAIL;
    return response;
  }
}

const server = DNS.createServer({ udp: true, tcp: true, handle: (request, send) => void respond(request).then(send) });
await server.listen({ udp: { address, port: 53 }, tcp: { address, port: 53 } });
