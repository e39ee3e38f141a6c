// Steady lookups while faults come and go at random. Every reply is checked.
import { mkdtempSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { seededRandom } from "../fuzz/random.js";
import { Upstream, ask, encodeQuery, framed } from "../support/dns.js";
import { metric } from "../support/proxy.js";
import { Client, PATIENCE_MS } from "./client.js";
import { FAULTS } from "./faults.js";
import { launch } from "./program.js";
import { CLUSTER, SUFFIX, faultIn, serveWell, someLookup } from "./world.js";

const LOOKUPS_A_SECOND = 300;
/** Small enough to be full, and turning over, within the first minutes. */
const CACHE_ENTRIES = 5000;
/** Between the third fifth of the run and the last. */
const MOST_GROWTH_MIB = 5;

export async function soak(seconds: number, seed: number, flags: string[], env = {}) {
  const [below, dice] = [seededRandom(seed), seededRandom(seed + 1)];
  const upstreams = await Promise.all([0, 1, 2].map(() => new Upstream(serveWell).listen()));
  const [first, second, cluster] = upstreams;
  const directory = mkdtempSync(join(tmpdir(), "dnsweir-soak-"));
  const file = join(directory, "config.yaml");
  const configure = (extra: string) => {
    const routes = `upstream: [${first.address}, ${second.address}]\ncluster-dns: ${cluster.address}`;
    writeFileSync(`${file}.new`, `${routes}\nsearch: ${SUFFIX}\ncache-entries: ${CACHE_ENTRIES}\n${extra}\n`);
    renameSync(`${file}.new`, file);
  };
  configure("");
  const program = await launch([`--config=${file}`, ...flags], env);
  const { child, port } = program;
  const clients = await Promise.all([1, 2, 3, 4].map((n) => Client.connect(port, `127.0.0.${n}`)));
  const counts = { queries: 0, servfail: 0, lost: 0, wrong: 0, leaked: 0, unhealthy: 0, faults: 0, slowestMs: 0 };
  const end = Date.now() + 1000 * seconds;
  const repeat = async (step) => {
    while (Date.now() < end && child.exitCode === null) await step();
  };

  async function lookUp() {
    const [client, type, tcp] = [below(clients.length), below(4) === 0 ? "AAAA" : "A", below(40) === 0];
    for (const name of someLookup(below)) {
      const started = Date.now();
      const overTcp = () => ask({ host: "127.0.0.1", port }, name, type, { tcp, from: `127.0.0.${client + 1}` });
      const reply = await (tcp
        ? Promise.race([overTcp().catch(() => {}), sleep(PATIENCE_MS, undefined, { ref: false })])
        : clients[client].ask(name, type));
      counts.queries++;
      const fault = reply ? faultIn(reply, name, type) : "no reply";
      if (fault && counts[reply ? "wrong" : "lost"]++ < 20) console.error(`${name} ${type}, tcp ${tcp}: ${fault}`);
      if (reply) counts.slowestMs = Math.max(counts.slowestMs, Date.now() - started);
      if (reply?.rcode === "SERVFAIL") counts.servfail++;
    }
  }

  const awhile = () => sleep(Math.min(1000 + dice(7000), end - Date.now()));
  async function upsetUpstream(upstream: Upstream) {
    const faults = Object.values(FAULTS);
    const choice = dice(2 * faults.length + 2);
    if (choice <= faults.length) counts.faults++;
    if (choice === faults.length) upstream.close();
    upstream.script = faults[choice]?.(serveWell) ?? serveWell;
    await awhile();
    // While it was closed, a socket of the proxy's may have been given its port.
    while (choice === faults.length && !(await upstream.listen().catch(() => sleep(100))));
  }

  async function holdConnections(count: number, bytes: Buffer) {
    const sockets = Array.from({ length: count }, () =>
      connect({ host: "127.0.0.1", port, localAddress: "127.0.0.9" }),
    );
    for (const socket of sockets) socket.on("error", () => {}).write(bytes);
    await awhile();
    for (const socket of sockets) socket.destroy();
  }
  const mishaps = [
    () => child.kill("SIGHUP"),
    () => configure(`log-queries: ${dice(2) === 0}\nprefetch: ${dice(2) === 0}`),
    () => configure("upstream: [broken"),
    () => (child.stdout.pause(), awhile().then(() => child.stdout.resume())),
    () => holdConnections(300, Buffer.from([0])),
    () => holdConnections(2, Buffer.concat(Array(3000).fill(framed(encodeQuery("big1.example.com"))))),
  ];

  const samples: number[] = [];
  async function sample() {
    await sleep(1000);
    samples.push(program.memory("VmRSS"));
    if ((await program.get("/health")).status !== 200) counts.unhealthy++;
    for (const upstream of [first, second])
      counts.leaked += upstream.names.filter((name) => name.includes(CLUSTER)).length;
    for (const upstream of upstreams) upstream.queries.length = 0;
  }

  const lookups = new Set<Promise<unknown>>();
  await Promise.all([
    repeat(sample),
    ...upstreams.map((upstream) => repeat(() => upsetUpstream(upstream))),
    repeat(() => (counts.faults++, Promise.all([Promise.resolve(mishaps[dice(mishaps.length)]()), awhile()]))),
    repeat(async () => {
      for (let i = 0; i < LOOKUPS_A_SECOND / 20; i++) {
        const lookup = lookUp().then(() => lookups.delete(lookup));
        lookups.add(lookup);
      }
      await sleep(50);
    }),
  ]);
  await Promise.all(lookups);

  const metrics = await (await program.get("/metrics")).text();
  const internalErrors = metric(metrics, "dnsweir_internal_errors_total");
  const stale = metric(metrics, "dnsweir_cache_lookups_total", { result: "stale" });
  const peakMib = program.memory("VmHWM");
  child.kill("SIGTERM");
  const exit = await program.exited;
  for (const upstream of upstreams) upstream.close();
  rmSync(directory, { recursive: true });

  const medianMib = [0, 1, 2, 3, 4].map((fifth) => {
    const part = samples.slice((fifth * samples.length) / 5, ((fifth + 1) * samples.length) / 5);
    return part.toSorted((a, b) => a - b)[part.length >> 1];
  });
  const strays = clients.reduce((sum, client) => sum + client.strays, 0);
  const sound = counts.wrong + counts.lost + counts.leaked + counts.unhealthy + strays + internalErrors === 0;
  const passed = sound && exit === 0 && medianMib[4] - medianMib[2] <= MOST_GROWTH_MIB;
  return { passed, seconds, seed, ...counts, strays, stale, internalErrors, medianMib, peakMib, exit };
}
