// Times the built `dnsweir analyze` on generated logs of a million lines.
import { spawnSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

const LINES = 1_000_000;
const PREFIX = "Dec  7 23:04:53 dnsmasq[206427]: ";
const MAIN = join(import.meta.dirname, "../dist/dnsweir.cjs");
// From /proc, because the peak that getrusage gives starts at the parent's.
const REPORT_MEMORY = `data:text/javascript,import { readFileSync } from "node:fs";
  process.on("exit", () => console.error(/VmHWM:[^0-9]*([0-9]+)/.exec(readFileSync("/proc/self/status", "utf8"))[1]))`;

const unique = (i) => (Math.imul(i + 1, 2654435761) >>> 0).toString(36);
const pick = (list, i) => list[i % list.length];

const LOGS = {
  "Pi-hole, 10,000 names": (i) => {
    const n = Math.floor(i / 3);
    const stem = pick([`db-${n % 19}`, `db-${n % 19}.db-headless.shop-a`, `site${n % 4999}.com`], n);
    const name = stem + pick(["", ".home.net"], n);
    const query = `query[A] ${name} from 192.168.1.${n % 41}`;
    return PREFIX + pick([query, `forwarded ${name} to 192.0.2.53`, `reply ${name} is NXDOMAIN`], i);
  },
  "Pi-hole, a new name on every line": (i) => {
    const label = unique(i);
    const names = [`${label}.example.com`, `${label}.com.home.net`, `db-${i}.db-headless.shop-a.home.net`];
    return `${PREFIX}query[A] ${pick(names, i)} from 192.168.1.${i % 200}`;
  },
  "CoreDNS, a new name on every line": (i) => {
    const suffix = pick(["default.svc.cluster.local", "svc.cluster.local", "cluster.local", "home.net"], i);
    const question = `A IN www.${unique(i >> 2)}.com.${suffix}. udp 41 false 512`;
    return `[INFO] 10.244.1.${i % 200}:59376 - 41636 "${question}" NXDOMAIN qr,rd,ra 141 0.001s`;
  },
};

const folder = mkdtempSync(join(tmpdir(), "dnsweir-"));
try {
  for (const [title, line] of Object.entries(LOGS)) {
    const path = join(folder, "log");
    writeFileSync(path, Array.from({ length: LINES }, (_, i) => line(i)).join("\n"));
    const start = performance.now();
    const run = spawnSync(process.execPath, ["--import", REPORT_MEMORY, MAIN, "analyze", "--json", path]);
    const seconds = (performance.now() - start) / 1000;
    if (run.status !== 0) throw new Error(String(run.stderr));
    const { queries, clusterNames } = JSON.parse(String(run.stdout));
    console.log(
      `${title}: ${seconds.toFixed(1)} s, ${Number(String(run.stderr)) >> 10} MiB, ${clusterNames} of ${queries} queries`,
    );
  }
} finally {
  rmSync(folder, { recursive: true });
}
