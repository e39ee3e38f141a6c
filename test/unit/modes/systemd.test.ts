import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { connectSystemd } from "../../../src/modes/systemd.js";

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

function connect(env, healthy = () => true) {
  const sent = [];
  return { sent, systemd: connectSystemd(env, healthy, (_, text) => sent.push(text) > 0) };
}

test("says nothing outside systemd", () => {
  const { sent, systemd } = connect({ WATCHDOG_USEC: "3000000" });
  systemd.ready();
  vi.advanceTimersByTime(10_000);
  expect(sent).toEqual([]);
});

test("reports each stage", () => {
  const { sent, systemd } = connect({ NOTIFY_SOCKET: "@test" });
  systemd.ready();
  systemd.reloading();
  systemd.stopping();
  expect(sent.join("")).toMatch(/^READY=1\n.*RELOADING=1\nMONOTONIC_USEC=\d+\n.*STOPPING=1\n/s);
});

test("feeds the watchdog only while healthy, and until closed", () => {
  let healthy = true;
  const { sent, systemd } = connect({ NOTIFY_SOCKET: "@test", WATCHDOG_USEC: "3000000" }, () => healthy);
  vi.advanceTimersByTime(3000);
  healthy = false;
  vi.advanceTimersByTime(3000);
  healthy = true;
  systemd.close();
  vi.advanceTimersByTime(3000);
  expect(sent).toEqual(Array(3).fill("WATCHDOG=1\n"));
});

test("leaves another process's watchdog alone", () => {
  const { sent } = connect({ NOTIFY_SOCKET: "@test", WATCHDOG_USEC: "3000000", WATCHDOG_PID: String(process.pid + 1) });
  vi.advanceTimersByTime(10_000);
  expect(sent).toEqual([]);
});
