// What dnsweir answers or changes by itself: static hosts, localhost, rewrites and empty AAAA.
import type { Config } from "../../config/config.js";
import type { HostEntry } from "../../config/hosts-file.js";
import { addressBytes, addressText, isMapped, isWildcard } from "../../net/address.js";
import { addAnswer, addSoa, beginReply } from "../../wire/compose.js";
import { A, AA, AAAA, ANCOUNT, ANY, FLAGS, IN, NOERROR, PTR } from "../../wire/constants.js";
import { NameTable } from "../../wire/name-table.js";
import { Name } from "../../wire/name.js";
import type { Packet } from "../../wire/packet.js";
import type { Query } from "./query.js";

const LOCALHOST = Name.of("localhost");
const LOOPBACK: HostEntry[] = [
  [LOCALHOST, "127.0.0.1"],
  [LOCALHOST, "::1"],
];
/** For one name. This many fit the largest message. */
const MAX_RECORDS = 2000;

interface StaticRecord {
  type: number;
  data: Uint8Array;
}

export class StaticAnswers {
  private readonly hosts = new NameTable<StaticRecord[]>();
  private readonly exact = new NameTable<Name>();
  private readonly suffixes = new NameTable<{ from: Name; to: Name }>();
  private readonly expressions: { from: RegExp; to: string }[] = [];
  private readonly noAaaa: NameTable<boolean>;
  private readonly rewrites: boolean;
  private readonly ttl: number;
  private readonly target = new Name();

  constructor(config: Config, fromFile: readonly HostEntry[]) {
    const given = [...config.host, ...fromFile];
    const hasLocalhost = given.some(([name]) => name.equals(LOCALHOST));
    // A hosts file repeats few addresses many times.
    const known = new Map<string, { record: StaticRecord; reverse: Name | undefined }>();
    for (const [name, address] of hasLocalhost ? given : [...LOOPBACK, ...given]) {
      let entry = known.get(address);
      if (!entry) known.set(address, (entry = describeAddress(address)));
      this.add(name, entry.record);
      // An address's first name is its own, as in libc.
      if (config.hostReverse && entry.reverse && !this.hosts.get(entry.reverse))
        this.add(entry.reverse, { type: PTR, data: name.bytes });
    }
    for (const rewrite of config.rewrite) {
      if (!("suffix" in rewrite)) this.expressions.push(rewrite);
      else if (rewrite.suffix) this.suffixes.set(rewrite.from, rewrite);
      else this.exact.set(rewrite.from, rewrite.to);
    }
    this.rewrites = config.rewrite.length > 0;
    this.noAaaa = new NameTable(config.noAaaa);
    this.ttl = config.hostTtl;
  }

  hasHost(name: Name): boolean {
    return this.recordsOf(name) !== undefined;
  }

  /** Writes the reply to `out` if the query's subject is a static host. Allocates nothing. */
  answer(query: Query, out: Packet): boolean {
    const records = this.recordsOf(query.subject);
    if (records === undefined || query.class !== IN) return false;
    beginReply(out, query, NOERROR);
    out.set16(FLAGS, AA);
    for (let i = 0; i < records.length; i++) {
      const { type, data } = records[i];
      if (type === query.type || query.type === ANY) addAnswer(out, type, this.ttl, data, data.length);
    }
    if (out.get16(ANCOUNT) === 0) addSoa(out);
    return true;
  }

  /** The name to look up in this one's place, valid until the next call. Only a regular expression allocates. */
  rewrite(name: Name): Name | undefined {
    if (!this.rewrites || name.labels === 0) return undefined;
    const exact = this.exact.get(name);
    if (exact) return exact;
    const suffix = this.suffixes.closest(this.target.assign(name, 1));
    if (suffix)
      return this.target.assign(name, 0, name.labels - suffix.from.labels).append(suffix.to) ? this.target : undefined;
    return this.expressions.length === 0 ? undefined : this.rewriteText(name.toString());
  }

  hidesAaaa(query: Query): boolean {
    return query.type === AAAA && this.noAaaa.closest(query.subject) === true;
  }

  /** The whole name becomes `to`. The expression may be written for the name with its closing dot, or without. */
  private rewriteText(text: string): Name | undefined {
    for (const { from, to } of this.expressions) {
      const groups = from.exec(text) ?? from.exec(`${text}.`);
      if (groups) return Name.parse(to.replace(/\$(\d)/g, (_, index: string) => groups[Number(index)] ?? ""));
    }
    return undefined;
  }

  /** Every name under localhost is the host itself (RFC 6761). */
  private recordsOf(name: Name): StaticRecord[] | undefined {
    return this.hosts.get(name) ?? (name.endsWith(LOCALHOST) ? this.hosts.get(LOCALHOST) : undefined);
  }

  private add(name: Name, record: StaticRecord): void {
    const records = this.hosts.get(name) ?? [];
    if (records.length < MAX_RECORDS && !records.includes(record)) this.hosts.set(name, [...records, record]);
  }
}

/** `0.0.0.0` marks a blocked name, and has no reverse name. */
function describeAddress(address: string): { record: StaticRecord; reverse: Name | undefined } {
  const bytes = addressBytes(address);
  const v4 = isMapped(bytes);
  const labels = v4 ? addressText(bytes).split(".") : Buffer.from(bytes).toString("hex").split("");
  return {
    record: v4 ? { type: A, data: bytes.slice(12) } : { type: AAAA, data: bytes },
    reverse: isWildcard(address) ? undefined : Name.of(`${labels.reverse().join(".")}.${v4 ? "in-addr" : "ip6"}.arpa`),
  };
}
