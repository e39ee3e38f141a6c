// What a name's text alone says about it.
import { isTopLevelDomain, isTwoLabelSuffix } from "../../firewall/public-suffixes.js";
import { MAX_NAME } from "../../wire/constants.js";
import { Name } from "../../wire/name.js";

/** Last labels that LANs use. A name that ends in one is never taken for `SERVICE.NAMESPACE`. */
const PRIVATE_TLDS = new Set(
  "lan home corp local internal localdomain intranet private consul test arpa hole localhost invalid example".split(
    " ",
  ),
);
/** The top-level domains for which the `public-name` rule needs no walk. */
const PLAIN_PUBLIC_TLDS = new Set(["com", "org", "io", "edu", "gov"]);
const MEMBER = /^[a-z\d][a-z\d-]*-(?:0|[1-9]\d{0,8})$/;
const LABEL = /^[a-z\d](?:[a-z\d-]{0,61}[a-z\d])?$/;
const HOST_NAME = /^[\w-]{1,63}(?:\.[\w-]{1,63})*$/;
/** How charts name the service that governs a StatefulSet. */
const HEADLESS = /(?:^|-)(?:headless|hl)(?:-|$)/;

const wire = new Uint8Array(MAX_NAME);
const scratch = new Name();

/** `Name.parse` is too slow to call for each of a million names, and these need no escapes. */
function asName(text: string): Name {
  if (text.length > MAX_NAME - 2) return scratch.clear();
  let lengthAt = 0;
  for (let i = 0; i <= text.length; i++) {
    if (i < text.length && text[i] !== ".") wire[i + 1] = text.charCodeAt(i);
    else {
      wire[lengthAt] = i - lengthAt;
      lengthAt = i + 1;
    }
  }
  wire[lengthAt] = 0;
  scratch.read(wire, 0, lengthAt + 1);
  return scratch;
}

export function isPublicTld(label: string): boolean {
  return asName(label).labels === 1 && isTopLevelDomain(scratch, 0);
}

export function isPrivateTld(label: string): boolean {
  return PRIVATE_TLDS.has(label);
}

export function isTld(label: string): boolean {
  return isPrivateTld(label) || isPublicTld(label);
}

/** Whether anyone may register a name under it: `com`, `co.uk`. */
export function isPublicSuffix(text: string): boolean {
  const last = lastLabel(text);
  if (isPrivateTld(last)) return false;
  if (last === text) return isPublicTld(text);
  // No registry has a second level under these, and they are what most names end in.
  if (last === "com" || last === "net" || last === "org") return false;
  return asName(text).labels === 2 && isTwoLabelSuffix(scratch, 0);
}

/** Whether the firewall takes `stem` for a public name wherever it runs. */
export function isPlainlyPublic(stem: string): boolean {
  return stem.includes(".") && PLAIN_PUBLIC_TLDS.has(lastLabel(stem));
}

/** Whether the firewall takes `stem` for a public name when it sees the walk. */
export function looksPublic(stem: string): boolean {
  const dot = stem.lastIndexOf(".");
  if (dot <= 0) return false;
  const last = stem.slice(dot + 1);
  if (last === "net" || PLAIN_PUBLIC_TLDS.has(last)) return true;
  const before = stem.lastIndexOf(".", dot - 1);
  return before > 0 && last.length === 2 && isPublicSuffix(stem.slice(before + 1));
}

export function firstLabel(name: string): string {
  const dot = name.indexOf(".");
  return dot < 0 ? name : name.slice(0, dot);
}

export function lastLabel(name: string): string {
  return name.slice(name.lastIndexOf(".") + 1);
}

/** What comes before `.suffix`, if the name ends so. */
export function stemUnder(name: string, suffix: string): string | undefined {
  const dot = name.length - suffix.length - 1;
  return dot > 0 && name.charCodeAt(dot) === 0x2e && name.endsWith(suffix) ? name.slice(0, dot) : undefined;
}

/** Without leading labels such as `_grpclb._tcp.`. */
export function withoutServiceLabels(name: string): string {
  return name.startsWith("_") ? name.replace(/^(?:_[^.]*\.)+/, "") : name;
}

/** Splits the label `SET-N`. */
export function asMember(label: string): { set: string; ordinal: string } | undefined {
  if (!MEMBER.test(label)) return undefined;
  const dash = label.lastIndexOf("-");
  return { set: label.slice(0, dash), ordinal: label.slice(dash + 1) };
}

/** Whether Kubernetes would take it as the name of a service or a namespace. */
export function isObjectName(label: string): boolean {
  return LABEL.test(label);
}

/** Whether it can stand in a config file as it is, with no character that a pattern or YAML would act on. */
export function isHostName(name: string): boolean {
  return name.length < MAX_NAME - 1 && HOST_NAME.test(name);
}

export function looksHeadless(service: string): boolean {
  return HEADLESS.test(service);
}
