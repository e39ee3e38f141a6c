// Well-formed queries of many kinds, for the fuzzer to start from.
import packet from "dns-packet";

const opt = (more) => ({ type: "OPT", name: ".", udpPayloadSize: 1232, ...more });
const query = (name, type, additionals: any[] = []) =>
  packet.encode({ id: 7, flags: packet.RECURSION_DESIRED, questions: [{ name, type }], additionals });

export const QUERIES = [
  query("Example.com", "A"),
  query(".", "NS", [opt({ flags: packet.DNSSEC_OK })]),
  query("db.shop.svc.cluster.local", "AAAA", [opt({ options: [{ code: 10, data: Buffer.alloc(8) }] })]),
  query("example.com.shop.svc.cluster.local", "A"),
  query("example.com.svc.cluster.local", "A"),
  query("example.com.cluster.local", "A"),
  query("example.com.home.net", "A", [opt({ options: [{ code: 65_353, data: Buffer.alloc(16) }] })]),
  query("etcd-7.etcd.shop.home.net", "A"),
  query("_grpc._tcp.db.shop", "SRV", [{ type: "TXT", name: "key", data: "x" }, opt({})]),
  query("1.0.96.10.in-addr.arpa", "PTR"),
  query(`${"0.".repeat(31)}f.ip6.arpa`, "PTR"),
  query("nas.home.net", "A"),
  query("localhost", "AAAA"),
  query("www.old.test", "A"),
  query(`${`${"a".repeat(62)}.`.repeat(3)}${"b".repeat(50)}.old.test`, "AXFR"),
];
