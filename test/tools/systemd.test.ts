import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { expect, test } from "vitest";

const UNIT = join(import.meta.dirname, "../../manifests/shim/dnsweir.service");

const analyze = (...args) => spawnSync("systemd-analyze", [...args, UNIT], { encoding: "utf8" });

test("systemd-analyze finds no fault in the unit", () => {
  expect(analyze("verify")).toMatchObject({ status: 0, stdout: "", stderr: "" });
});

test("systemd-analyze rates the unit's exposure at 2.0 or less", () => {
  const { status, stdout } = analyze("security", "--offline=true", "--threshold=20");
  expect(stdout).toContain("Overall exposure level");
  expect(status).toBe(0);
});
