// The directives that answer without forwarding: `hosts`, `template` and `rewrite`. Each holds only for the names
// that reach its block, while dnsweir's settings hold for all, so each is narrowed to its block here.
import { existsSync } from "node:fs";
import { isIP } from "node:net";
import { atOnce } from "../../base/slices.js";
import { readTextFile } from "../../base/text-file.js";
import { parseHosts } from "../../config/hosts-file.js";
import type { Options } from "../../config/options.js";
import { messageOf } from "../../base/errors.js";
import type { Block, Reading } from "./block.js";
import { type Directive, type Source, errorAt, unsupported } from "./corefile.js";
import { type Layout, cacheIn, changesAt, parentsFirst } from "./layout.js";
import { readRewrite, rewriteWords } from "./rewrites.js";
import { REVERSE_ZONES, ROOT, count, domain, isReverse, isWithin, zones } from "./values.js";

/** CoreDNS's defaults. */
const HOSTS_FILE = "/etc/hosts";
const HOSTS_TTL = 3600;

export interface LocalContext extends Reading, Source {
  clusterDomain: string;
  /** Whether files that the Corefile names are expected on this machine. */
  onNode: boolean;
}

type Entry = [name: string, address: string];

export class LocalAnswers {
  private readonly inline = new Set<string>();
  /** Each hosts file's entries, and those of them that some block serves. */
  private readonly files = new Map<string, { at: Directive; all?: Entry[]; served: Set<string> }>();
  private readonly hostTtls: number[] = [];
  private reverse = false;
  private readonly rewrites = new Set<string>();
  private readonly noAaaa: [Block, string][] = [];
  /** Zones in which nothing exists but the static hosts. */
  readonly closed = new Set<string>();

  constructor(
    private readonly layout: Layout,
    private readonly context: LocalContext,
  ) {
    for (const block of layout.blocks) {
      for (const line of block.local) {
        if (line.name === "hosts") this.readHosts(line, block);
        else if (line.name === "template") this.readTemplate(line, block);
        else if (rewriteWords(line).join(" ").toLowerCase() === "type aaaa a") {
          context.note(line, "rewrite: AAAA queries get an empty answer, in place of A records that clients discard.");
          this.noAaaa.push(...block.zones.map((zone): [Block, string] => [block, zone]));
        } else for (const rule of readRewrite(line, block, layout, context)) this.rewrites.add(rule);
      }
    }
  }

  options(): Options {
    // One file that is served whole stays a file. Anything else is spelled out.
    const files = [...this.files];
    const whole = files.find(([, { all, served }]) => all?.every((entry) => served.has(entry.join("="))) ?? true);
    const others = files.filter((file) => file !== whole);
    const unread = others.find(([, { all }]) => !all);
    if (unread)
      throw errorAt(unread[1].at, `a second hosts file is copied into the config: put ${unread[0]} in place.`);
    const host = [...new Set([...this.inline, ...others.flatMap(([, { served }]) => [...served])])];
    const hasHosts = host.length > 0 || whole !== undefined;

    const blank = (name: string): boolean =>
      this.noAaaa.some(([block, zone]) => this.layout.blockOf(name) === block && isWithin(name, zone));
    const cuts = parentsFirst([...this.layout.cuts, ...this.noAaaa.map(([, zone]) => zone)]);
    return {
      host,
      hosts: whole?.[0],
      hostTtl: hasHosts ? Math.min(...this.hostTtls) : undefined,
      hostReverse: hasHosts && !this.reverse ? false : undefined,
      rewrite: [...this.rewrites],
      noAaaa: changesAt(cuts, blank, false).map(([zone, on]) => (on ? zone : `!${zone}`)),
      deny: [...this.closed].flatMap((zone) => [zone, `*.${zone}`]),
    };
  }

  private scope(at: Directive, block: Block, words: string[]): string[] {
    return this.layout.within(block, words.length > 0 ? words.flatMap((word) => zones(at, word)) : [ROOT]);
  }

  private close(at: Directive, block: Block, zone: string, cure: string): void {
    if (zone === ROOT || this.layout.holesIn(block, zone).length > 0) throw unsupported(at, cure);
    this.closed.add(zone);
  }

  private readHosts(at: Directive, block: Block): void {
    const [path = HOSTS_FILE, ...named] = at.args;
    const scope = this.scope(at, block, named);
    const serves = (name: string): boolean =>
      this.layout.blockOf(name) === block && scope.some((zone) => isWithin(name, zone));
    let ttl = HOSTS_TTL;
    let reverse = scope.some((zone) => isReverse(zone)) || REVERSE_ZONES.some(serves);
    let open: string[] = [];
    for (const line of at.body ?? []) {
      if (isIP(line.name)) {
        if (line.args.length === 0) throw errorAt(line, `${line.name} has no name.`);
        for (const name of line.args.map((word) => domain(line, word))) {
          if (serves(name)) this.inline.add(`${name}=${line.name}`);
          else this.context.note(line, `hosts: ${name} does not reach this block, here as in CoreDNS.`);
        }
      } else if (line.name === "fallthrough")
        open = line.args.length > 0 ? line.args.flatMap((z) => zones(line, z)) : [ROOT];
      else if (line.name === "ttl") ttl = count(line, line.args[0]);
      else if (line.name === "no_reverse") reverse = false;
      else if (line.name !== "reload")
        throw errorAt(line, `"${line.name}" is neither an IP address nor an option of hosts.`);
    }
    this.reverse ||= reverse;
    this.hostTtls.push(Math.min(ttl, cacheIn(block, scope[0] ?? ROOT)?.successTtl ?? ttl));

    for (const zone of scope.filter((candidate) => !open.some((parent) => isWithin(candidate, parent)))) {
      const cure = "Without fallthrough it would fail every other name: add fallthrough.";
      if (open.some((inner) => isWithin(inner, zone))) throw unsupported(at, cure);
      this.close(at, block, zone, cure);
      this.context.note(at, `hosts: other names under ${zone} are NXDOMAIN, where CoreDNS says SERVFAIL.`);
    }

    if (at.args.length > 0) return this.readFile(at, path, serves);
    // CoreDNS then adds /etc/hosts, which in the host's network is the node's. Nobody wrote it for this Corefile, so
    // a fault in it must not stop the start.
    if (!this.context.onNode)
      return this.context.note(at, `hosts: CoreDNS also serves ${path}. To keep that, set hosts.`);
    try {
      this.readFile(at, path, serves);
    } catch (error) {
      this.context.note(at, `hosts: ${path} is left out. ${messageOf(error)}`);
    }
  }

  private readFile(at: Directive, path: string, serves: (name: string) => boolean): void {
    this.context.files.add(path);
    const present = existsSync(path);
    if (!present && this.context.onNode) return this.context.note(at, `hosts: ${path} is missing; it is watched for.`);
    const all: Entry[] | undefined = present ? [] : undefined;
    if (all) atOnce(parseHosts(readTextFile(path, "the hosts file"), path, { host: (...entry) => all.push(entry) }));
    const file = this.files.get(path) ?? { at, all, served: new Set() };
    for (const entry of all ?? []) if (serves(entry[0])) file.served.add(entry.join("="));
    this.files.set(path, file);
  }

  private readTemplate(at: Directive, block: Block): void {
    const [klass = "", type = "", ...named] = at.args;
    const cure =
      "It knows two templates: AAAA with rcode NOERROR, and ANY with rcode NXDOMAIN. Move any other to CoreDNS.";
    let rcode = "NOERROR";
    for (const line of at.body ?? []) {
      if (line.name === "rcode") rcode = line.args.join().toUpperCase();
      else if (line.name === "authority") this.context.note(line, "authority: dnsweir writes its own SOA record.");
      else if (line.name !== "fallthrough" && !(line.name === "match" && /^\^?\.\*\$?$/.test(line.args.join()))) {
        throw unsupported(line, cure);
      }
    }
    const kind = /^(IN|ANY)$/i.test(klass) ? `${type.toUpperCase()} ${rcode}` : "";
    if (kind !== "AAAA NOERROR" && kind !== "ANY NXDOMAIN") throw unsupported(at, cure);
    for (const zone of this.scope(at, block, named)) {
      if (kind === "AAAA NOERROR") this.noAaaa.push([block, zone]);
      else this.close(at, block, zone, "Name zones that have no other block under them.");
    }
  }
}
