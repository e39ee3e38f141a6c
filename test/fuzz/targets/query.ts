// Any bytes from a client, through the parser, the firewall, the cache and the forwarder.
import assert from "node:assert/strict";
import { QUERIES } from "../queries.js";
import { decode, optionCodes } from "../reference.js";
import { OUTSIDE_PORT, createRig, hex, plainReply } from "../rig.js";

const [FORMERR, SERVFAIL, NOTIMP, BADVERS, LOOP_TAG] = [1, 2, 4, 16, 65_353];

let forwarded = 0;
const rig = await createRig(
  {
    clusterDns: "127.0.0.1:2",
    clusterCidr: "10.96.0.0/12",
    shortcut: "answer",
    host: "nas.home.net=192.0.2.9",
    rewrite: "*.old.test=*.much.newer.test",
    deny: "*.ads.*",
  },
  (wire, port) => {
    const query = decode(wire);
    assert(query && query.end === wire.length && query.records.length === 0, "a malformed query went upstream");
    assert.deepEqual(optionCodes(query.opt.data), [LOOP_TAG], "a client's option went upstream");
    assert(port !== OUTSIDE_PORT || !/(^|[^\\]\.)cluster\.local\.$/.test(query.name), "a cluster name leaked");
    forwarded++;
    return plainReply(wire);
  },
);

export const seeds = QUERIES;
export const words = [
  ..."svc cluster local home net com ads arpa in-addr web-0".split(" ").map((w) => String.fromCharCode(w.length) + w),
  ...hex("0000291000000080000000", "c00c", "0001", "00ff", "ff490010"),
];

export function check(input: Buffer) {
  rig.skip(300);
  forwarded = 0;
  const replies = rig.ask(input, "udp");
  if (input.length < 12 || input[2] & 0x80) return assert.equal(replies.length + forwarded, 0);
  assert.equal(replies.length, 1);
  const [query, reply] = [decode(input), decode(replies[0], true)];
  assert(reply && !reply.odd && !reply.oddData && reply.end === replies[0].length, "the reply is malformed");
  assert.equal(reply.id, input.readUInt16BE());
  assert.equal(reply.flags & 0xf910, 0x8000 | (input.readUInt16BE(2) & 0x7910), "QR, the opcode, RD and CD");
  assert(replies[0].length <= Math.max(512, query?.opt?.size ?? 0));
  if (query?.odd) return;

  const opt = query?.opt;
  const malformed = !query || (opt && (!opt.root || (opt.version === 0 && !optionCodes(opt.data))));
  const rejection = input[2] & 0x78 ? NOTIMP : malformed ? FORMERR : opt?.version > 0 ? BADVERS : undefined;
  if (rejection) {
    assert.deepEqual([reply.rcode, reply.records.length, forwarded], [rejection, 0, 0]);
    return assert(replies[0].length <= input.length, "a rejection is larger than its query");
  }
  assert(![FORMERR, SERVFAIL, NOTIMP, BADVERS].includes(reply.rcode), `a good query got rcode ${reply.rcode}`);
  assert.deepEqual(reply.question, query.question);
  assert.equal(Boolean(reply.opt), Boolean(opt));
}
