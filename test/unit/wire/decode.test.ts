import packet from "dns-packet";
import { expect, test } from "vitest";
import { decodeReply } from "../../../src/wire/decode.js";
import { Name } from "../../../src/wire/name.js";
import { buildQuery } from "../../../src/wire/query.js";
import { encodeReply, soa } from "../../support/dns.js";

test("the reply to a query decodes to printable text, unless it is cut short", () => {
  const query = packet.decode(buildQuery(Name.of("a.test"), 255));
  expect(query).toMatchObject({ flag_rd: true, questions: [{ name: "a.test", type: "ANY", class: "IN" }] });
  const answers = Object.entries({
    AAAA: "2001:db8::1",
    CNAME: "\x1b[2J.test",
    TXT: "four",
    MX: { preference: 0, exchange: "." },
    SRV: { priority: 1, weight: 2, port: 3, target: "b.test" },
  }).map(([type, data]) => ({ name: "a.test", type, data }));
  const wire = encodeReply(query, { answers, authorities: [soa()] });
  const { rcode, authority, answers: decoded } = decodeReply(wire)!;
  expect([rcode, authority]).toEqual(["NOERROR", "ns.invalid"]);
  expect(decoded.map(({ data }) => data)).toEqual(["2001:db8::1", "\\027[2J.test", "(5 bytes)", "0 .", "1 2 3 b.test"]);
  expect(decodeReply(wire.subarray(0, 60))).toBeUndefined();
});
