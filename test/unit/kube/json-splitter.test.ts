import fc from "fast-check";
import { expect, test } from "vitest";
import { JsonSplitter, LIST_ITEMS, TOP_LEVEL } from "../../../src/kube/json-splitter.js";

const awkward = fc.string({ unit: fc.constantFrom('"', "\\", "{", "}", "[", "]", ",", "é", "😀", "a") });
const objects = fc.array(fc.record({ text: awkward, value: fc.jsonValue({ maxDepth: 3 }) }), { maxLength: 5 });
const plain = (value) => JSON.parse(JSON.stringify(value));

function split(level, text: string, size: number) {
  const found = [];
  const splitter = new JsonSplitter(level, (value) => found.push(value));
  const bytes = Buffer.from(text);
  for (let at = 0; at < bytes.length; at += size) splitter.push(bytes.subarray(at, at + size));
  return { found, splitter };
}

test("a list gives its items and its envelope, wherever it is cut", () => {
  const property = fc.property(
    objects,
    awkward,
    fc.integer({ min: 1, max: 40 }),
    fc.nat(2),
    (items, token, size, indent) => {
      const metadata = { continue: token, nested: { deep: [{}] } };
      const { found, splitter } = split(
        LIST_ITEMS,
        JSON.stringify({ before: metadata, items, metadata }, null, indent),
        size,
      );
      expect(found).toEqual(plain(items));
      expect(splitter.envelope()).toEqual({ before: metadata, items: [], metadata });
    },
  );
  fc.assert(property, { seed: 1 });
});

test("a watch gives its events, with or without line ends", () => {
  const property = fc.property(
    objects,
    fc.integer({ min: 1, max: 40 }),
    fc.constantFrom("", "\n", "\r\n"),
    (events, size, end) => {
      expect(split(TOP_LEVEL, events.map((event) => JSON.stringify(event) + end).join(""), size).found).toEqual(
        plain(events),
      );
    },
  );
  fc.assert(property, { seed: 1 });
});

test("a list that is cut short has no envelope", () => {
  expect(() => split(LIST_ITEMS, '{"metadata":{},"items":[{"a":1},', 100).splitter.envelope()).toThrow(SyntaxError);
});

test("neither an object nor an envelope may grow without end", () => {
  expect(() => split(TOP_LEVEL, `{"a":"${"x".repeat(9 << 20)}`, 1 << 16)).toThrow("over 8 MiB");
  expect(() => split(LIST_ITEMS, "<html>".repeat(20_000), 1 << 16)).toThrow("no list");
});
