import { expect, test } from "vitest";
import { PATH_STATES, nextState, portAt } from "../../../../src/modes/node/cluster-dns-check.js";

test.each([
  // What a round found, how often in a row, and where that leads from unconfirmed, up, outage and broken.
  ["answered", 1, ["up", "up", "up", "up"]],
  ["silent", 1, ["unconfirmed", "outage", "outage", "broken"]],
  ["silent", 1000, ["unconfirmed", "outage", "outage", "broken"]],
  ["only-cluster-ip", 2, ["unconfirmed", "outage", "outage", "broken"]],
  ["only-cluster-ip", 3, ["broken", "broken", "broken", "broken"]],
] as const)("%s, %d times in a row, leads to %j", (found, repeats, states) => {
  expect(PATH_STATES.map((state) => nextState(state, found, repeats))).toEqual(states);
});

test("a check's source port stays in its range, and rests for longer than a conntrack entry lives", () => {
  const usedAt = new Map<number, number>();
  for (let time = 1.7e12; time < 1.7e12 + 400_000; time += 1500) {
    const port = portAt({ first: 896, last: 959 }, time);
    expect(time - (usedAt.get(port) ?? 0)).toBeGreaterThan(60_000);
    usedAt.set(port, time);
  }
  expect([usedAt.size, Math.min(...usedAt.keys()), Math.max(...usedAt.keys())]).toEqual([64, 896, 959]);
});
