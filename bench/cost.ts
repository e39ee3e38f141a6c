// CPU time a query: fill the cache, warm up while checking replies in full, then time slices.
// The servers of one comparison take turns, so that a machine whose speed drifts slows them all alike.
import { type Tally, ask } from "./client.js";
import { type QueryFile, dnsperf } from "./dnsperf.js";
import { type Load, take } from "./loads.js";
import { figure } from "./report/text.js";
import type { Rig, Server } from "./rig.js";
import { median, sum } from "./statistics.js";
import type { Subject } from "./subjects.js";
import type { Transport } from "./world.js";

export const SLICES = 9;
export const SLICE_SECONDS = 0.25;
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

/** Scripts that are in use at once need a `name` each. */
export function writeScript(rig: Rig, load: Load, name = "load"): Script {
  const part = (index: number, seconds: number): QueryFile =>
    rig.queries(`${name}-${index}`, load.questions(index), seconds * rig.scale * MOST_A_SECOND);
  return {
    load,
    primer: load.primer && rig.queries(`${name}-primer`, load.primer(), Infinity),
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

/** One server of a comparison, and how it is driven. */
export interface Entrant {
  label: string;
  subject: Subject;
  warm(server: Server): Promise<Tally>;
  drive(server: Server, slice: number): Promise<Tally & { seconds: number }>;
}

export function scripted(rig: Rig, label: string, subject: Subject, script: Script, transport: Transport): Entrant {
  const drive = { seconds: SLICE_SECONDS * rig.scale, transport, queriesPerConnection: subject.queriesPerConnection };
  return {
    label,
    subject,
    warm: (server) => warmUp(rig, server, script, transport),
    drive: ({ address }, slice) => dnsperf(address, script.slices[slice], drive),
  };
}

type Slice = Tally & { seconds: number; microseconds: number; forwarded: number };

async function timeSlice(rig: Rig, entrant: Entrant, server: Server, slice: number): Promise<Slice> {
  const before = await rig.counts();
  const { cpuNs } = server.daemon.usage();
  const run = await entrant.drive(server, slice);
  if (run.right === 0) throw new Error(`no right reply (${run.wrong} wrong, ${run.lost} lost)`);
  const microseconds = (server.daemon.usage().cpuNs - cpuNs) / 1000 / run.right;
  const after = await rig.counts();
  return { ...run, microseconds, forwarded: after.upstream + after.cluster - before.upstream - before.cluster };
}

/** `warm` is added to the replies that are counted, so that a fault while warming up is reported too. */
function costOf({ daemon }: Server, warm: Tally, runs: readonly Slice[]): Cost {
  const slices = runs.map(({ microseconds }) => microseconds);
  return {
    ...addUp([warm, ...runs]),
    microseconds: median(slices),
    slices,
    perSecond: median(runs.map(({ right, seconds }) => right / seconds)),
    forwarded: sum(runs.map(({ forwarded }) => forwarded)) / addUp(runs).right,
    peakMiB: daemon.usage().peakMiB,
  };
}

/** Returns each entrant's cost, in their order. One that fails has none, and the others go on without it. */
export async function takeTurns(rig: Rig, entrants: readonly Entrant[]): Promise<(Cost | undefined)[]> {
  const servers: Server[] = [];
  const running = new Map<Entrant, { server: Server; warm: Tally; runs: Slice[]; error?: Error }>();
  try {
    for (const entrant of entrants) {
      const warmOne = async (): Promise<void> => {
        const server = await rig.start(entrant.subject);
        servers.push(server);
        running.set(entrant, { server, warm: await entrant.warm(server), runs: [] });
      };
      await rig.step(entrant.label, warmOne, () => "warm");
    }
    for (let slice = 0; slice < SLICES; slice++) {
      for (const [entrant, state] of running) {
        try {
          if (!state.error) state.runs.push(await timeSlice(rig, entrant, state.server, slice));
        } catch (error) {
          state.error = error as Error;
        }
      }
    }
    const costs = new Map<Entrant, Cost | undefined>();
    for (const [entrant, { server, warm, runs, error }] of running) {
      const conclude = async (): Promise<Cost> => (error ? Promise.reject(error) : costOf(server, warm, runs));
      costs.set(entrant, (await rig.step(entrant.label, conclude, summarizeCost)).at(0));
    }
    return entrants.map((entrant) => costs.get(entrant));
  } finally {
    await Promise.all(servers.map(({ daemon }) => daemon.stop()));
  }
}

function summarizeCost({ microseconds, perSecond, peakMiB, wrong, lost }: Cost): string {
  return `${figure(microseconds)} µs, ${figure(perSecond)}/s, ${figure(peakMiB)} MiB, ${wrong} wrong, ${lost} lost`;
}
