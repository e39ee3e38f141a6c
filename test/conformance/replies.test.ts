// What is changed in an upstream's reply and what is passed on: RFC 3597, RFC 7871 and RFC 8914.
import { describe, expect, test } from "vitest";
import { TcpClient, encodeQuery, soa, startUpstream, until, zone } from "../support/dns.js";
import { startProxy } from "../support/proxy.js";

const RECORDS = zone({ "*.test": ["A 192.0.2.1"] });

async function setUp(script, options = (_address) => ({})) {
  const upstream = await startUpstream(script);
  return { ...(await startProxy({ upstream: upstream.address, ...options(upstream.address) })), upstream };
}

const hex = (number) => number.toString(16).padStart(4, "0");

test.each([
  ["SRV", 33, "000100020035", ""],
  ["NAPTR", 35, "0001000201530000", ""],
  ["RP", 17, "00", ""],
  ["KX", 36, "0001", ""],
  ["DNAME", 39, "", ""],
  ["HTTPS", 65, "0001", "0003000201bb"],
])("a compressed name in %s data is written in full", async (_, type, before, after) => {
  const data = `${before}0162c00e${after}`;
  const { ask } = await setUp(({ wire }) => {
    const record = `c00c${hex(type)}00010000003c${hex(data.length / 2)}${data}`;
    // The additional record's owner points into the data that grows.
    const glue = `${hex(0xc000 + 36 + before.length / 2)}000100010000003c0004c0000201`;
    const head = `${wire.toString("hex", 0, 2)}81800001000100000001${wire.toString("hex", 12, 24)}`;
    return Buffer.from(head + record + glue, "hex");
  });
  for (let i = 0; i < 2; i++) {
    const reply = await ask("a.test", "ANY");
    const full = `${before}0162047465737400${after}`;
    expect(reply.wire.toString("hex")).toContain(hex(full.length / 2) + full);
    expect(reply.additionals).toMatchObject([{ name: "b.test", data: "192.0.2.1" }]);
  }
});

describe("a CNAME with no target", () => {
  const answers = [{ name: "a.test", type: "CNAME", ttl: 3600, data: "b.test" }];

  test.each([
    [[], 5],
    [[soa(600)], 600],
  ])("and the authority %j is kept for %i s", async (authorities, seconds) => {
    const { ask, clock, upstream } = await setUp(
      () => ({ answers, authorities }),
      () => ({ minTtl: 60, prefetch: false }),
    );
    await ask("a.test");
    await clock.advance(1000 * seconds - 1);
    await ask("a.test");
    expect(upstream.names).toHaveLength(1);
    await clock.advance(1);
    await ask("a.test");
    expect(upstream.names).toHaveLength(2);
  });

  test("does not displace the answer that an outage needs", async () => {
    const { ask, clock, upstream } = await setUp(RECORDS);
    await ask("a.test");
    await clock.advance(61_000);
    upstream.script = () => ({ answers });
    expect((await ask("a.test")).answers).toMatchObject([{ type: "CNAME", ttl: 5 }]);
    upstream.script = () => ({ rcode: "SERVFAIL" });
    expect((await ask("a.test")).data).toEqual(["192.0.2.1"]);
  });
});

describe("Extended DNS Errors", () => {
  const error = (code, text = "") => ({
    code: 15,
    data: Buffer.concat([Buffer.from(hex(code), "hex"), Buffer.from(text)]),
  });
  const opt = (...options) => [{ type: "OPT", name: ".", options }];
  const optionsOf = ({ additionals }) =>
    additionals.flatMap(({ options }) => options.map(({ code, data }) => ({ code, data })));

  test.each(["NOERROR", "NXDOMAIN", "SERVFAIL", "REFUSED"])(
    "with %s are passed on, from the cache too",
    async (rcode) => {
      const errors = [error(15, "blocked by a list"), error(6)];
      const additionals = opt({ code: 10, data: Buffer.alloc(16) }, ...errors);
      const { ask, upstream } = await setUp((query) =>
        query.name === "a.test" ? { rcode, authorities: [soa()], additionals } : RECORDS(query),
      );
      for (let i = 0; i < 2; i++) expect(optionsOf(await ask("a.test", "A", { edns: 1232 }))).toEqual(errors);
      expect((await ask("a.test")).additionals).toEqual([]);
      expect(optionsOf(await ask("b.test", "A", { edns: 1232 }))).toEqual([]);
      expect(upstream.names).toEqual(["a.test", "b.test"]);
    },
  );

  test("lose a long text, and never displace a record", async () => {
    const many = zone({ "a.test": Array.from({ length: 20 }, (_, i) => `A 10.0.0.${i}`) });
    const additionals = opt(error(1, "x".repeat(300)), error(2, "y".repeat(100)));
    const { ask } = await setUp((query) => ({ ...many(query), additionals }));
    expect(optionsOf(await ask("a.test", "A", { edns: 1232 }))).toEqual([error(1), error(2, "y".repeat(100))]);
    const small = await ask("a.test", "A", { edns: 512 });
    expect([small.flag_tc, small.data.length, optionsOf(small)]).toEqual([false, 20, []]);
  });

  test("mark a stale answer", async () => {
    const { ask, clock, upstream } = await setUp(RECORDS);
    await Promise.all([ask("a.test"), ask("a.org")]);
    await clock.advance(61_000);
    upstream.script = () => ({ rcode: "REFUSED" });
    expect(optionsOf(await ask("a.test", "A", { edns: 1232 }))).toEqual([error(3)]);
    expect(optionsOf(await ask("a.org", "A", { edns: 1232 }))).toEqual([error(19)]);
  });
});

test.each([
  ["0.0.0.0", 0, 0],
  ["::", 0, 0],
  ["10.1.2.0", 24, 0],
  ["10.1.2.3", 32, 32],
])("under client-subnet, a client that sends %s/%i has %i bits of its address passed on", async (ip, bits, passed) => {
  const { ask, upstream } = await setUp(RECORDS, (clientSubnet) => ({ clientSubnet }));
  await ask("a.test", "A", { options: [{ code: "CLIENT_SUBNET", ip, sourcePrefixLength: bits }] });
  expect(upstream.queries[0].opt.options.filter(({ code }) => code === 8)).toMatchObject([
    { sourcePrefixLength: passed, ip: passed ? "127.0.0.1" : "0.0.0.0" },
  ]);
});

test("a TCP connection to an upstream is renewed after 10 s or 1,000 queries, and closed once it owes nothing", async () => {
  let release;
  const held = new Promise((resolve) => (release = resolve));
  const script = (query) => (query.name === "held.test" ? held.then(() => RECORDS(query)) : RECORDS(query));
  const { ask, address, clock, upstream } = await setUp(script, (at) => ({ upstream: `tcp://${at}` }));
  await ask("first.test");
  await clock.advance(10_000);
  // It waits for all the queries below, however slow the machine is.
  const waiting = ask("held.test", "A", { timeout: 300_000 });
  await until(() => upstream.names.length === 2);
  const client = await TcpClient.connect(address);
  client.send(...Array.from({ length: 1100 }, (_, i) => encodeQuery(`h${i}.test`)));
  for (let i = 0; i < 1100; i++) expect((await client.next()).data).toEqual(["192.0.2.1"]);
  client.socket.destroy();
  const sockets = [...new Set(upstream.queries.map(({ socket }) => socket))];
  expect(sockets.map((one) => upstream.queries.filter(({ socket }) => socket === one).length)).toEqual([1, 1000, 101]);
  release();
  expect((await waiting).data).toEqual(["192.0.2.1"]);
  await until(() => sockets[0].destroyed && sockets[1].destroyed);
});
