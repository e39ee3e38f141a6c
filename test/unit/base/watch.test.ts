import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { watchFiles } from "../../../src/base/watch.js";

test("a calm file is looked at once a second, and closely again once it has changed", () => {
  vi.useFakeTimers();
  const directory = mkdtempSync(join(tmpdir(), "dnsweir-"));
  const file = join(directory, "resolv.conf");
  const [paths, changed] = [vi.fn(() => [file]), vi.fn()];
  const unwatch = watchFiles(paths, changed);
  onTestFinished(() => {
    unwatch();
    vi.useRealTimers();
    rmSync(directory, { recursive: true });
  });

  vi.advanceTimersByTime(10_000);
  paths.mockClear();
  vi.advanceTimersByTime(10_000);
  expect([paths.mock.calls.length, changed.mock.calls.length]).toEqual([10, 0]);
  writeFileSync(file, "a");
  vi.advanceTimersByTime(1100);
  expect(changed).toHaveBeenCalledTimes(1);
  writeFileSync(file, "ab");
  vi.advanceTimersByTime(350);
  expect(changed).toHaveBeenCalledTimes(2);
});
