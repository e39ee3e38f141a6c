import { expect, test } from "vitest";
import { repeatsNegative } from "../../../src/wire/negative.js";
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
])("only an SOA alone can be repeated: %s for %j", (expected, changes) => {
  expect(repeatsNegative(reply(changes), reply(changes))).toBe(expected);
});

test.each(["a", "ab", "abc", "abcd"])("the ID, AA, a longer TTL and an OPT make no difference for %s", (name) => {
  const message = reply({ flags: AA, authorities: [soa(30)], additionals: [OPT] }, name, 2);
  expect(repeatsNegative(message, reply({}, name))).toBe(true);
});

test.each([
  ["a shorter TTL", { authorities: [soa(4, 30)] }],
  ["a TTL with its top bit set", { authorities: [soa(2 ** 31, 30)] }],
  ["an extended rcode", { additionals: [{ ...OPT, extendedRcode: 1 }] }],
  ["another additional record", { additionals: [{ type: "A", name: ".", ttl: 5, data: "192.0.2.1" }] }],
  ["an extended error", { additionals: [{ ...OPT, options: [{ code: 15, data: Buffer.of(0, 19) }] }] }],
  ["NODATA", { rcode: "NOERROR" }],
])("%s makes it another answer", (_, changes) => {
  expect(repeatsNegative(reply(changes), reply())).toBe(false);
});

test("every other bit counts", () => {
  const { length } = reply();
  const ttlAt = length - 53;
  const ignored = Array.from({ length }, (_, at) => at).filter((at) => {
    const message = reply();
    message.bytes[at] ^= 0x10;
    return repeatsNegative(message, reply());
  });
  expect(ignored).toEqual([0, 1, ttlAt, ttlAt + 1, ttlAt + 2, ttlAt + 3]);
});

test("a message that is cut short is another answer, whatever its buffer still holds", () => {
  for (let length = 0; length < reply().length; length++)
    expect(repeatsNegative(Object.assign(reply(), { length }), reply())).toBe(false);
});
