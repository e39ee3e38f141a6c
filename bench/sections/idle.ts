// The time to the first answer, and what a server takes when nobody asks.
import { setTimeout as sleep } from "node:timers/promises";
import { fixed, paragraph, table } from "../report/text.js";
import type { Server } from "../rig.js";
import { type Named, type Section, named } from "../section.js";
import { median } from "../statistics.js";

interface Idle extends Named {
  startMs: number;
  residentMiB: number;
  cpuPercent: number;
}

const STARTS = 5;
/** V8 tidies its heap once, 8 s after the start. */
const SETTLE_SECONDS = 10;
const IDLE_SECONDS = 6;

export const idle: Section<Idle> = {
  id: "idle",
  title: "Starting and idling",
  async measure(rig) {
    const servers: Server[] = [];
    try {
      for (const subject of rig.subjects) {
        const work = async (): Promise<Server> => {
          const times = [];
          while (times.length < STARTS - 1) times.push(await rig.serving(subject, async ({ startMs }) => startMs));
          const server = await rig.start(subject);
          return { ...server, startMs: median([...times, server.startMs]) };
        };
        servers.push(...(await rig.step(`start, ${subject.title}`, work, ({ startMs }) => `${fixed(startMs)} ms`)));
      }
      // They idle side by side: CPU time is each one's own, and the wait is paid once.
      const watch = async (): Promise<Idle[]> => {
        await sleep(1000 * SETTLE_SECONDS * rig.scale);
        const before = servers.map(({ daemon }) => daemon.usage().cpuNs);
        const seconds = IDLE_SECONDS * rig.scale;
        await sleep(1000 * seconds);
        return servers.map(({ subject, daemon, startMs }, index) => {
          const { cpuNs, residentMiB } = daemon.usage();
          return {
            ...named(subject),
            startMs,
            residentMiB,
            cpuPercent: (100 * (cpuNs - before[index])) / (seconds * 1e9),
          };
        });
      };
      return (
        await rig.step("idle", watch, (rows) => `${rows.map((row) => fixed(row.residentMiB)).join(" / ")} MiB`)
      ).flat();
    } finally {
      await Promise.all(servers.map(({ daemon }) => daemon.stop()));
    }
  },
  render: (rows, _draw, scale) => [
    paragraph(`The time from launch to the first right answer, which needs the upstream, is the median of ${STARTS} starts on
      one core. The last one is then left alone: after ${fixed(SETTLE_SECONDS * scale, 1)} s its CPU time is taken over ${fixed(IDLE_SECONDS * scale, 1)} s, and its
      resident memory at the end.`),
    table(
      ["Subject", "First answer, ms", "Idle MiB", "Idle CPU, % of a core"],
      rows.map((row) => [row.title, fixed(row.startMs), fixed(row.residentMiB, 1), fixed(row.cpuPercent, 3)]),
    ),
  ],
};
