import { expect, test } from "vitest";
import { PATH_STATES, nextState } from "../../../../src/modes/node/cluster-dns-check.js";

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
