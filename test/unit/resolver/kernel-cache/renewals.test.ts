import { expect, test, vi } from "vitest";
import { Fact } from "../../../../src/resolver/cache/facts.js";
import { Renewals } from "../../../../src/resolver/kernel-cache/renewals.js";
import { KernelEntry } from "../../../../src/resolver/kernel-cache/table.js";

/** An entry in demand that rests on two facts. It and they expire at 5 s, and it is now 4.6 s. */
function setUp() {
  const facts = [new Fact(), new Fact()].map((fact) => Object.assign(fact, { expiresAt: 5000 }));
  const entry = Object.assign(new KernelEntry(0), { live: true, repeated: true, expiresAt: 5000, limit: 30_000 });
  for (const fact of facts) entry.basis.add(fact);
  const time = Float64Array.of(0);
  const setExpiry = (_, expiresAt) => (entry.expiresAt = expiresAt);
  const table = { entries: [entry], setExpiry, expire: () => setExpiry(entry, time[0] - 1) };
  const renew = vi.fn<() => undefined>();
  const renewals = new Renewals(table, { renew }, time);
  renewals.schedule(entry);
  time[0] = 4600;
  return { facts, entry, renew, renewals, time };
}

test("an entry follows the first of its renewed facts to expire, with no rehearsal", () => {
  const { facts, entry, renew, renewals } = setUp();
  [facts[0].expiresAt, facts[1].expiresAt] = [9600, 9000];
  renewals.run(true);
  expect([entry.expiresAt, renew.mock.calls]).toEqual([9000, []]);
});

test("it never follows them past its own limit", () => {
  const { facts, entry, renewals } = setUp();
  facts[0].expiresAt = facts[1].expiresAt = 9600;
  entry.limit = 7000;
  renewals.run(true);
  expect(entry.expiresAt).toBe(7000);
});

test("it waits for a refresh that another entry has started, and gains no time meanwhile", () => {
  const { facts, entry, renew, renewals } = setUp();
  for (const fact of facts) fact.refreshing = true;
  renewals.run(true);
  expect([entry.expiresAt, renew.mock.calls]).toEqual([5000, []]);
});

test("once its rehearsal has been refused, it follows its facts no more", () => {
  const { facts, entry, renewals, time } = setUp();
  renewals.run(true);
  facts[0].expiresAt = facts[1].expiresAt = 9600;
  time[0] = 4820;
  renewals.run(true);
  expect(entry.expiresAt).toBe(5000);
});

test.each([
  ["a fact is not renewed", ({ facts }) => (facts[1].expiresAt = 5000)],
  ["a fact has changed", ({ facts }) => facts[1].revision++],
  ["it rests on more than facts", ({ entry }) => (entry.basis.complete = false)],
  ["it rests on no fact", ({ entry }) => entry.basis.clear()],
  ["its reply expires too", ({ entry }) => (entry.limit = 5000)],
  ["it has been cut short", ({ entry, renewals }) => renewals.cutShort(entry)],
])("it is rehearsed instead when %s", (_, change) => {
  const world = setUp();
  world.facts[0].expiresAt = world.facts[1].expiresAt = 9600;
  change(world);
  world.renewals.run(true);
  expect(world.renew).toHaveBeenCalledOnce();
  expect(world.entry.expiresAt).toBeLessThanOrEqual(5000);
});
