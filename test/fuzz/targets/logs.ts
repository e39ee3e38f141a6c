// The lines that `dnsweir analyze` reads.
import assert from "node:assert/strict";
import { isBlank, parseLine } from "../../../src/tools/analyze/formats.js";
import { symptomOf } from "../../../src/tools/analyze/symptoms.js";

const COREDNS =
  '[INFO] 10.244.0.5:40212 - 7 "A IN Db.shop.svc.cluster.local. udp 54 false 512" NXDOMAIN qr,rd 147 0.1s';
const OWN = { level: "info", time: "t", msg: "query", client: "10.0.0.1", name: "a.test", type: "A", rcode: "NOERROR" };

export const seeds = [
  "Jan  1 10:00:00 dnsmasq[12]: query[AAAA] etcd-7.home.net from 192.168.1.5",
  "Jan  1 10:00:00 pihole-FTL[1]: 7 192.168.1.5/5353 reply example.com is 192.0.2.1",
  "host dnsmasq[1]: message repeated 3 times: [ query[A] a.test from fe80::1%eth0]",
  "dnsmasq: Maximum number of concurrent DNS queries reached (max: 150)",
  '[FATAL] plugin/loop: Loop (127.0.0.1:1 -> :53) detected for zone "."',
  '10:00:00.000 \x1b[32mINFO\x1b[0m  query client=10.0.0.1 name="a\\\\032b" type=A action=denied rule=buried',
  COREDNS,
  JSON.stringify(OWN),
  JSON.stringify({ log: `${COREDNS}\n`, stream: "stdout" }),
  JSON.stringify({ MESSAGE: "query[A] a.test from 10.0.0.1", SYSLOG_IDENTIFIER: "dnsmasq" }),
];
export const words = [" from ", " is ", "query[", "NODATA", "\x1b[2J", "\\u001b", "\\n", "\u202e", "İ", '"pod":"p",'];

export function check(input: Buffer) {
  for (const line of input.toString().split(/[\r\n]/)) {
    const entry = isBlank(line) ? undefined : parseLine(line);
    assert.deepEqual(entry && parseLine(`${line}  `), entry);
    if (!entry) continue;
    const { name, client, outcome, times = 1, message } = entry;
    // These reach a terminal.
    for (const text of [name, client, outcome]) assert.match(text ?? "", /^[ -~]*$/);
    assert(name === undefined || (name !== "" && name === name.toLowerCase()));
    assert(client === undefined || name !== undefined);
    assert(Number.isSafeInteger(times) && times >= 0);
    if (message) symptomOf(message);
  }
}
