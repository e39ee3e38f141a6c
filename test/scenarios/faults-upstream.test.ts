import packet from "dns-packet";
import { describe, expect, test } from "vitest";
import { FAULTS } from "../soak/faults.js";
import { settle } from "../support/clock.js";
import { encodeQuery, encodeReply, exchange, startUpstream, until, zone } from "../support/dns.js";
import { SOCKETS, startProxy } from "../support/proxy.js";
import { freePort } from "../support/ports.js";

const FIRST = zone({ "*.test": ["A 192.0.2.1"] });
const SECOND = zone({ "*.test": ["A 192.0.2.2"] });
const addresses = (count) => zone({ "*.test": Array.from({ length: count }, (_, i) => `A 10.0.${i >> 8}.${i & 255}`) });

describe.each(SOCKETS)("with %s sockets", (sockets) => {
  async function setUp(...scripts) {
    const upstreams = await Promise.all(scripts.map((script) => startUpstream(script)));
    const lab = await startProxy({
      sockets,
      listen: `127.0.0.1:${await freePort()}`,
      upstream: upstreams.map(({ address }) => address),
    });
    const timed = async (name, more = {}) => {
      const [reply, ms] = await lab.clock.runUntil(lab.ask(name, "A", more));
      return { ...reply, ms };
    };
    return { ...lab, timed, first: upstreams[0], second: upstreams[1] };
  }

  test("a lost packet is sent again to the same upstream, within a second", async () => {
    let lost = 0;
    const { timed, second } = await setUp(
      (query) => (query.name === "a.test" && lost++ < 2 ? undefined : FIRST(query)),
      SECOND,
    );
    const reply = await timed("a.test");
    expect(reply.data).toEqual(["192.0.2.1"]);
    expect(reply.ms).toBeLessThan(1000);
    expect(second.names).toEqual([]);
  });

  const outages = ["silent", "refused", "servfail", "noise", "cutShort", "closed"];
  test.each(outages)(
    "an upstream that is %s hands over, delays later lookups by 40 ms at most, and is brought back",
    async (fault) => {
      const { timed, first, second, clock, metric } = await setUp(FAULTS[fault]?.(FIRST) ?? FIRST, SECOND);
      if (fault === "closed") first.close();
      const reply = await timed("a.test");
      expect(reply.data).toEqual(["192.0.2.2"]);
      expect(reply.ms).toBeLessThan(1000);

      await clock.advance(1000);
      const ms = ["refused", "servfail", "closed"].includes(fault) ? 0 : 40;
      expect(await timed("b.test")).toMatchObject({ data: ["192.0.2.2"], ms });
      expect(await metric("dnsweir_upstream_up", { upstream: first.address })).toBe(0);

      first.script = FIRST;
      if (fault === "closed") await first.listen();
      await clock.advance(1500);
      expect((await timed("c.test")).data).toEqual(["192.0.2.1"]);
      expect(second.names).toEqual(["a.test", "b.test"]);
    },
  );

  test.each(["silent", "servfail"])(
    "one that has only the root in its cache, and is otherwise %s, is passed over",
    async (fault) => {
      const broken = FAULTS[fault]();
      const { timed, first, clock } = await setUp((query) => (query.name === "." ? FIRST(query) : broken()), SECOND);
      await timed("a.test");
      expect((await timed("b.test")).data).toEqual(["192.0.2.2"]);
      await clock.advance(5000);
      const { data, ms } = await timed("c.test");
      expect(data).toEqual(["192.0.2.2"]);
      // The head start, and up to one tick where its end shares a timer with a check.
      expect(ms).toBeLessThanOrEqual(fault === "silent" ? 40 + 20 : 0);
      first.script = FIRST;
      await clock.advance(1500);
      expect((await timed("d.test")).data).toEqual(["192.0.2.1"]);
    },
  );

  test("while the first is well, no absent, failing or slow name goes to the second", async () => {
    const { timed, second } = await setUp({ "bogus.test": "SERVFAIL", "slow.test": "SILENT" }, SECOND);
    expect((await timed("absent.test")).rcode).toBe("NXDOMAIN");
    for (const name of ["bogus.test", "bogus.test", "slow.test"]) expect((await timed(name)).rcode).toBe("SERVFAIL");
    expect(second.queries).toEqual([]);
  });

  test("with all silent, SERVFAIL comes within 4 s and ends when one is back", async () => {
    const { timed, second, clock } = await setUp(FAULTS.silent(), FAULTS.silent());
    const reply = await timed("a.test");
    expect(reply.rcode).toBe("SERVFAIL");
    expect(reply.ms).toBeLessThan(4000);
    second.script = SECOND;
    await clock.advance(1000);
    expect((await timed("a.test")).data).toEqual(["192.0.2.2"]);
  });

  test.each([100, 400])("%i records in one datagram, over the size limit, reach the client whole", async (count) => {
    const { timed } = await setUp(FAULTS.oversize(addresses(count)));
    const classic = await timed("a.test");
    expect(classic.flag_tc).toBe(true);
    expect(classic.wire.length).toBeLessThanOrEqual(512);
    expect((await timed("a.test", { tcp: true })).data).toHaveLength(count);
  });

  test.each([
    { rcode: "FORMERR", questions: [] },
    { rcode: "FORMERR" },
    { rcode: "NOTIMP" },
    { additionals: [{ type: "OPT", name: ".", extendedRcode: 1 }] },
  ])("an upstream that rejects EDNS with %j is asked without it from then on", async (rejection) => {
    const { timed, first } = await setUp((query) => (query.opt ? rejection : FIRST(query)));
    for (const name of ["a.test", "b.test"]) expect(await timed(name)).toMatchObject({ data: ["192.0.2.1"], ms: 0 });
    expect(first.queries.filter(({ type }) => type === "A").map(({ opt }) => Boolean(opt))).toEqual([
      true,
      false,
      false,
    ]);
  });

  test.each([["odd.test"], ["a.test", "odd.test"]])(
    "FORMERR for one name leaves EDNS on, after %s",
    async (...names) => {
      const { timed, first } = await setUp((query) =>
        query.opt && query.name === "odd.test" ? { rcode: "FORMERR" } : FIRST(query),
      );
      for (const name of [...names, "b.test"]) expect((await timed(name)).data).toEqual(["192.0.2.1"]);
      expect(first.queries.at(-1)).toMatchObject({ name: "b.test", opt: { type: "OPT" } });
    },
  );

  test.each(["REFUSED", "SERVFAIL"])("one that gives %s for all but its own names keeps those", async (rcode) => {
    const own = zone({ "*.home.net": ["A 192.0.2.1"], nas: ["A 192.0.2.1"] });
    const first = await startUpstream((query) => (query.name.startsWith("nas") ? own(query) : { rcode }));
    const second = await startUpstream(SECOND);
    const { ask, clock } = await startProxy({ sockets, upstream: [first.address, second.address], search: "home.net" });
    expect((await clock.runUntil(ask("a.test")))[0].data).toEqual(["192.0.2.2"]);
    for (const name of ["nas.home.net", "nas"]) expect((await ask(name)).data).toEqual(["192.0.2.1"]);
    expect(await ask("absent.org")).toMatchObject({ rcode: "NXDOMAIN", authorities: [{ ttl: 5 }] });
    expect(first.names).toEqual(["a.test", "nas.home.net", "nas", "absent.org"]);
  });

  test("names that loop do not take the only upstream from the others", async () => {
    const { ask, timed, first, address, clock } = await setUp(FIRST);
    first.script = (query) => (query.type === "PTR" ? exchange(address, query.wire) : FIRST(query));
    const looping = [1, 2].map((n) => ask(`${n}.2.0.192.in-addr.arpa`, "PTR"));
    await settle();
    const reply = await timed("a.test");
    expect(reply.data).toEqual(["192.0.2.1"]);
    expect(reply.ms).toBeLessThan(500);
    expect((await clock.runUntil(Promise.all(looping)))[0].map(({ rcode }) => rcode)).toEqual(["SERVFAIL", "SERVFAIL"]);
    expect(first.names).toHaveLength(3);
  });

  test("replies to another ID or question, and garbage, do not keep the real one out", async () => {
    const { timed } = await setUp((query) => {
      query.send(encodeReply(query, { id: query.id ^ 1, rcode: "NXDOMAIN" }));
      query.send(encodeReply(query, SECOND(query)).subarray(0, -1));
      query.send(Buffer.alloc(0));
      return FAULTS.forged(FIRST)(query);
    });
    expect(await timed("a.test")).toMatchObject({ data: ["192.0.2.1"], ms: 0 });
  });

  test("TCP that closes halfway is tried again, then the next upstream, and leaves UDP in use", async () => {
    const halfway = FAULTS.tcpClosesHalfway(FIRST);
    const { ask, first, second } = await setUp((query) => (query.name === "big.test" ? halfway : FIRST)(query), SECOND);
    expect((await ask("big.test")).data).toEqual(["192.0.2.2"]);
    expect(first.queries.map(({ transport }) => transport)).toEqual(["udp", "tcp", "tcp"]);
    expect((await ask("small.test")).data).toEqual(["192.0.2.1"]);
    expect(second.names).toEqual(["big.test"]);
  });

  test("a TCP connection that has died without a sign is replaced, though UDP still answers", async () => {
    let dead;
    const { timed } = await setUp((query) => {
      if (query.transport === "udp") return { flags: packet.TRUNCATED_RESPONSE };
      return (dead ??= query.socket) === query.socket ? undefined : FIRST(query);
    });
    expect((await timed("a.test")).data).toEqual(["192.0.2.1"]);
  });

  test("an upstream that leads back is not used, with a line that names the loop", async () => {
    const { timed, first, address, logs, clock } = await setUp(FIRST, SECOND);
    first.script = (query) => exchange(address, query.wire);
    expect((await timed("a.test")).data).toEqual(["192.0.2.2"]);
    expect(logs).toContainEqual(expect.objectContaining({ cause: "loop", upstream: first.address }));
    await clock.advance(6000);
    expect((await timed("b.test")).data).toEqual(["192.0.2.2"]);
    expect(first.names).toEqual(["a.test"]);

    first.script = FIRST;
    await clock.advance(6000);
    expect((await timed("c.test")).data).toEqual(["192.0.2.1"]);
  });

  test.each([1, 2])("a loop that drops the tag is found too, among %i upstreams", async (count) => {
    const { timed, first, address, logs, clock } = await setUp(...[FIRST, SECOND].slice(0, count));
    first.script = ({ name, type, id }) => exchange(address, encodeQuery(name, type, { id }), { timeout: 2000 });
    const outcome = count === 1 ? { rcode: "SERVFAIL" } : { data: ["192.0.2.2"] };
    expect(await timed("a.test")).toMatchObject(outcome);
    await clock.advance(1000);
    expect(logs).toContainEqual(expect.objectContaining({ cause: "loop", upstream: first.address }));
    await clock.advance(6000);
    expect(await timed("b.test")).toMatchObject(outcome);
    expect(first.names).not.toContain("b.test");

    first.script = FIRST;
    await clock.advance(6000);
    expect((await timed("c.test")).data).toEqual(["192.0.2.1"]);
  });

  test("over TCP, a slow name keeps its connection and its upstream, and a silent server does not", async () => {
    const [first, second] = await Promise.all([startUpstream(FIRST), startUpstream(SECOND)]);
    const { ask, clock } = await startProxy({ sockets, upstream: [`tcp://${first.address}`, second.address] });
    const later = new Promise((resolve) => clock.after(2000, resolve));
    first.script = (query) => (query.name === "slow.test" ? later.then(() => FIRST(query)) : FIRST(query));
    expect((await clock.runUntil(ask("slow.test")))[0].data).toEqual(["192.0.2.1"]);
    expect(new Set(first.queries.map(({ port }) => port)).size).toBe(1);
    await clock.advance(100);
    first.script = FAULTS.silent();
    expect((await clock.runUntil(ask("a.test")))[0].data).toEqual(["192.0.2.2"]);
  });

  test("a reload moves a waiting lookup to the new upstream, and can return to an address that it left", async () => {
    const { ask, proxy, settings, first, clock, address } = await setUp(FAULTS.silent());
    const upstream = (await startUpstream(SECOND)).address;
    const lookup = ask("a.test");
    await until(() => first.names.length > 0);
    await proxy.reload({ ...settings, upstream, listen: "127.0.0.2:0" });
    expect((await clock.runUntil(lookup))[0].data).toEqual(["192.0.2.2"]);
    await proxy.reload({ ...settings, upstream, listen: `127.0.0.1:${address.port}` });
    await settle();
    expect((await ask("b.test")).data).toEqual(["192.0.2.2"]);
  });
});
