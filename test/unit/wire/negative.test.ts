import { expect, test } from "vitest";
import { compareNegatives, isBareNegative } from "../../../src/wire/negative.js";
import { Packet } from "../../../src/wire/packet.js";
import { encodeReply, soa } from "../../support/dns.js";

const AA = 0x400;
const OPT = { type: "OPT", name: ".", udpPayloadSize: 1232 };

function reply(changes = {}, name = "web.shop.svc.cluster.local", id = 1) {
  const wire = encodeReply(
    { id, questions: [{ name, type: "A" }] },
    { rcode: "NXDOMAIN", authorities: [soa(5, 30)], ...changes },
  );
  const packet = new Packet(512);
  packet.bytes.fill(id);
  return packet.load(wire);
}

test.each([
  [true, {}],
  [false, { authorities: [] }],
  [false, { authorities: [{ type: "NS", name: ".", ttl: 5, data: "ns.invalid" }] }],
  [false, { answers: [{ type: "CNAME", name: "web.shop.svc.cluster.local", ttl: 5, data: "gone.example" }] }],
  [false, { additionals: [{ type: "A", name: "ns.invalid", ttl: 5, data: "192.0.2.1" }] }],
])("isBareNegative is %s for %j", (expected, changes) => {
  expect(isBareNegative(reply(changes))).toBe(expected);
});

test.each(["a", "ab", "abc", "abcd"])("the ID, AA, a longer TTL and an OPT make no difference for %s", (name) => {
  const message = reply({ flags: AA, authorities: [soa(30)], additionals: [OPT] }, name, 2);
  expect(compareNegatives(message, reply({}, name))).toBe("same");
});

test.each([
  ["a shorter TTL", { authorities: [soa(4, 30)] }],
  ["a TTL with its top bit set", { authorities: [soa(2 ** 31, 30)] }],
  ["an extended rcode", { additionals: [{ ...OPT, extendedRcode: 1 }] }],
  ["another additional record", { additionals: [{ type: "A", name: ".", ttl: 5, data: "192.0.2.1" }] }],
  ["NODATA", { rcode: "NOERROR" }],
])("%s makes it another answer", (_, changes) => {
  expect(compareNegatives(reply(changes), reply())).toBe("other");
});

test("every other bit counts, and a new serial is taken over", () => {
  const { length } = reply();
  const ttlAt = length - reply().get16(length - 49) - 6;
  const outcomes = { same: [] as number[], serial: [] as number[], other: [] as number[] };
  for (let at = 0; at < length; at++) {
    const [message, held] = [reply(), reply()];
    message.bytes[at] ^= 0x10;
    const comparison = compareNegatives(message, held);
    outcomes[comparison].push(at);
    expect(comparison !== "serial" || held.bytes[at] !== reply().bytes[at]).toBe(true);
  }
  expect(outcomes.same).toEqual([0, 1, ttlAt, ttlAt + 1, ttlAt + 2, ttlAt + 3]);
  expect(outcomes.serial).toEqual([20, 19, 18, 17].map((back) => length - back));
});

test("a message that is cut short is another answer, whatever its buffer still holds", () => {
  for (let length = 0; length < reply().length; length++)
    expect(compareNegatives(Object.assign(reply(), { length }), reply())).toBe("other");
});
