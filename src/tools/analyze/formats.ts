// What one log line says. Each format is found by its own shape, wherever in the line it starts, so that any prefix
// from syslog, the journal, kubectl or a container runtime is passed over without being known.

export type Format = "dnsmasq" | "coredns" | "dnsweir";

export interface Entry {
  format: Format;
  /** In lower case, with no trailing dot and only printable ASCII. Absent on a line that is about no name. */
  name?: string;
  /** Who asked. Present only on a query. */
  client?: string;
  /** An address or other record data, or one of the three constants below. Absent when not known, or a failure. */
  outcome?: string;
  /** From dnsweir's own log: the rule that decided, and whether it denied. */
  rule?: string;
  denied?: boolean;
  /** How many times syslog saw this line. */
  times?: number;
  /** The text of a line that is about no name. */
  message?: string;
}

export const ABSENT = "NXDOMAIN";
export const EMPTY = "NODATA";
/** Success, in a log that does not show whether there were records. */
export const SUCCESS = "NOERROR";

/** A name of 255 bytes, each of them escaped. */
const MAX_NAME_TEXT = 1020;
const MAX_CLIENT_TEXT = 320;
/** The size of an OPT record, which a reply may have and its query not. */
const OPT_BYTES = 11;

const COLOUR_CODE = new RegExp(`${"\u001b"}\\[[0-9;]*[mK]`, "g");
const REPEATED = /message repeated (\d{1,9}) times: \[ ?(.*)\]\s*$/;

const DNSMASQ_QUERY =
  /(?:^|\s)(?:query|auth)\[[\w=-]+\] (.+) from (\d+\.\d+\.\d+\.\d+|[\da-f]*:[\da-f.:]+)(?:[%#/ ]|$)/;
const DNSMASQ_ANSWER =
  /(?:^|\s)(?:reply|cached|cached-stale|config|DHCP|auth|\/\S+) (\S+) is (NXDOMAIN|NODATA\S*|SERVFAIL|REFUSED|<\S+>|[\w-]*[.:][\w.:-]+)/;
const DNSMASQ_OTHER =
  /(?:^|\s)(?:forwarded \S+ to [\da-f]*[.:]|(?:blocked|denied|blacklisted|validation) \S+ is [\dA-Z:]|dnssec-\w+\[)/;
const DNSMASQ_TAG = /(?:^|\s)(?:dnsmasq(?:-\w+)?|pihole-FTL)(?:\[\d+\])?: +(?!.*\bquery\[)(\S+ .*)/;
/** What a blocklist answers, and failures. Neither says whether the name exists. */
const NO_OUTCOME = new Set(["0.0.0.0", "::", "SERVFAIL", "REFUSED", "NODATA-IPv6"]);

const COREDNS_QUERY =
  /(?:^|\s)(\S+):\d+ - (?:\[[^\]]*\] )?\d+ "(\S+) \S+ (.+) (?:udp|tcp) (\d+) \w+ \d+" (\S+) \S* (\d+)/;
const COREDNS_OTHER =
  /\[(?:INFO|WARNING|ERROR|FATAL|DEBUG)\] (?:plugin\/|Reloading|SIG|Still waiting)|plugin\/\w+: |(?:^|\s)(?:CoreDNS-\d|linux\/\w+, go|maxprocs: |\S*\.:\d+(?: on \S+)?$)|reflector\.go:\d+/;

const DNSWEIR_PRETTY = /(?:^|\s)\d\d:\d\d:\d\d\.\d{3} (?:DEBUG|INFO|WARN|ERROR) +(.*)/;
const PRETTY_FIELD = /\b(\w+)=("(?:[^"\\]|\\.)*"|\S*)/g;

/** Lines that the journal and `tail` put between others. */
const SEPARATOR = /^(?:-- (?:Boot|Logs begin|Journal begins|Reboot|No entries).*--|==> .* <==)$/;

export function isBlank(line: string): boolean {
  return line.length === 0 || line.trim() === "" || SEPARATOR.test(line);
}

/** Undefined for a line in no known format. */
export function parseLine(raw: string): Entry | undefined {
  const line = (raw.includes("\u001b") ? raw.replace(COLOUR_CODE, "") : raw).trimEnd();
  if (line.endsWith("}")) {
    const entry = parseJson(line);
    if (entry) return entry;
  }
  const repeated = line.endsWith("]") && REPEATED.exec(line);
  if (!repeated) return parseText(line);
  const entry = parseText(line.slice(0, repeated.index) + repeated[2]);
  return entry && { ...entry, times: Number(repeated[1]) };
}

function parseText(line: string): Entry | undefined {
  const entry = line.includes('" ') ? parseCoreDns(line) : undefined;
  return entry ?? (line.includes(" query client=") ? undefined : parseDnsmasq(line)) ?? parseRest(line);
}

function parseDnsmasq(line: string): Entry | undefined {
  const format = "dnsmasq";
  const asked = line.includes(" from ") && DNSMASQ_QUERY.exec(line);
  if (asked) return query(format, asked[1], asked[2]);
  const answer = line.includes(" is ") && DNSMASQ_ANSWER.exec(line);
  if (!answer) return DNSMASQ_OTHER.test(line) ? { format } : undefined;
  const [, name, value] = answer;
  if (NO_OUTCOME.has(value) || name.length > MAX_NAME_TEXT) return { format };
  return { format, name: cleanName(name), outcome: value.startsWith(EMPTY) ? EMPTY : printable(value.slice(0, 64)) };
}

function parseCoreDns(line: string): Entry | undefined {
  const match = COREDNS_QUERY.exec(line);
  if (!match) return undefined;
  const [, client, type, name, asked, rcode, replied] = match;
  const entry = query("coredns", name, client.replace(/^.*\[|\]$/g, ""));
  if (!entry) return undefined;
  entry.outcome = outcomeOf(rcode, type, Number(replied) <= Number(asked) + OPT_BYTES);
  return entry;
}

/** dnsweir's form for terminals, and the lines of each program that are about no query. */
function parseRest(line: string): Entry | undefined {
  const pretty = DNSWEIR_PRETTY.exec(line)?.[1];
  if (pretty?.startsWith("query ")) {
    const fields = [...pretty.matchAll(PRETTY_FIELD)].map(([, key, value]) => [key, unquote(value)]);
    return ownQuery(Object.fromEntries(fields) as Record<string, unknown>);
  }
  if (pretty !== undefined) return { format: "dnsweir", message: pretty };
  if (COREDNS_OTHER.test(line)) return { format: "coredns", message: line };
  const message = DNSMASQ_TAG.exec(line)?.[1];
  return message === undefined ? undefined : { format: "dnsmasq", message };
}

/** dnsweir's own lines, and lines wrapped by Docker's json-file driver or `journalctl -o json`. */
function parseJson(line: string): Entry | undefined {
  const start = line.indexOf('{"');
  const fields = start < 0 ? undefined : (tryJson(line.slice(start)) as Record<string, unknown> | undefined);
  if (!fields) return undefined;
  if (typeof fields.log === "string") return parseLine(fields.log);
  if (typeof fields.MESSAGE === "string") {
    const tag = typeof fields.SYSLOG_IDENTIFIER === "string" ? `${fields.SYSLOG_IDENTIFIER}: ` : "";
    return parseLine(tag + fields.MESSAGE);
  }
  if (typeof fields.msg !== "string" || !("level" in fields && "time" in fields)) return undefined;
  return fields.msg === "query" ? ownQuery(fields) : { format: "dnsweir", message: fields.msg };
}

function ownQuery(fields: Record<string, unknown>): Entry | undefined {
  const { name, type, client, pod, rule, action, rcode, answers } = fields;
  if (typeof name !== "string" || typeof client !== "string") return undefined;
  const entry = query("dnsweir", name, typeof pod === "string" && pod ? `${client} (${pod})` : client);
  if (!entry) return undefined;
  entry.denied = action === "denied";
  entry.rule = typeof rule === "string" ? rule : undefined;
  // A denial says nothing about what the upstream holds.
  entry.outcome = entry.denied ? undefined : outcomeOf(rcode, type, answers === 0 || answers === "0");
  return entry;
}

function query(format: Format, name: string, client: string): Entry | undefined {
  if (name.length > MAX_NAME_TEXT || client.length > MAX_CLIENT_TEXT) return undefined;
  return { format, name: cleanName(name), client: printable(client), outcome: undefined };
}

function outcomeOf(rcode: unknown, type: unknown, hasNoRecords: boolean): string | undefined {
  // A host with no AAAA is everyday, and says nothing.
  if (rcode === SUCCESS && hasNoRecords) return type === "A" ? EMPTY : undefined;
  return rcode === ABSENT || rcode === SUCCESS ? rcode : undefined;
}

function cleanName(text: string): string {
  const name = /[^ -@[-~]/.test(text) ? printable(text).toLowerCase() : text;
  return name.length > 1 && name.endsWith(".") ? name.slice(0, -1) : name || ".";
}

/** Escapes every byte outside printable ASCII, as zone files do. */
function printable(text: string): string {
  if (!/[^ -~]/.test(text)) return text;
  const escape = (byte: number): string => `\\${String(byte).padStart(3, "0")}`;
  return text.replace(/[^ -~]+/g, (run) => [...Buffer.from(run)].map(escape).join(""));
}

function unquote(value: string): unknown {
  return value.startsWith('"') ? tryJson(value) : value;
}

function tryJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
