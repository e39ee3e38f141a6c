// Different names pour in while the upstream swallows everything. The same client also asks for what can be answered.
import { setTimeout as sleep } from "node:timers/promises";
import { Upstream } from "../support/dns.js";
import { metric } from "../support/proxy.js";
import { Client } from "./client.js";
import { launch } from "./program.js";
import { CLUSTER, SUFFIX, faultIn, serveWell } from "./world.js";

const NAMES = 150_000;
const NAMES_A_STEP = 250;
const STEP_MS = 10;
/** Twice what the proxy lets one client have waiting. */
const MOST_UNANSWERED = 4096;
const MOST_MIB = 160;

export async function flood(flags: string[]) {
  const [outside, cluster] = await Promise.all([0, 1].map(() => new Upstream(serveWell).listen()));
  const routes = [`--upstream=${outside.address}`, `--cluster-dns=${cluster.address}`, `--search=${SUFFIX}`];
  const program = await launch([...routes, ...flags]);
  const [flooder, asker] = await Promise.all([0, 1].map(() => Client.connect(program.port, "127.0.0.1")));
  // Each worker has a cache of its own, and a socket always reaches the same worker.
  await asker.ask("www1.example.com");
  const idleMib = program.memory("VmRSS");
  outside.script = () => void (outside.queries.length = 0);

  const counts = { servfail: 0, otherwise: 0, asked: 0, answered: 0 };
  const pending: Promise<unknown>[] = [];
  const started = Date.now();
  for (let sent = 0; sent < NAMES; await sleep(STEP_MS)) {
    // A sender that ran ahead of its own reading would lose replies itself.
    while (sent - counts.servfail - counts.otherwise > MOST_UNANSWERED) await sleep(1);
    for (const stop = sent + NAMES_A_STEP; sent < stop; sent++) {
      const lookup = flooder.ask(`www${sent + 2}.example.com`);
      pending.push(lookup.then((reply) => counts[reply?.rcode === "SERVFAIL" ? "servfail" : "otherwise"]++));
    }
    for (const name of ["www1.example.com", `db${sent}.shop.svc.${CLUSTER}`]) {
      counts.asked++;
      const isRight = (reply) => reply?.rcode === "NOERROR" && !faultIn(reply, name, "A");
      pending.push(asker.ask(name).then((reply) => isRight(reply) && counts.answered++));
    }
  }
  const seconds = Math.round((Date.now() - started) / 100) / 10;
  await Promise.all(pending);
  const kernelDrops = metric(await (await program.get("/metrics")).text(), "dnsweir_udp_drops_total");
  const peakMib = program.memory("VmHWM");
  program.child.kill("SIGTERM");
  await program.exited;
  outside.close();
  cluster.close();
  const passed = peakMib < MOST_MIB && counts.answered === counts.asked && counts.otherwise === 0;
  return { passed, names: NAMES, seconds, ...counts, kernelDrops, idleMib, peakMib };
}
