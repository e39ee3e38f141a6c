import assert from "node:assert/strict";
import { isIP } from "node:net";
import { parseResolvConf } from "../../../src/config/resolv-conf.js";
import { decodeText } from "../../../src/base/text-file.js";
import { addressBytes } from "../../../src/net/address.js";
import { Name } from "../../../src/wire/name.js";
import { withCrlf } from "../files.js";

export const seeds = [
  "nameserver 192.0.2.1\nnameserver fe80::1%eth0\nsearch shop.svc.cluster.local Home.NET.\noptions ndots:5 edns0\n",
  "\ufeff# by hand\r\ndomain\tcorp.test ; note\r\nnameserver\t::ffff:192.0.2.1\r\nsearch .\r\n",
  Buffer.from("\ufeffnameserver 192.0.2.1\nsearch a\\.b.c \\065\n", "utf16le"),
];
export const words = [
  "nameserver ",
  "search ",
  "domain ",
  "options ",
  "ndots:",
  ..."\n\r\t#;.%\\:\0".split(""),
  "::",
  "\\255",
];

export function check(input: Buffer) {
  const text = decodeText(input);
  const conf = parseResolvConf(text);
  const { nameservers, search, ndots } = conf;
  for (const host of nameservers) assert(isIP(host) && addressBytes(host).length === 16);
  for (const suffix of search) assert(suffix !== "." && Name.of(suffix).toString() === suffix);
  assert(Number.isInteger(ndots) && ndots >= 0 && ndots <= 15);
  for (const list of [nameservers, search]) assert.equal(new Set(list).size, list.length);

  // What libc would plainly use is never lost, whatever stands around it.
  for (const [, host] of text.matchAll(/(?:^|\n)nameserver[ \t]+([\d.]+)\n/g)) {
    assert(!isIP(host) || nameservers.includes(host));
  }
  assert.deepEqual(parseResolvConf(withCrlf(text)), conf);
  assert.deepEqual(parseResolvConf(`${text}\n${text}`).nameservers, nameservers);
  const after = parseResolvConf(`${text}\nsearch last.test\nnameserver 198.51.100.77`);
  assert(after.nameservers.includes("198.51.100.77") && after.search.join() === "last.test");
}
