import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { parseHosts } from "../../../src/config/hosts-file.js";
import { parseResolvConf } from "../../../src/config/resolv-conf.js";
import { SystemResolvers } from "../../../src/config/system-resolvers.js";
import { SILENT } from "../../../src/base/logger.js";
import { scratchDirectory } from "../../support/proxy.js";
import { atOnce } from "../../../src/base/slices.js";

test.each([
  ["search .", { search: [] }],
  ["domain corp.test\nsearch .", { search: [] }],
  ["search a.test b.test\ndomain corp.test other.test", { search: ["corp.test"] }],
  ["domain corp.test\nsearch a.test\nsearch b.test\nsearch", { search: ["b.test"] }],
  ["search Home.NET. home.net . a..b lan", { search: ["home.net", "lan"] }],
  ["search a.test # b.test\n#search c.test\n; search d.test", { search: ["a.test"] }],
  [
    "nameserver\t192.0.2.1\t;x\r\nnameserver 192.0.2.2#y\rnameserver 192.0.2.1",
    { nameservers: ["192.0.2.1", "192.0.2.2"] },
  ],
  ["nameserver fe80::1%eth0 192.0.2.1", { nameservers: ["fe80::1%eth0"] }],
  ["nameserver dns.test\nnameserver\nnameservers 192.0.2.1", { nameservers: [], unusable: ["dns.test"] }],
  ["options ndots:2 rotate\noptions ndots:99", { ndots: 15 }],
  ["options ndots:-1", { ndots: 0 }],
  ["sortlist 192.0.2.0/24\nlookup file bind", { nameservers: [], search: [], ndots: 1 }],
])("%j is read as libc reads it", (text, expected) => {
  expect(parseResolvConf(text)).toMatchObject(expected);
});

describe("the resolvers in use", () => {
  function setUp() {
    const directory = scratchDirectory();
    const [path, resolved] = [join(directory, "resolv.conf"), join(directory, "resolved.conf")];
    const warnings: string[] = [];
    const system = new SystemResolvers(path, { ...SILENT, warn: ({ reason }: any) => warnings.push(reason) }, resolved);
    const read = (text?) => {
      if (text === undefined) rmSync(path, { force: true });
      else writeFileSync(path, text);
      system.read((host) => host === "127.0.0.1", true);
      return system;
    };
    return { read, resolved, warnings };
  }

  test.each(["utf8", "utf16le"] as const)("come from %s with a byte order mark", (encoding) => {
    expect(setUp().read(Buffer.from("\ufeffnameserver 192.0.2.1\r\n", encoding)).nameservers).toEqual(["192.0.2.1"]);
  });

  test.each([
    ["", /has no usable nameserver/],
    ["search other.test", /has no usable nameserver/],
    ["nameserver 192.0.2.256", /"192.0.2.256" is not an IP address/],
    ["nameserver 127.0.0.1", /only dnsweir itself \(127.0.0.1\), which would be a loop/],
    [undefined, /no such file/],
  ])("stay through the version %j, which is reported once", (text, reason) => {
    const { read, warnings } = setUp();
    read("nameserver 192.0.2.1\nsearch home.net");
    read(text);
    expect(read(text)).toMatchObject({ nameservers: ["192.0.2.1"], search: ["home.net"] });
    expect(warnings).toEqual([expect.stringMatching(reason)]);
    expect(read("nameserver 192.0.2.2")).toMatchObject({ nameservers: ["192.0.2.2"], search: [], problem: undefined });
  });

  test("are those behind systemd-resolved's stub, where its file can be read", () => {
    const { read, resolved } = setUp();
    const stub = "nameserver 127.0.0.53\nsearch home.net";
    expect(read(stub).nameservers).toEqual(["127.0.0.53"]);
    writeFileSync(resolved, "nameserver 192.0.2.1\nnameserver 192.0.2.2");
    expect(read(stub)).toMatchObject({ nameservers: ["192.0.2.1", "192.0.2.2"], search: ["home.net"] });
    writeFileSync(resolved, "# No DNS servers known.");
    expect(read(stub).problem).toContain(`${resolved} has no usable nameserver`);
  });

  test("are bounded", () => {
    const numbers = Array.from({ length: 200 }, (_, i) => i);
    const system = setUp().read(
      `${numbers.map((i) => `nameserver 192.0.2.${i}\n`).join("")}search ${numbers.join(" ")}`,
    );
    expect([system.nameservers.length, system.search.length]).toEqual([16, 64]);
  });
});

test.each([
  ["# hosts\r\nnas 192.0.2.1", /hosts, line 2: "nas" is not an IP address/],
  ["192.0.2.1 # nas", /line 1: 192.0.2.1 has no name/],
  ["192.0.2.1 nas a..b", /"a..b" is not a host name/],
])("the hosts file %j is refused with its line", (text, message) => {
  expect(() => atOnce(parseHosts(text, "hosts", { host() {} }))).toThrow(message);
});
