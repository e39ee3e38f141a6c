import { expect, test } from "vitest";
import { drawWorld } from "./draw.js";
import { describe, shrink } from "./shrink.js";
import { kindOf, noneJudged, simulate } from "./simulate.js";
import { C, type World } from "./world.js";

test("a seed gives the same run every time", { timeout: 120_000 }, async () => {
  const play = async () => {
    const { traces } = await simulate(drawWorld(10));
    return JSON.stringify(
      Object.values(traces).map(({ walks, seenOutside }) => [walks.map(({ steps }) => steps), [...seenOutside]]),
    );
  };
  expect((await play()) === (await play())).toBe(true);
});

test("every property holds in the first worlds, and each is put to the test", { timeout: 120_000 }, async () => {
  const judged = noneJudged();
  for (let seed = 1; seed <= 12; seed++) {
    const world = drawWorld(seed);
    const [violation] = (await simulate(world, judged)).violations;
    if (violation)
      expect.fail(`seed ${seed}, ${kindOf(violation)}\n${await describe(await shrink(world, violation), violation)}`);
  }
  for (const [property, lookups] of Object.entries(judged)) expect(lookups, property).toBeGreaterThan(20);
});

const calm = {
  seed: 1,
  clusterTtl: 5,
  outsideTtl: 300,
  suffixes: [],
  cluster: [],
  corednsHosts: [],
  hosts: [],
  faults: [],
};
const musl = { id: 0, namespace: "default", stub: "musl", ndots: 5 } as const;

test.for<[string, World]>([
  [
    "the API does not overrule a slow cluster DNS",
    {
      ...calm,
      api: true,
      corednsHosts: [{ name: `db.eu.svc.${C}` }],
      pods: [musl],
      faults: [{ kind: "delay", of: "cluster", at: 0, ms: 60_000, by: 1000 }],
      lookups: [{ at: 1000, pod: 0, name: `db.eu.svc.${C}` }],
    },
  ],
  [
    "a change to some Service leaves a known name's steps at hand for an outage",
    {
      ...calm,
      api: true,
      cluster: [{ namespace: "shop", service: "web", from: 20_000 }],
      hosts: [{ name: "nas" }],
      pods: [musl],
      faults: [{ kind: "outage", of: "cluster", at: 50_000, ms: 20_000, as: "silent" }],
      lookups: [1000, 55_000].map((at) => ({ at, pod: 0, name: "nas" })),
    },
  ],
  [
    "audit judges both types under a pod's own suffix when the first is a cache hit",
    {
      ...calm,
      api: true,
      podSuffix: { name: "corp.example", kind: "wildcard" },
      hosts: [{ name: "ldap.net" }],
      pods: [{ ...musl, ownSuffix: true }],
      lookups: [1000, 30_000].map((at) => ({ at, pod: 0, name: "ldap.net" })),
    },
  ],
])("%s", async ([, world]) => {
  expect((await simulate(world)).violations).toEqual([]);
});
