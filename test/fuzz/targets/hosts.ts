import assert from "node:assert/strict";
import { isIP } from "node:net";
import { resolveConfig } from "../../../src/config/config.js";
import { parseHosts } from "../../../src/config/hosts-file.js";
import { decodeText } from "../../../src/base/text-file.js";
import { StaticAnswers } from "../../../src/resolver/server/static-answers.js";
import { parsedOrRefused, withCrlf } from "../files.js";

export const seeds = [
  "127.0.0.1\tlocalhost\n::1 ip6-localhost ip6-loopback\n192.0.2.9 NAS nas.home.net. # the disk\n",
  "\ufeff# hosts\r\n\r\nfe80::1%lo0 router\r\n::ffff:192.0.2.1 a_b.test\r\n0.0.0.0 ads.test\r\n",
];
export const words = ["192.0.2.1 ", "2001:db8::", ..."\n\r\t #.%\\*-_\0".split(""), "a".repeat(63)];

const config = resolveConfig({ upstream: "127.0.0.1:1" });
const parse = (text) => parsedOrRefused(() => parseHosts(text, "hosts"), /^hosts, line \d+: /);
const lines = (entries) => entries?.map(([name, address]) => `${address} ${name.toString()}`);

export function check(input: Buffer) {
  const text = decodeText(input);
  const entries = parse(text);
  assert.deepEqual(lines(parse(withCrlf(text))), lines(entries));
  if (!entries) return;
  // Every word is an address that starts a line, or a name that is then served.
  const content = text.replace(/#[^\r\n]*/g, "");
  const used = content.split(/[\r\n]/).filter((line) => line.trim());
  assert.equal(entries.length + used.length, content.match(/\S+/g)?.length ?? 0);
  const local = new StaticAnswers(config, entries);
  for (const [name, address] of entries) assert(isIP(address) && local.hasHost(name));
  assert.deepEqual(lines(parse(lines(entries).join("\n"))), lines(entries));
}
