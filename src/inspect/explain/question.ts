// Checks what a user typed, for the command and the page alike.
import { isIP } from "node:net";
import { domainToASCII } from "node:url";
import { safeText } from "../../base/terminal.js";
import type { Config } from "../../config/config.js";
import { parseResolvConf } from "../../config/resolv-conf.js";
import { readTextFile } from "../../base/text-file.js";
import { configError } from "../../base/errors.js";
import type { Topology } from "../../firewall/topology.js";
import { addressBytes, inRanges } from "../../net/address.js";
import { parseType } from "../../wire/mnemonics.js";
import { Name } from "../../wire/name.js";
import type { Question } from "./explanation.js";

/** What kubelet writes. */
const POD_NDOTS = 5;

export function nameOf(given: string): string {
  const text = given.trim();
  const ascii = /^[ -~]*$/.test(text) ? text : domainToASCII(text);
  const name = ascii === "" || ascii.includes("://") ? undefined : Name.parse(ascii);
  if (!name) {
    throw configError(
      `"${safeText(given, 80)}" is not a domain name. Give one as an application would, such as db.shop.`,
    );
  }
  const isAbsolute = name.labels > 0 && /(?<!\\)(\\\\)*\.$/.test(ascii);
  return name.toString() + (isAbsolute ? "." : "");
}

export function typeOf(given = "A"): number {
  const type = parseType(given);
  if (type !== undefined) return type;
  throw configError(`"${safeText(given, 80)}" is not a record type. Give one such as A, AAAA, SRV or TYPE65.`);
}

/** With no address to go by, a proxy that has relays is taken for a shim, which hears from them alone. */
export function isRelay({ relay }: Config, client: string | undefined): boolean {
  if (client === undefined) return relay.length > 0;
  if (isIP(client)) return inRanges(relay, addressBytes(client));
  throw configError(`"${safeText(client, 80)}" is not a client's address. Give an IP address.`);
}

/** The resolv.conf that kubelet writes for a pod in this namespace. */
export function podSearch(
  namespace: string,
  config: Config,
  { domain, suffixes }: Topology,
): Pick<Question, "search" | "ndots"> {
  if (!/^[a-z\d]([a-z\d-]{0,61}[a-z\d])?$/.test(namespace)) {
    throw configError(
      `"${safeText(namespace, 80)}" is not a namespace. One has lower-case letters, digits and dashes.`,
    );
  }
  const cluster = [`${namespace}.svc.`, "svc.", ""].map((labels) => labels + domain.toString());
  const outer = (config.search ?? inFileOrder(suffixes, config.resolvConf))
    .filter(({ labels }) => labels > 0)
    .map(String);
  return { search: [...new Set([...cluster, ...outer])], ndots: POD_NDOTS };
}

/** The firewall keeps the suffixes by length, and a client tries them as the node's file lists them. */
function inFileOrder(suffixes: Name[], path: string): Name[] {
  try {
    const { search } = parseResolvConf(readTextFile(path, "resolv.conf"));
    return suffixes.toSorted((a, b) => search.indexOf(String(a)) - search.indexOf(String(b)));
  } catch {
    return suffixes;
  }
}

/** The names that glibc tries, in order. One that would be too long is skipped. */
export function stepsOf({ name, search, ndots }: Question): Name[] {
  const bare = Name.of(name);
  if (bare.labels === 0 || name !== bare.toString()) return [bare];
  const suffixed = search.flatMap((suffix) => Name.parse(`${name}.${suffix}`) ?? []);
  return bare.labels > ndots ? [bare, ...suffixed] : [...suffixed, bare];
}
