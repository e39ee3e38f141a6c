import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { chart } from "../../../bench/report/chart.js";
import { writePage } from "../../../bench/report/page.js";
import { type CostRow, standing, tcp, udp } from "../../../bench/sections/cost.js";
import { drawLookups, paced, parsePaced } from "../../../bench/sections/paced.js";
import { rightAnswer } from "../../../bench/world.js";

function row(title: string, microseconds: number): CostRow {
  const kind = title === "dnsweir" || title === "floor" ? title : "peer";
  const counts = { right: 100, wrong: 2, lost: 3, forwarded: 0, perSecond: 1000, peakMiB: 50 };
  return { id: title, title, kind, load: "hit", microseconds, slices: [microseconds - 1, microseconds + 1], ...counts };
}

test("the page's verdict follows the figures", () => {
  const peers = [row("floor", 4), row("Slow", 50), row("Quick", 10)];
  expect(standing([...peers, row("dnsweir", 5)])).toMatch(/^dnsweir costs less than every peer measured\..* 2 of 2/);
  expect(standing([...peers, row("dnsweir", 60)])).toMatch(/^dnsweir costs more than Quick and Slow\..* 0 of 2/);
  expect(standing([...peers, { ...row("dnsweir", 9), slices: [9.5, 8.5] }])).toContain(
    "below Quick, the cheapest peer, in 1 of 2 turns",
  );
  expect(standing([row("dnsweir", 5)])).toBe("");
});

test("the page has ratios and faults, and names what is missing or shortened", () => {
  const directory = mkdtempSync(join(tmpdir(), "bench-page-"));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  const rows = [row("floor", 4), row("dnsweir", 5)];
  const result = { rows, scale: 0.1, circumstances: {}, failures: ["CoreDNS: coredns is not on PATH"] };
  const parts = [
    { section: udp, result },
    { section: tcp, result: undefined },
  ];
  const page = readFileSync(writePage(directory, parts), "utf8").replace(/ +/g, " ");
  expect(page).toContain("| dnsweir | 5.0 | 4.0–6.0 | 1.25 × | 1.00 × | 1,000 | 0% | 50 | 2 | 3 |");
  expect(page).toContain("coredns is not on PATH");
  expect(page).toContain("shortened run");
  expect(page).toContain("over TCP\n\nNo results.");
  expect(readFileSync(join(directory, "charts/udp.svg"), "utf8")).toContain(">dnsweir</text>");
});

test("bars are to scale from zero, labels stay text, and a missing figure has no bar", () => {
  const bars = [10, 40, NaN].map((value) => ({ label: "<a>", value, kind: "peer" as const }));
  const svg = chart("Cost", [[{ title: "Hit", bars }]]);
  const widths = [...svg.matchAll(/<rect [^>]*width="([\d.]+)"/g)].map(([, width]) => Number(width));
  expect(widths).toHaveLength(2);
  expect(widths[1] / widths[0]).toBeCloseTo(4);
  expect(svg).not.toContain("<a>");
});

test.each([
  ["peer", 7],
  ["dnsweir", 4],
] as const)("a bar that dwarfs the rest is broken off only if it is a peer's: %s", (kind, pieces) => {
  const bars = [1, 2, 3, 500].map((value) => ({ label: "a", value, kind }));
  const svg = chart("Cost", [[{ title: "Hit", bars }]]);
  expect(svg.match(/<rect /g)).toHaveLength(pieces);
  expect(svg).toContain(">500</text>");
});

test("one section is rewritten alone, and the summary leads with each peer's version", () => {
  const directory = mkdtempSync(join(tmpdir(), "bench-page-"));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  const rest = `## ${udp.title}\n\nOld figures.\n\n## Method\n\nOld method.\n`;
  writeFileSync(join(directory, "performance.md"), `# Performance\n\n${rest}`);
  const figures = { queries: 7.8, p99: 900, proxyCpu: 200, machineCpu: 800, wrong: 0 };
  const write = (median: number) => {
    const rows = [{ id: "unbound", title: "Unbound", kind: "peer", median, ...figures }];
    const result = { rows, scale: 1, circumstances: { Unbound: "1.17.1" }, failures: [] };
    const parts = [
      { section: paced, result },
      { section: udp, result: { ...result, rows: [row("dnsweir", 5)] } },
    ];
    return readFileSync(writePage(directory, parts, [paced]), "utf8");
  };
  write(555);
  const page = write(642);
  expect(page.startsWith(`# Performance\n\n## ${paced.title}\n\n| For each lookup`)).toBe(true);
  expect(page.replace(/ +/g, " ")).toContain("| Unbound 1.17.1 | 7.8 | 642 | 900 | 200 | 800 | 0 |");
  expect(page).not.toContain("555");
  expect(page.endsWith(`\n\n${rest}`)).toBe(true);
});

test("a paced lookup that is missing, or gave another name's address, is wrong", () => {
  const lookups = drawLookups(3, 1);
  const right = rightAnswer({ name: lookups[0][1], type: "A" }).address;
  expect(parsePaced(`10.0 ${right}\n30.0 192.0.2.1\n`, lookups)).toEqual({ median: 10, p99: 30, wrong: 2 });
});
