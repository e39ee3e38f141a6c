import fc from "fast-check";
import { expect, test } from "vitest";
import { Cache } from "../../src/cache/cache.js";
import { Key } from "../../src/cache/key.js";
import { cacheLimits, resolveConfig } from "../../src/config/config.js";
import { NOT_WALKED } from "../../src/firewall/evidence.js";
import { Walks } from "../../src/firewall/walks.js";
import { Loop } from "../../src/loop.js";
import { Hasher } from "../../src/wire/hash.js";
import { Name } from "../../src/wire/name.js";
import { Packet } from "../../src/wire/packet.js";
import { Reply } from "../../src/wire/reply.js";
import { ManualClock } from "../support/clock.js";

const hasher = new Hasher(1, 2);
const keyOf = (name) => new Key().set(hasher, 0, Name.of(name), 1, 1, 0, undefined);
const cacheOf = (entries, bytes) => new Cache({ entries, bytes }, new Loop(new ManualClock(), () => {}));
const replyOf = (size, fill) =>
  Object.assign(new Reply().load(new Uint8Array(size).fill(fill).fill(0, 0, 4)), { ttl: 60 });
const out = new Packet(65_536);

test("whatever is stored and pushed out, an entry holds its latest bytes and the bounds hold", () => {
  const step = fc.record({
    name: fc.nat(40),
    size: fc.oneof(fc.integer({ min: 12, max: 300 }), fc.integer({ min: 12, max: 65_535 })),
    fill: fc.nat(255),
  });
  const holds = (steps) => {
    const cache = cacheOf(16, 128 << 10);
    const latest = new Map();
    for (const { name, size, fill } of steps) {
      cache.store(keyOf(`n${name}`), replyOf(size, fill));
      latest.set(name, Buffer.alloc(size, fill).fill(0, 0, 4));
      expect(cache.find(keyOf(`n${name}`), out)).toBeDefined();
      expect(cache.size <= 16 && cache.bytes <= 128 << 10).toBe(true);
    }
    for (const [name, bytes] of latest) {
      expect(!cache.find(keyOf(`n${name}`), out) || bytes.equals(out.bytes.subarray(0, out.length))).toBe(true);
    }
  };
  fc.assert(fc.property(fc.array(step, { maxLength: 100, size: "max" }), holds), { seed: 53, numRuns: 40 });
});

test("the entry used longest ago goes first", () => {
  const cache = cacheOf(2, 1 << 20);
  for (const name of ["a", "b"]) cache.store(keyOf(name), replyOf(20, 1));
  cache.find(keyOf("a"), out);
  cache.store(keyOf("c"), replyOf(20, 1));
  expect(["a", "b", "c"].filter((name) => cache.find(keyOf(name), out))).toEqual(["a", "c"]);
});

test("two questions with one hash never get each other's reply", () => {
  const cache = cacheOf(10, 1 << 20);
  cache.store(keyOf("a"), replyOf(20, 1));
  expect(cache.find(Object.assign(keyOf("b"), { hash: keyOf("a").hash }), out)).toBeUndefined();
});

test("the default cache shrinks under a memory limit, and a configured one does not", () => {
  expect(cacheLimits(resolveConfig({}), 0)).toEqual({ entries: 50_000, bytes: 16 << 20 });
  expect(cacheLimits(resolveConfig({}), 96 << 20)).toEqual({ entries: 25_000, bytes: 8 << 20 });
  expect(cacheLimits(resolveConfig({ cacheEntries: 99 }), 96 << 20).entries).toBe(99);
});

test("a client that floods the walk table leaves another's walks in it", () => {
  const time = new Float64Array(1);
  const walks = new Walks(hasher, time);
  const quiet = Array.from({ length: 100 }, (_, i) => Name.of(`quiet${i}.cluster.local`));
  for (const name of quiet) walks.note(1, name, 1);
  for (let i = 0; i < 100_000; i++, time[0] += 0.01) walks.note(2, Name.of(`n${i}.c`), 1);
  expect(quiet.filter((name) => walks.recency(1, name, 1) === NOT_WALKED)).toEqual([]);
});
