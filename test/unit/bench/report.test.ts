import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { chart } from "../../../bench/report/chart.js";
import { writePage } from "../../../bench/report/page.js";
import { type CostRow, standing, tcp, udp } from "../../../bench/sections/cost.js";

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
  const folder = mkdtempSync(join(tmpdir(), "bench-page-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const rows = [row("floor", 4), row("dnsweir", 5)];
  const result = { rows, scale: 0.1, circumstances: {}, failures: ["CoreDNS: coredns is not on PATH"] };
  const parts = [
    { section: udp, result },
    { section: tcp, result: undefined },
  ];
  const page = readFileSync(writePage(folder, parts), "utf8").replace(/ +/g, " ");
  expect(page).toContain("| dnsweir | 5.0 | 4.0–6.0 | 1.25 × | 1.00 × | 1,000 | 0% | 50 | 2 | 3 |");
  expect(page).toContain("coredns is not on PATH");
  expect(page).toContain("shortened run");
  expect(page).toContain("over TCP\n\nNo results.");
  expect(readFileSync(join(folder, "charts/udp.svg"), "utf8")).toContain(">dnsweir</text>");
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
