import packet from "dns-packet";
import { expect, test } from "vitest";
import { soa, startUpstream, zone } from "../support/dns.js";
import { startProxy } from "../support/proxy.js";

const RECORDS = zone(
  {
    "v4.test": ["A 192.0.2.33"],
    "v4.corp": ["A 192.0.2.33"],
    "dual.test": ["A 192.0.2.1", "AAAA 2001:db8::1"],
    "mapped.test": ["A 192.0.2.33", "AAAA ::ffff:192.0.2.33"],
    "text.test": ["TXT hello"],
    "blocked.test": ["A 0.0.0.0"],
    "www.test": ["CNAME a-long-name-for-the-pool-of-servers.test"],
    "a-long-name-for-the-pool-of-servers.test": Array.from({ length: 12 }, (_, i) => `A 192.0.2.${i}`),
    "web.shop.svc.cluster.local": ["A 10.96.0.50"],
    "33.2.0.192.in-addr.arpa": ["PTR v4.test"],
  },
  900,
);

async function start(options = {}, script = RECORDS as any) {
  const upstream = await startUpstream(script);
  const settings = { upstream: upstream.address, clusterDns: upstream.address, dns64: "64:ff9b::/96", ...options };
  const proxy = await startProxy(settings);
  return { ...proxy, upstream, aaaa: (name, more = {}) => proxy.ask(name, "AAAA", more) };
}

test.each([
  ["2001:db8::/32", "2001:db8:c000:221::"],
  ["2001:db8:100::/40", "2001:db8:1c0:2:21::"],
  ["2001:db8:122::/48", "2001:db8:122:c000:2:2100::"],
  ["2001:db8:122:300::/56", "2001:db8:122:3c0:0:221::"],
  ["2001:db8:122:344::/64", "2001:db8:122:344:c0:2:2100:0"],
  ["64:ff9b::/96", "64:ff9b::c000:221"],
])("RFC 6052, 2.4: under %s the address is %s, whose reverse name is the IPv4 one's", async (dns64, address) => {
  const { aaaa, ask } = await start({ dns64 });
  const reply = await aaaa("V4.test");
  expect(reply.questions).toMatchObject([{ name: "V4.test", type: "AAAA" }]);
  expect(reply.data.map((text) => new URL(`http://[${text}]`).hostname)).toEqual([`[${address}]`]);
  const name = `${reply.wire.subarray(-16).toString("hex").split("").reverse().join(".")}.ip6.arpa`;
  expect((await ask(name, "PTR")).answers).toMatchObject([{ name, data: "v4.test" }]);
});

test.each([
  ["dual.test", "NOERROR", ["2001:db8::1"]],
  ["mapped.test", "NOERROR", ["64:ff9b::c000:221"]],
  ["text.test", "NOERROR", []],
  ["blocked.test", "NOERROR", []],
  ["none.test", "NXDOMAIN", []],
  ["web.shop.svc.cluster.local", "NOERROR", []],
  ["v4.corp", "NOERROR", []],
  ["nas.test", "NOERROR", ["64:ff9b::c000:207"]],
  ["renamed.test", "NOERROR", ["64:ff9b::c000:221"]],
])("5.1: %s is %s with %j, from the upstream and from the cache", async (name, rcode, data) => {
  const dns64 = ["64:ff9b::/96", "corp=off"];
  const { aaaa, upstream } = await start({ dns64, host: "nas.test=192.0.2.7", rewrite: "renamed.test=v4.test" });
  expect(await aaaa(name)).toMatchObject({ rcode, data, questions: [{ name, type: "AAAA" }] });
  const asked = upstream.names.length;
  expect(await aaaa(name)).toMatchObject({ rcode, data });
  expect(upstream.names).toHaveLength(asked);
});

test("5.1.5: a CNAME is kept, and a dozen addresses behind it fit 512 bytes", async () => {
  const reply = await (await start()).aaaa("www.test");
  expect(reply.flag_tc).toBe(false);
  expect(reply.answers.map(({ type }) => type)).toEqual(["CNAME", ...Array(12).fill("AAAA")]);
  expect(new Set(reply.answers.slice(1).map(({ name }) => name))).toEqual(new Set([reply.data[0]]));
});

test.each([
  [{ authorities: [soa(20)] }, 20],
  [{}, 600],
  [{ rcode: "SERVFAIL" }, 600],
])("5.1.2 and 5.1.7: after the AAAA reply %j the TTL is %i", async (reply, ttl) => {
  const { aaaa } = await start({}, (query) => (query.type === "AAAA" ? reply : RECORDS(query)));
  expect((await aaaa("v4.test")).answers).toMatchObject([{ data: "64:ff9b::c000:221", ttl }]);
});

test("a failed AAAA is not called empty because there is no A either", async () => {
  const { aaaa } = await start({}, (query) => (query.type === "AAAA" ? { rcode: "SERVFAIL" } : RECORDS(query)));
  expect(await aaaa("text.test")).toMatchObject({ rcode: "SERVFAIL", questions: [{ type: "AAAA" }] });
});

test("5.5: a client that validates gets nothing synthesized, and no synthesized answer is called authentic", async () => {
  const { aaaa } = await start({}, (query) => ({ ...RECORDS(query), flags: packet.AUTHENTIC_DATA }));
  expect((await aaaa("v4.test", { dnssecOk: true, flags: packet.CHECKING_DISABLED })).data).toEqual([]);
  expect(await aaaa("v4.test", { dnssecOk: true })).toMatchObject({ data: ["64:ff9b::c000:221"], flag_ad: false });
});

test("without dns64-ipv4, a client that asks over IPv4 gets nothing synthesized", async () => {
  expect((await (await start({ dns64Ipv4: false })).aaaa("v4.test")).data).toEqual([]);
});
