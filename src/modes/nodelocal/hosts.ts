// The `hosts` directive. It holds only for the names that reach its block, so the native settings are narrowed to those.
import { accessSync, constants, statSync } from "node:fs";
import { isIP } from "node:net";
import { atOnce } from "../../base/slices.js";
import { readTextFile } from "../../base/text-file.js";
import { HOST_NAME, parseHosts } from "../../config/hosts-file.js";
import type { Options } from "../../config/options.js";
import type { Block } from "./block.js";
import { type Directive, type Reading, errorAt, unsupported } from "./corefile.js";
import { type Layout, cacheIn, parentsFirst, zoneList } from "./layout.js";
import { REVERSE_ZONES, ROOT, count, inAny, isReverse, zoneArguments } from "./values.js";

export interface Hosts {
  at: Directive;
  /** The file, unless `migrate` would only be guessing at the node's own. */
  path: string | undefined;
  zones: string[];
  fallthrough: string[];
  inline: { at: Directive; name: string; address: string }[];
  ttl: number;
  reverse: boolean;
}

/** CoreDNS's defaults. */
const HOSTS_FILE = "/etc/hosts";
const HOSTS_TTL = 3600;

export function readHosts(at: Directive, reading: Reading): Hosts {
  const [path = reading.onNode ? HOSTS_FILE : undefined, ...named] = at.args;
  if (path === undefined) reading.note(at, `hosts: CoreDNS also serves ${HOSTS_FILE}. To keep that, set hosts.`);
  const zones = zoneArguments(at, named);
  const hosts: Hosts = { at, path, zones, fallthrough: [], inline: [], ttl: HOSTS_TTL, reverse: true };
  for (const line of at.body ?? []) {
    const skip = (what: string): void => reading.note(line, `hosts: ${what} is skipped, here as in CoreDNS.`);
    if (line.name === "fallthrough") hosts.fallthrough = zoneArguments(line, line.args);
    else if (line.name === "ttl") hosts.ttl = count(line, line.args[0]);
    else if (line.name === "no_reverse") hosts.reverse = false;
    else if (line.name === "fallthrough_unsupported") throw unsupported(line, "It answers every type for a host.");
    else if (isIP(line.name) && line.args.length > 0) {
      for (const word of line.args) {
        const name = HOST_NAME.parse(word);
        if (name === undefined) reading.note(line, `hosts: ${JSON.stringify(word)} is no host name, and is skipped.`);
        else hosts.inline.push({ at: line, name, address: line.name });
      }
    } else if (line.name !== "reload") skip(JSON.stringify([line.name, ...line.args].join(" ")));
  }
  return hosts;
}

/** `isShadowed` says whether a template answers for a name before `hosts` sees it. */
export function hostsOptions(layout: Layout, isShadowed: (name: string) => boolean, reading: Reading): Options {
  const all = layout.blocks.flatMap((block) => (block.hosts ? [{ block, ...block.hosts }] : []));
  /** The directive that a name reaches. */
  const hostsOf = (name: string): Hosts | undefined => {
    const hosts = layout.blockOf(name)?.hosts;
    return hosts && inAny(name, hosts.zones) && !isShadowed(name) ? hosts : undefined;
  };
  const host = new Set<string>();
  for (const { block, inline } of all) {
    for (const { at, name, address } of inline) {
      if (hostsOf(name) === block.hosts) host.add(`${name}=${address}`);
      else reading.note(at, `hosts: ${name} does not reach this block, here as in CoreDNS.`);
    }
  }

  // There is one native hosts file, which may be large. Any other is copied into the settings.
  const files = new Map(all.flatMap(({ at, path }) => (path && isUsable(at, path, reading) ? [[path, at]] : [])));
  const main = [...files.keys()].toSorted((a, b) => sizeOf(b) - sizeOf(a))[0] as string | undefined;
  for (const [path, at] of files) {
    if (path === main) continue;
    if (sizeOf(path) < 0) throw errorAt(at, `a second hosts file is copied into the config: put ${path} in place.`);
    reading.files.add(path);
    const copy = (name: string, address: string): unknown =>
      hostsOf(name)?.path === path && host.add(`${name}=${address}`);
    const skipped = (): void => reading.note(at, `hosts: the wrong lines of ${path} are skipped, here as in CoreDNS.`);
    atOnce(parseHosts(readTextFile(path, "the hosts file"), path, { host: copy, skipped }));
  }
  if (host.size === 0 && main === undefined) return {};

  const cuts = parentsFirst(layout.cuts.filter((zone) => !isReverse(zone)));
  const served = zoneList(cuts, (zone) => hostsOf(zone)?.path === main);
  const ttls = all.map(({ block, zones, ttl }) =>
    Math.min(ttl, cacheIn(block, layout.within(block, zones)[0] ?? ROOT)?.success.maxTtl ?? ttl),
  );
  return {
    host: [...host],
    hosts: served.length > 0 ? main : undefined,
    hostsZone: main === undefined || served.join() === ROOT ? undefined : served,
    hostDialect: "coredns",
    hostTtl: Math.min(...ttls),
    hostReverse: all.some(({ block, reverse }) => reverse && answersReverse(block, layout)) ? undefined : false,
  };
}

/** A reverse name must reach the very block whose zones hold the host. */
function answersReverse(block: Block, layout: Layout): boolean {
  const reaches = block.zones.some(isReverse) || REVERSE_ZONES.some((zone) => layout.blockOf(zone) === block);
  return reaches && !block.zones.every(isReverse);
}

/** -1 if it is not there. */
function sizeOf(path: string): number {
  try {
    const stat = statSync(path);
    accessSync(path, constants.R_OK);
    return stat.isFile() ? stat.size : -1;
  } catch {
    return -1;
  }
}

/** CoreDNS serves without a file that it cannot read, and takes it up once it can. */
function isUsable(at: Directive, path: string, reading: Reading): boolean {
  if (!reading.onNode || sizeOf(path) >= 0) return true;
  reading.files.add(path);
  reading.note(at, `hosts: ${path} is missing or cannot be read. It is watched for.`);
  return false;
}
