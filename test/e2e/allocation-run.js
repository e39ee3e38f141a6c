// Serves floods of queries with the built program's engine, and prints what each did to the heap.
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { GCProfiler, getHeapStatistics } from "node:v8";
import { resolveConfig } from "../../dist/src/config/config.js";
import { Engine } from "../../dist/src/resolver/engine.js";
import { createIdentity } from "../../dist/src/resolver/identity.js";
import { SYSTEM_CLOCK } from "../../dist/src/base/loop.js";
import { loadAddon } from "../../dist/src/net/addon.js";
import { peerOf } from "../../dist/src/net/datagrams.js";
import { SILENT } from "../../dist/src/base/logger.js";
import { Name } from "../../dist/src/wire/name.js";
import { Packet } from "../../dist/src/wire/packet.js";

// The test's bounds, so that a round is repeated whenever it would fail them.
const [bytesATurn, slack] = process.argv.slice(2).map(Number);

const hex = (text) => Buffer.from(text, "hex");
const queriesFor = (suffixes) =>
  Array.from({ length: 100 }, (_, i) => {
    const name = Name.of(`db${i}.${suffixes[i % suffixes.length]}`);
    return new Packet(512).load(
      Buffer.concat([hex("000101000001000000000001"), name.bytes, hex("0001000100002904d0000000000000")]),
    );
  });
const LOADS = {
  hits: { rcode: 0, queries: queriesFor(["example.com", "home.net"]) },
  denials: {
    rcode: 3,
    queries: queriesFor([
      "shop.svc.cluster.local.home.net",
      "home.net.home.net",
      "shop.svc",
      "ads.example",
      "shop.svc.cluster.local",
    ]),
  },
};

const upstream = createSocket("udp4").bind(0, "127.0.0.1");
upstream.on("message", (query, from) => {
  const question = query.subarray(12, query.indexOf(0, 12) + 5);
  const reply = [query.subarray(0, 2), hex("81800001000100000000"), question, hex("c00c0001000100000e100004c0000201")];
  upstream.send(Buffer.concat(reply), from.port, from.address);
});
await once(upstream, "listening");

const engine = new Engine({
  identity: createIdentity(1),
  clock: SYSTEM_CLOCK,
  log: SILENT,
  addon: loadAddon(),
  first: true,
});
await engine.configure(
  resolveConfig({
    listen: "127.0.0.1:0",
    upstream: `127.0.0.1:${upstream.address().port}`,
    search: "home.net",
    deny: "*.ads.example",
  }),
);
const { pipeline, datagrams, loop } = engine.parts;

let [load, right, sent, received, wanted, done] = [];
let batches = 0;
loop.atEndOfTurn(() => batches++);
const channel = {
  send(reply) {
    if ((reply.bytes[3] & 15) === load.rcode) right++;
  },
};
const peer = peerOf({ host: "127.0.0.1", port: 1 });

function throughPipeline(count) {
  for (let i = 0; i < count; i++) pipeline.receive(load.queries[i % 100], peer, channel, "udp");
}

const client = datagrams.connect(engine.addresses[0], {
  fail: console.error,
  receive(reply) {
    channel.send(reply);
    if (sent < wanted) client.send(load.queries[sent++ % 100]);
    if (++received === wanted) done();
  },
});

function throughSockets(count) {
  [sent, received, wanted] = [0, 0, count];
  loop.turn(() => {
    while (sent < 64) client.send(load.queries[sent++ % 100]);
  });
  return new Promise((resolve) => (done = resolve));
}

async function measure(serve, count) {
  const profiler = new GCProfiler();
  right = batches = 0;
  profiler.start();
  const before = getHeapStatistics().used_heap_size;
  const serving = serve(count);
  if (serving) await serving;
  const grown = getHeapStatistics().used_heap_size - before;
  return { right, grown, collections: profiler.stop().statistics.length, batches };
}

/** V8 may compile again at any time, which takes heap once. A path that allocates would do so in every round. */
async function settled(serve, count, isClean) {
  for (let round = 1; ; round++) {
    const result = await measure(serve, count);
    if (round === 5 || (result.collections === 0 && isClean(result))) return result;
  }
}

/** What the measurement takes with no query. It is the least of a few, since compiling may swell one. */
async function emptyMeasurement() {
  const sizes = [];
  while (sizes.length < 3) {
    const { grown, collections } = await measure(throughPipeline, 0);
    if (collections === 0) sizes.push(grown);
  }
  return { grown: Math.min(...sizes) };
}

const results = {};
for (const name of Object.keys(LOADS)) {
  load = LOADS[name];
  // Until V8 has compiled the path, its interpreter boxes numbers, and compiling takes heap as well.
  for (let round = 0; round < 4; round++) await measure(throughSockets, 30_000);
  const sockets = await settled(throughSockets, 50_000, ({ grown, batches }) => grown < batches * bytesATurn + slack);
  for (let round = 0; round < 5; round++) await measure(throughPipeline, 50_000);
  const none = await emptyMeasurement();
  results[name] = {
    none,
    million: await settled(throughPipeline, 1_000_000, ({ grown }) => grown === none.grown),
    sockets,
  };
}
console.log(JSON.stringify(results));
upstream.close();
await engine.close(0);
