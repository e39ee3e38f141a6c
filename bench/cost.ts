// CPU time a query: fill the cache, warm up while checking replies in full, then time a few slices.
import { type Tally, ask } from "./client.js";
import { type QueryFile, dnsperf } from "./dnsperf.js";
import { type Load, take } from "./loads.js";
import { figure } from "./report/text.js";
import type { Rig, Server } from "./rig.js";
import { median, sum } from "./statistics.js";
import type { Transport } from "./world.js";

export const SLICES = 3;
export const SLICE_SECONDS = 0.5;
/** V8 has compiled the hot path by then. */
export const WARM_SECONDS = 2;
/** Below the 100 that dnsmasq takes on one connection. */
export const CHECKED_REPLIES = 96;
/** Sizes the query files. A slice that is faster than this just ends early. */
const MOST_A_SECOND = 300_000;
/** Bound the filling of a cache. One that is left part empty shows in the share of queries passed on. */
const LEAST_A_SECOND = 1000;
const LONGEST_FILL_SECONDS = 60;

export interface Cost extends Tally {
  /** CPU microseconds for each right reply: the median, and each slice's. */
  microseconds: number;
  slices: number[];
  perSecond: number;
  /** Queries passed on to the upstream or cluster DNS, for each one answered. */
  forwarded: number;
  peakMiB: number;
}

/** A load, written out for dnsperf. */
export interface Script {
  load: Load;
  primer: QueryFile | undefined;
  warm: QueryFile;
  slices: QueryFile[];
}

export function writeScript(rig: Rig, load: Load): Script {
  const part = (index: number, seconds: number): QueryFile =>
    rig.queries(`part-${index}`, load.questions(index), seconds * rig.scale * MOST_A_SECOND);
  return {
    load,
    primer: load.primer && rig.queries("primer", load.primer(), Infinity),
    warm: part(SLICES, WARM_SECONDS),
    slices: Array.from({ length: SLICES }, (_, index) => part(index, SLICE_SECONDS)),
  };
}

export function addUp(tallies: readonly Tally[]): Tally {
  const total = (key: keyof Tally): number => sum(tallies.map((tally) => tally[key]));
  return { right: total("right"), wrong: total("wrong"), lost: total("lost") };
}

export async function warmUp(
  rig: Rig,
  { address, subject }: Server,
  script: Script,
  transport: Transport,
): Promise<Tally> {
  const { load, primer, warm } = script;
  const seconds = Math.min((primer?.absent.length ?? 0) / LEAST_A_SECOND, LONGEST_FILL_SECONDS);
  const filled = primer ? [await dnsperf(address, primer, { seconds })] : [];
  const { queriesPerConnection } = subject;
  const warmed = await Promise.all([
    dnsperf(address, warm, { seconds: WARM_SECONDS * rig.scale, transport, queriesPerConnection }),
    ask(address, take(load.questions(SLICES + 1), CHECKED_REPLIES), { transport }),
  ]);
  return addUp([...filled, ...warmed]);
}

/** `warm` is added to the replies that are counted, so that a fault while warming up is reported too. */
export async function timeSlices(
  rig: Rig,
  { daemon }: Server,
  warm: Tally,
  drive: (slice: number) => Promise<Tally & { seconds: number }>,
): Promise<Cost> {
  const before = await rig.counts();
  const runs = [];
  for (let slice = 0; slice < SLICES; slice++) {
    const { cpuNs } = daemon.usage();
    const run = await drive(slice);
    if (run.right === 0) throw new Error(`no right reply (${run.wrong} wrong, ${run.lost} lost)`);
    runs.push({ ...run, microseconds: (daemon.usage().cpuNs - cpuNs) / 1000 / run.right });
  }
  const after = await rig.counts();
  const slices = runs.map(({ microseconds }) => microseconds);
  return {
    ...addUp([warm, ...runs]),
    microseconds: median(slices),
    slices,
    perSecond: median(runs.map(({ right, seconds }) => right / seconds)),
    forwarded: (after.upstream + after.cluster - before.upstream - before.cluster) / addUp(runs).right,
    peakMiB: daemon.usage().peakMiB,
  };
}

export async function measureCost(rig: Rig, server: Server, script: Script, transport: Transport): Promise<Cost> {
  const drive = {
    seconds: SLICE_SECONDS * rig.scale,
    transport,
    queriesPerConnection: server.subject.queriesPerConnection,
  };
  const warm = await warmUp(rig, server, script, transport);
  return timeSlices(rig, server, warm, (slice) => dnsperf(server.address, script.slices[slice], drive));
}

export function summarizeCost({ microseconds, perSecond, peakMiB, wrong, lost }: Cost): string {
  return `${figure(microseconds)} µs, ${figure(perSecond)}/s, ${figure(peakMiB)} MiB, ${wrong} wrong, ${lost} lost`;
}
