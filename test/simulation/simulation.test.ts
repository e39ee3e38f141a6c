import { expect, test } from "vitest";
import { drawWorld } from "./draw.js";
import { simulate } from "./simulate.js";

test("a seed gives the same run every time", async () => {
  const play = async () => {
    const { traces } = await simulate(drawWorld(10));
    return JSON.stringify(
      Object.values(traces).map(({ walks, seenOutside }) => [walks.map(({ steps }) => steps), [...seenOutside]]),
    );
  };
  expect((await play()) === (await play())).toBe(true);
});
