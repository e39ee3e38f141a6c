import { expect, test, vi } from "vitest";
import { Fact } from "../../../../src/resolver/cache/facts.js";
import { Renewals } from "../../../../src/resolver/kernel-cache/renewals.js";
import { KernelEntry } from "../../../../src/resolver/kernel-cache/table.js";

/** An entry in demand that rests on two facts. It and they expire at 5 s, and it is now 4.6 s. */
function setUp() {
  const facts = [new Fact(), new Fact()].map((fact) => Object.assign(fact, { expiresAt: 5000 }));
  const entry = Object.assign(new KernelEntry(0), { live: true, repeated: true, expiresAt: 5000, limit: 30_000 });
  entry.sourceExpiresAt = Infinity;
  for (const fact of facts) entry.basis.add(fact);
  const time = Float64Array.of(0);
  const setExpiry = (_, expiresAt) => (entry.expiresAt = expiresAt);
  const table = {
    entries: [entry],
    setExpiry,
    expire: () => setExpiry(entry, time[0] - 1),
    remove: () => (entry.live = false),
  };
  const revalidator = { rounds: 0, want: vi.fn<() => void>() };
  const renew = vi.fn<() => undefined>();
  const renewals = new Renewals(table, { renew }, revalidator, time);
  renewals.schedule(entry);
  time[0] = 4600;
  return { facts, entry, renew, renewals, revalidator, time };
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

test("with no fact, it follows the cached reply that it came from", () => {
  const { entry, renew, renewals } = setUp();
  entry.basis.clear();
  entry.sourceExpiresAt = 9300;
  renewals.run(true);
  expect([entry.expiresAt, renew.mock.calls]).toEqual([9300, []]);
});

test("it follows a round of the revalidator before it is due, but is not rehearsed early", () => {
  const { facts, entry, renew, renewals, revalidator, time } = setUp();
  time[0] = 3000;
  facts[0].expiresAt = facts[1].expiresAt = 8000;
  renewals.run(true);
  expect(entry.expiresAt).toBe(5000);
  revalidator.rounds++;
  renewals.run(true);
  expect(entry.expiresAt).toBe(8000);

  time[0] = 6000;
  facts[0].revision++;
  revalidator.rounds++;
  renewals.run(true);
  expect([entry.expiresAt, renew.mock.calls, renewals.nextAt]).toEqual([8000, [], 7510]);
});

test("one that was asked for once is never rehearsed, and is removed after its expiry", () => {
  const { entry, renew, renewals, time } = setUp();
  entry.repeated = false;
  renewals.run(true);
  expect([entry.live, renewals.nextAt]).toEqual([true, 5000]);
  time[0] = 5000;
  renewals.run(true);
  expect([entry.live, renew.mock.calls, renewals.nextAt]).toEqual([false, [], Infinity]);
});

test("a repeat puts the negative answers behind it in demand, once in a while", () => {
  const { facts, entry, renewals, revalidator } = setUp();
  Object.assign(facts[0], { hash: 1, answerBytes: 16 });
  facts[1].hash = 2;
  Object.assign(entry, { cache: "hit", source: 3 });
  for (entry.usedAt of [1000, 2000, 5000]) renewals.noteRepeat(entry);
  expect(revalidator.want.mock.calls.map(([hash]) => hash)).toEqual([3, 2, 3, 2]);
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
  ["it is at its own limit", ({ entry }) => (entry.limit = 5000)],
  ["its reply expires too", ({ entry }) => (entry.sourceExpiresAt = 5000)],
  ["it has been cut short", ({ entry, renewals }) => renewals.cutShort(entry)],
])("it is rehearsed instead when %s", (_, change) => {
  const world = setUp();
  world.facts[0].expiresAt = world.facts[1].expiresAt = 9600;
  change(world);
  world.renewals.run(true);
  expect(world.renew).toHaveBeenCalledOnce();
  expect(world.entry.expiresAt).toBeLessThanOrEqual(5000);
});
