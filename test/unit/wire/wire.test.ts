import { readFileSync } from "node:fs";
import { join } from "node:path";
import dns2 from "dns2";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { composeCname, finalizeReply } from "../../../src/wire/compose.js";
import { Framer, frame } from "../../../src/wire/framer.js";
import { Hasher } from "../../../src/wire/hash.js";
import { moveBytes, moveWords } from "../../../src/wire/moves.js";
import { NameTable } from "../../../src/wire/name-table.js";
import { Name } from "../../../src/wire/name.js";
import { Packet } from "../../../src/wire/packet.js";
import { REPLY_CAPACITY, Reply, ageTtls, firstRecord, skipRecord } from "../../../src/wire/reply.js";
import { IGNORE, Request } from "../../../src/wire/request.js";
import { DATA, HAS_DATA, NO_DATA } from "../../support/data.js";
import { decode, encodeQuery } from "../../support/dns.js";

const SEEDED = { seed: 53, numRuns: 300 };
const packetOf = (bytes) =>
  new Packet(REPLY_CAPACITY).load(typeof bytes === "string" ? Buffer.from(bytes.replaceAll(" ", ""), "hex") : bytes);
const bytesOf = (packet) => Buffer.from(packet.bytes.subarray(0, packet.length));

function requestOf(bytes) {
  const request = new Request();
  expect(request.parse(packetOf(bytes))).toBe(0);
  return request;
}

function replyOf(bytes) {
  const reply = new Reply();
  expect(reply.read(packetOf(bytes))).toBe(true);
  return reply;
}

function ttlsOf(reply) {
  const ttls: number[] = [];
  for (let at = firstRecord(reply); at < reply.length; at = skipRecord(reply, at))
    ttls.push(reply.get32(reply.skipName(at) + 4) >>> 0);
  return ttls;
}

describe("names", () => {
  test("a dot or a NUL inside a label is no separator", () => {
    const name = Name.of("a\\.cluster.lo\\000cal");
    expect(name.labels).toBe(2);
    expect(name.toString()).toBe("a\\.cluster.lo\\000cal");
    expect(Name.of("a\\.cluster.local").endsWith(Name.of("cluster.local"))).toBe(false);
    expect(Name.of("x\\007cluster.local").endsWith(Name.of("cluster.local"))).toBe(false);
    expect(Name.of("a.CLUSTER.Local.").endsWith(Name.of("cluster.local"))).toBe(true);
  });

  test("only ASCII letters have a case", () => {
    expect(Name.of("\\192Z[").toString()).toBe("\\192z[");
  });

  test("a question is lowered a word at a time as it would be a byte at a time", () => {
    for (let byte = 0; byte < 256; byte++) {
      const wire = Uint8Array.from([7, byte, 0x41, byte, byte, 0xff, byte, 0x5a, 0]);
      const name = new Name();
      name.read(wire, 0, wire.length);
      const request = requestOf(Buffer.from([0, 1, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, ...wire, 0, 1, 0, 1]));
      expect(request.name.toString()).toBe(name.toString());
    }
  });

  test("a name ends in each of its suffixes and in no other, however it was spelled or put together", () => {
    const labels = fc.array(fc.constantFrom("a", "b", "ab", "A", "!", "0"), { maxLength: 3 });
    const nameOf = (parts) => Name.of(parts.join(".") || ".");
    const holds = (left, right, suffix) => {
      const joined = new Name().assign(nameOf(left));
      joined.append(nameOf(right));
      const [whole, end] = [[...left, ...right], suffix].map((parts) => ["", ...parts, ""].join(".").toLowerCase());
      for (const name of [joined, nameOf([...left, ...right])])
        expect(name.endsWith(nameOf(suffix))).toBe(whole.endsWith(end));
    };
    fc.assert(fc.property(labels, labels, labels, holds), SEEDED);
  });

  test("a name's hash follows its changes, and a stem has the hash of the same name whole", () => {
    const hasher = new Hasher(1, 2);
    const name = new Name().assign(Name.of("nas.home"));
    const before = hasher.ofName(name, 2);
    name.append(Name.of("net"));
    expect([hasher.ofName(name, 2), hasher.ofName(name, 3)]).toEqual([
      before,
      hasher.ofName(Name.of("nas.home.net"), 3),
    ]);
    expect(new Set([before, hasher.ofName(name, 3), new Hasher(1, 3).ofName(name, 3)]).size).toBe(3);
  });

  test.each(["a..b", ".a", `${"a".repeat(64)}.b`, `${"abcdefghi.".repeat(25)}abcd`, "é", "\\256"])(
    "%s is no name",
    (text) => {
      expect(Name.parse(text)).toBeUndefined();
    },
  );

  test("the longest name is one, and nothing can be added to it", () => {
    const name = new Name().assign(Name.of(`${"abcdefghi.".repeat(25)}abc`));
    expect([name.length, name.append(Name.of("a")), name.length]).toEqual([255, false, 255]);
  });

  test("any bytes come back from their text, which is printable", () => {
    const labels = fc.array(fc.uint8Array({ minLength: 1, maxLength: 20 }), { maxLength: 8 });
    const holds = (parts) => {
      const wire = Uint8Array.from([...parts.flatMap((part) => [part.length, ...part]), 0]);
      const name = new Name();
      expect(name.read(wire, 0, wire.length)).toBe(wire.length);
      expect(name.toString()).toMatch(/^[!-~]+$/);
      expect(Name.of(name.toString()).equals(name)).toBe(true);
    };
    fc.assert(fc.property(labels, holds), SEEDED);
  });

  test("a table finds the closest zone", () => {
    const table = new NameTable(["corp", "eu.corp", "."].map((zone) => [Name.of(zone), zone] as const));
    expect(["a.eu.corp", "eu.corp", "xeu.corp", "com"].map((name) => table.closest(Name.of(name)))).toEqual([
      "eu.corp",
      "eu.corp",
      "corp",
      ".",
    ]);
  });
});

describe("captured messages", () => {
  test("read as dnspython reads them", ({ skip }) => {
    skip(!HAS_DATA, NO_DATA);
    const messages = readFileSync(join(DATA, "messages.jsonl"), "utf8")
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line));
    expect(messages.length).toBeGreaterThan(0);
    for (const { hex, qr, qname, qtype, rcode, counts, ttls } of messages) {
      const request = new Request();
      const verdict = request.parse(packetOf(hex));
      if (!qr) {
        expect([request.name.toString(), request.type], hex).toEqual([Name.of(qname).toString(), qtype]);
        expect(verdict, hex).not.toBe(1);
        continue;
      }
      expect(verdict).toBe(IGNORE);
      const reply = replyOf(hex);
      expect([reply.rcode, reply.get16(6), reply.get16(8), ttlsOf(reply)], hex).toEqual([
        rcode,
        counts[0],
        counts[1],
        ttls,
      ]);
    }
  });
});

describe("against dns2", () => {
  const label = fc.stringMatching(/^[a-zA-Z0-9_-]{1,12}$/);
  const name = fc.array(label, { minLength: 1, maxLength: 5 }).map((labels) => labels.join("."));
  const base = { name, class: fc.constant(1), ttl: fc.integer({ min: 0, max: 2 ** 31 - 1 }) };
  const record = fc.oneof(
    fc.record({ ...base, type: fc.constant(1), address: fc.ipV4() }),
    fc.record({ ...base, type: fc.constant(5), domain: name }),
    fc.record({ ...base, type: fc.constant(15), priority: fc.nat(65_535), exchange: name }),
    fc.record({
      ...base,
      type: fc.constant(33),
      priority: fc.nat(9),
      weight: fc.nat(9),
      port: fc.nat(65_535),
      target: name,
    }),
  );
  const records = fc.array(record, { maxLength: 4 });
  const message = fc.record({
    id: fc.integer({ min: 1, max: 65_535 }),
    name,
    type: fc.integer({ min: 1, max: 250 }),
    answers: records,
    additionals: records,
  });

  function encode({ id, name: qname, type, answers = [], additionals = [] }, qr) {
    const packet: any = new (dns2 as any).Packet();
    Object.assign(packet.header, { id, qr, rd: 1 });
    packet.questions.push({ name: qname, type, class: 1 });
    packet.answers.push(...answers);
    packet.additionals.push(...additionals);
    return packet.toBuffer();
  }
  const parse = (packet) => (dns2 as any).Packet.parse(bytesOf(packet));
  const plain = (list) => list.map((item) => JSON.stringify({ ...item, ttl: 0 }).toLowerCase());

  test("a query parses to what was encoded", () => {
    const holds = ({ id, name: qname, type }) => {
      const request = requestOf(encode({ id, name: qname, type }, 0));
      expect([request.id, request.name.toString(), request.type, request.class]).toEqual([
        id,
        qname.toLowerCase(),
        type,
        1,
      ]);
    };
    fc.assert(fc.property(message, holds), SEEDED);
  });

  test("a patched reply has the client's ID and spelling, lower TTLs and the same records, wherever its OPT was", () => {
    const holds = (made, optAt, age) => {
      const additionals = made.additionals.toSpliced(optAt, 0, (dns2 as any).Packet.Resource.EDNS([]));
      const reply = replyOf(encode({ ...made, additionals }, 1));
      ageTtls(reply, age, 0);
      finalizeReply(reply, requestOf(encode({ id: 7, name: made.name.toUpperCase(), type: made.type }, 0)), 0, 65_535);
      const [got, want] = [parse(reply), parse(packetOf(encode(made, 1)))];
      expect([got.header.id, got.questions[0].name]).toEqual([7, made.name.toUpperCase()]);
      expect([plain(got.answers), plain(got.additionals)]).toEqual([plain(want.answers), plain(want.additionals)]);
      expect(got.answers.map(({ ttl }) => ttl)).toEqual(made.answers.map(({ ttl }) => Math.max(ttl - age, 0)));
    };
    fc.assert(fc.property(message, fc.nat(4), fc.nat(1000), holds), SEEDED);
  });

  test("records keep their meaning behind a CNAME", () => {
    const holds = (made) => {
      const out = new Packet(REPLY_CAPACITY);
      const request = requestOf(encode({ id: 7, name: `${made.name}.ns.svc.cluster.local`, type: made.type }, 0));
      expect(composeCname(out, request, Name.of(made.name), replyOf(encode(made, 1)))).toBe(true);
      const [cname, ...rest] = parse(out).answers;
      expect([cname.type, cname.domain]).toEqual([5, made.name.toLowerCase()]);
      expect(plain(rest)).toEqual(plain(parse(packetOf(encode(made, 1))).answers));
    };
    fc.assert(fc.property(message, holds), SEEDED);
  });
});

describe("replies", () => {
  const QUESTION = "0161 0162 00 0001 0001";
  const withRecord = (record) => `0001 8180 0001 0001 0000 0000 ${QUESTION} ${record}`;

  test.each([
    ["a pointer to itself", "c015 0001 0001 0000003c 0004 01020304"],
    ["a pointer forward", "c020 0001 0001 0000003c 0004 01020304"],
    ["a pointer into the header", "c002 0001 0001 0000003c 0004 01020304"],
    ["a reserved label type", "4161 00 0001 0001 0000003c 0004 01020304"],
    ["data past the end", "c00c 0001 0001 0000003c 0005 01020304"],
    ["a missing record", ""],
    ["an OPT among the answers", "00 0029 04d0 00000000 0000"],
  ])("%s is malformed", (_, record) => {
    expect(new Reply().read(packetOf(withRecord(record)))).toBe(false);
  });

  test("compressed names after an OPT survive its removal", () => {
    const after = "026e73 c00e 0001 0001 0000003c 0004 01020304 c020 0005 0001 0000003c 0004 0178c020";
    const { additionals } = decode(
      bytesOf(replyOf(`0001 8180 0001 0000 0000 0003 ${QUESTION} 00 0029 04d0 00000000 0000 ${after}`)),
    );
    expect(additionals.map(({ name, data }) => `${name} ${data}`)).toEqual(["ns.b 1.2.3.4", "ns.b x.ns.b"]);
  });

  test("a TTL with its top bit set counts as 0", () => {
    const reply = replyOf(withRecord("c00c 0001 0001 80000010 0004 01020304"));
    reply.limitTtls(0, reply.negative ? 60 : 86_400);
    expect([reply.ttl, ttlsOf(reply)]).toEqual([0, [0]]);
  });
});

test("a stream gives the same messages however it is split", () => {
  const holds = (messages, sizes) => {
    const stream = Buffer.concat(messages.map(frame));
    const framer = new Framer();
    const got: number[][] = [];
    for (let at = 0, i = 0; at < stream.length;) {
      framer.push(stream.subarray(at, (at += sizes[i++ % sizes.length])));
      for (let next = framer.next(); next; next = framer.next()) got.push([...next]);
    }
    expect([got, framer.held]).toEqual([messages.map((message) => [...message]), 0]);
  };
  fc.assert(
    fc.property(
      fc.array(fc.uint8Array({ maxLength: 300, size: "max" })),
      fc.array(fc.integer({ min: 1, max: 400 }), { minLength: 1 }),
      holds,
    ),
    SEEDED,
  );
});

test("names that collide under one key do not under another", () => {
  const wire = (i) => encodeQuery(`n${i}.example`, "A", { id: 1 });
  const bucket = (hasher, i) => hasher.hash(wire(i), 0, wire(i).length) & 0xff;
  const [known, secret] = [new Hasher(1, 2), new Hasher(1, 3)];
  const colliding = Array.from({ length: 20_000 }, (_, i) => i).filter((i) => bucket(known, i) === 0);
  expect(colliding.length).toBeGreaterThan(50);
  expect(new Set(colliding.map((i) => bucket(secret, i))).size).toBeGreaterThan(colliding.length / 2);
});

test.each([
  [moveWords, Int32Array],
  [moveBytes, Uint8Array],
])("a move of any size writes its range and nothing else", (move: any, Kind: any) => {
  const from = Kind.from({ length: 20 }, (_, i) => i + 1);
  for (let count = 0; count <= 17; count++) {
    const [got, want] = [new Kind(20), new Kind(20)];
    move(got, 2, from, 1, count);
    want.set(from.subarray(1, 1 + count), 2);
    expect(got).toEqual(want);
  }
});
