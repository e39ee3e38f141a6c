import fc from "fast-check";
import { expect, test } from "vitest";
import { parseLine } from "../../../../src/tools/analyze/formats.js";
import { PREFIX, coredns } from "./logs.js";

const QUERY = "query[AAAA] DB-7.db from 10.0.0.1";
const OWN = { level: "info", time: "2026-01-01T00:00:00.000Z", client: "10.0.0.1", name: "db-7.db", msg: "query" };
const CORE = coredns("DB-7.db").replace("10.244.1.7", "10.0.0.1");

test.each([
  ["dnsmasq", PREFIX + QUERY],
  ["dnsmasq", `${PREFIX}12 10.0.0.1/51660 ${QUERY}`],
  ["dnsmasq", `${PREFIX}UDP 12 10.0.0.1/51660 ${QUERY}`],
  ["dnsmasq", `${PREFIX}query[type=65] db-7.db from 10.0.0.1`],
  ["dnsmasq", `2026-01-01T00:00:00.123456+01:00 pihole dnsmasq[1]: ${QUERY}`],
  ["dnsmasq", `<30>1 2026-01-01T00:00:00Z pihole dnsmasq 1 - - ${QUERY}`],
  ["dnsmasq", `Thu Jan  1 00:00:00 2026 daemon.info dnsmasq[1]: ${QUERY}`],
  ["dnsmasq", `\u001b[1mDec  7 23:04:53: ${QUERY}\u001b[0m`],
  ["dnsmasq", QUERY],
  ["dnsmasq", JSON.stringify({ SYSLOG_IDENTIFIER: "dnsmasq", MESSAGE: QUERY })],
  ["coredns", CORE],
  ["coredns", `[pod/coredns-1/coredns] 2026-01-01T00:00:00.000000000Z ${CORE}`],
  ["coredns", `2026-01-01T00:00:00.000000000Z stdout F ${CORE}`],
  ["coredns", JSON.stringify({ log: `${CORE}\n`, stream: "stdout" })],
  ["coredns", '10.0.0.1:5 - [01/Jan/2018:00:00:00 +0000] 1 "A IN db-7.db. tcp 41 true 4096" NOERROR qr 70 1ms'],
  ["dnsweir", JSON.stringify(OWN)],
  ["dnsweir", `2026-01-01T00:00:00Z stdout F ${JSON.stringify(OWN)}`],
  ["dnsweir", JSON.stringify({ log: `${JSON.stringify(OWN)}\n` })],
  ["dnsweir", "12:00:00.000 INFO  query client=10.0.0.1 name=db-7.db type=A"],
  ["dnsweir", '12:00:00.000 \u001b[32mINFO\u001b[39m  query client=10.0.0.1 name="db-7.db" type=A'],
])("%s: %s", (format, line) => {
  expect(parseLine(line)).toMatchObject({ format, name: "db-7.db", client: "10.0.0.1" });
});

test("IPv6 clients and pods are named", () => {
  expect(parseLine(`${PREFIX}1 fd00::1/5 query[A] a from fd00::1`)?.client).toBe("fd00::1");
  expect(parseLine(`${PREFIX}query[A] a from fd00::`)?.client).toBe("fd00::");
  expect(parseLine(coredns("a").replace("10.244.1.7", "[fd00::1]"))?.client).toBe("fd00::1");
  expect(parseLine(JSON.stringify({ ...OWN, pod: "shop/db-0" }))?.client).toBe("10.0.0.1 (shop/db-0)");
});

test.each([
  ["reply a.b is 192.0.2.1", "192.0.2.1"],
  ["cached a.b is NXDOMAIN", "NXDOMAIN"],
  ["/etc/hosts a.b is 192.0.2.1", "192.0.2.1"],
  ["7 10.0.0.1/5 reply a.b is NODATA-IPv4", "NODATA"],
  ["reply a.b is NODATA-IPv6", undefined],
  ["config a.b is 0.0.0.0", undefined],
  ["gravity blocked a.b is 0.0.0.0", undefined],
  ["forwarded a.b to 192.0.2.53#5335", undefined],
  ["dnssec-query[DS] b to 192.0.2.53", undefined],
  ["started, version 2.90 cachesize 150", undefined],
  ["exiting on receipt of SIGTERM", undefined],
])("%s is known, and no query", (text, outcome) => {
  const entry = parseLine(PREFIX + text);
  expect([entry?.format, entry?.client, entry?.outcome]).toEqual(["dnsmasq", undefined, outcome]);
});

test("a success with no records is told from an answer", () => {
  const own = (type: string, answers: number) => JSON.stringify({ ...OWN, type, rcode: "NOERROR", answers });
  const lines = [own("A", 1), own("A", 0), own("AAAA", 0), coredns("a", "NOERROR").replace(" 141 ", " 41 ")];
  expect(lines.map((line) => parseLine(line)?.outcome)).toEqual(["NOERROR", "NODATA", undefined, "NODATA"]);
});

test("syslog's repeats are counted", () => {
  expect(parseLine(`${PREFIX}message repeated 3 times: [ ${QUERY}]`)).toMatchObject({ name: "db-7.db", times: 3 });
});

test.each([
  "hello",
  `${PREFIX}query[A] cut-short fr`,
  `${PREFIX}query[A] cut-short from 192.168.`,
  "Dec  7 23:04:53 host sshd[1]: Accepted publickey for root from 10.0.0.1",
  "Dec  7 23:04:53 host app[1]: config file is missing",
  '10.0.0.1 - - [01/Jan/2026:00:00:00 +0000] "GET / HTTP/1.1" 200 5',
  '{"level":"info","msg":"query"}',
  '{"a":}',
])("%s is not read", (line) => {
  expect(parseLine(line)).toBeUndefined();
});

test("whatever a name holds, it comes out as printable ASCII", () => {
  const check = (name: string) => {
    for (const line of [JSON.stringify({ ...OWN, name }), coredns(name), `${PREFIX}query[A] ${name} from ::1`]) {
      expect(parseLine(line)?.name ?? ".").toMatch(/^[ -~]+$/);
    }
  };
  fc.assert(fc.property(fc.string({ unit: "binary" }), check), { seed: 1, numRuns: 300 });
});
