// parsers SECONDS: times each parser on each packet, and prints the results as JSON.
import { GCProfiler } from "node:v8";
import dnsPacket from "dns-packet";
import DNS from "dns2";
import { Packet } from "../../src/wire/packet.js";
import { Reply } from "../../src/wire/reply.js";
import { Request } from "../../src/wire/request.js";
import { median } from "../statistics.js";

export interface ParserResult {
  packet: string;
  size: number;
  parser: string;
  nanoseconds: number;
  allocated: number;
}

const ROUNDS = 5;
const CALLS_A_BATCH = 500;
/** Enough that the weighing's own few hundred bytes come to less than half a byte a call. */
const CALLS_WEIGHED = 5000;
const SECONDS = Number(process.argv[2]);

const name = "www.example.com";
const target = "edge.cdn.example.com";
const opt = { type: "OPT", name: ".", udpPayloadSize: 1232, flags: 0, options: [] } as unknown as dnsPacket.Answer;
const query = dnsPacket.encode({
  type: "query",
  questions: [{ name: `${name}.shop.svc.cluster.local`, type: "A" }],
  additionals: [opt],
});
const reply = dnsPacket.encode({
  type: "response",
  questions: [{ name, type: "A" }],
  answers: [
    { name, type: "CNAME", ttl: 300, data: target },
    ...[1, 2, 3, 4].map((host) => ({ name: target, type: "A" as const, ttl: 60, data: `192.0.2.${host}` })),
  ],
  additionals: [opt],
});

/** Each returns whether it read the packet, which also keeps the compiler from dropping the call. */
function parsersOf(bytes: Buffer): Record<string, () => boolean> {
  const packet = new Packet(bytes.length).load(bytes);
  const request = new Request();
  const kept = new Reply();
  return {
    dnsweir: bytes === query ? () => request.parse(packet) === 0 : () => kept.read(packet),
    "dns-packet": () => dnsPacket.decode(bytes).additionals?.length === 1,
    dns2: () => DNS.Packet.parse(bytes).additionals.length === 1,
  };
}

function repeat(parse: () => boolean, calls: number): void {
  for (let left = calls; left > 0; left--) if (!parse()) throw new Error("a parser refused its packet");
}

function nanoseconds(parse: () => boolean, seconds: number): number {
  const start = performance.now();
  let calls = 0;
  for (; performance.now() - start < seconds * 1000; calls += CALLS_A_BATCH) repeat(parse, CALLS_A_BATCH);
  return ((performance.now() - start) * 1e6) / calls;
}

/** The heap's growth, plus what collections freed meanwhile. */
function allocated(parse: () => boolean): number {
  const profiler = new GCProfiler();
  profiler.start();
  const before = process.memoryUsage().heapUsed;
  repeat(parse, CALLS_WEIGHED);
  let bytes = process.memoryUsage().heapUsed - before;
  for (const { beforeGC, afterGC } of profiler.stop().statistics) {
    bytes += beforeGC.heapStatistics.usedHeapSize - afterGC.heapStatistics.usedHeapSize;
  }
  return bytes / CALLS_WEIGHED;
}

const results = Object.entries({ Query: query, Reply: reply }).flatMap(([packet, bytes]) =>
  Object.entries(parsersOf(bytes)).map(([parser, parse]): ParserResult => {
    nanoseconds(parse, SECONDS); // To warm up.
    const times = Array.from({ length: ROUNDS }, () => nanoseconds(parse, SECONDS / ROUNDS));
    return { packet, size: bytes.length, parser, nanoseconds: median(times), allocated: allocated(parse) };
  }),
);
process.stdout.write(JSON.stringify(results));
