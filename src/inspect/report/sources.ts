// Gets a proxy's findings: from its admin port, or from a file of `dnsweir report --json`.
import { existsSync } from "node:fs";
import { type IncomingMessage, get as httpGet } from "node:http";
import { get as httpsGet } from "node:https";
import { isIPv6 } from "node:net";
import type { Readable } from "node:stream";
import { safeText } from "../../base/terminal.js";
import { readTextFile } from "../../base/text-file.js";
import { DnsweirError, codeOf, configError, messageOf } from "../../base/errors.js";
import { KINDS } from "../../resolver/metrics/tally-timeline.js";
import type { Findings } from "../../resolver/metrics/findings.js";

const ADMIN_PORT = "9253";
const TIMEOUT_MS = 15_000;
/** Several times a report whose every list is full of the longest names. */
const MAX_BYTES = 64 << 20;

/** `source` is `HOST[:PORT]`, a URL, a file or `-`. Undefined for the last two. Throws a config error if it is none. */
export function addressOf(source: string): URL | undefined {
  const hasScheme = /^https?:\/\//.test(source);
  if (!hasScheme && (source === "-" || /\/|\.json$/.test(source) || existsSync(source))) return undefined;
  const text = hasScheme ? source : `http://${isIPv6(source) ? `[${source}]` : source}`;
  if (!URL.canParse(text)) throw configError(`"${safeText(source)}" is no HOST[:PORT], URL or file.`);
  const url = new URL(text);
  if (!hasScheme && (isIPv6(source) || !/:\d+$/.test(source))) url.port = ADMIN_PORT;
  url.pathname = url.pathname.replace(/\/?(api\/report)?$/, "/api/report");
  return url;
}

export async function readFindings(source: string, token: string | undefined): Promise<Findings> {
  const url = addressOf(source);
  const text = url
    ? await download(url, token)
    : source === "-"
      ? await readAll(process.stdin)
      : readTextFile(source, "the report");
  let found: unknown;
  try {
    found = JSON.parse(text.trim());
  } catch {
    throw failure('it is not JSON. Give an admin port of dnsweir, or the output of "dnsweir report --json".');
  }
  const wrong = mismatch(found, FINDINGS, "the report");
  if (wrong) throw failure(`it is no report of this version of dnsweir: ${safeText(wrong)} is missing or wrong.`);
  return found as Findings;
}

/** No redirect is followed, so the token goes to the named host alone. */
async function download(url: URL, token: string | undefined): Promise<string> {
  const options = {
    headers: token ? { authorization: `Bearer ${Buffer.from(token).toString("latin1")}` } : {},
    signal: AbortSignal.timeout(TIMEOUT_MS),
    agent: false,
  };
  let response: IncomingMessage;
  let text: string;
  try {
    response = await new Promise((resolve, reject) => {
      (url.protocol === "https:" ? httpsGet : httpGet)(url, options, resolve).on("error", reject);
    });
    text = await readAll(response);
  } catch (error) {
    const reason = options.signal.aborted ? "no answer in time" : (codeOf(error) ?? messageOf(error));
    throw failure(
      `it cannot be reached (${reason}). Is that dnsweir's admin port? For a pod, use kubectl port-forward.`,
    );
  }
  if (response.statusCode === 200) return text;
  const cure = response.statusCode === 401 ? " Give it with --token or DNSWEIR_ADMIN_TOKEN." : "";
  throw failure(`it answered ${response.statusCode}: ${safeText(text.trim(), 300)}${cure}`);
}

async function readAll(stream: Readable): Promise<string> {
  let text = "";
  for await (const chunk of stream.setEncoding("utf8")) {
    text += chunk as string;
    if (text.length > MAX_BYTES) throw failure("it is too large to be a report.");
  }
  return text;
}

function failure(message: string): DnsweirError {
  return new DnsweirError("DNSWEIR_ENVIRONMENT", message);
}

/** A type's name, a list of one shape, or an object's fields: `key?` may be absent, and `*` stands for every key. */
type Shape = string | [Shape] | { [key: string]: Shape };

const fields = (type: string, keys: string): Record<string, Shape> =>
  Object.fromEntries(keys.split(" ").map((key) => [key, type]));
const COUNTS = fields("number", KINDS.join(" "));
const CLIENT = { ...fields("string", "client pod? node?"), queries: "number" };
const ROW: Shape = { ...fields("string", "name example rule lastSeen"), queries: "number", clients: [CLIENT] };
const SERIES: Shape = { stepSeconds: "number", points: [{ time: "string", ...COUNTS }] };
const FINDINGS: Shape = {
  time: "string",
  nodes: [fields("string", "name version mode since problem?")],
  outcomes: COUNTS,
  rules: { "*": "number" },
  hour: SERIES,
  day: SERIES,
  leaks: [ROW],
  clients: [CLIENT],
  missing: [ROW],
  exact: "boolean",
  upstreams: [
    {
      ...fields("string", "node? route address down?"),
      ...fields("number", "queries replies replySeconds"),
      failures: { "*": "number" },
    },
  ],
  recent: [fields("string", "time node? client pod? name type rule action rcode")],
  "audit?": { since: "string", queries: "number", complete: "boolean", changes: [ROW] },
};

/** The path of the first part of `value` that does not have its shape. */
function mismatch(value: unknown, shape: Shape, path: string): string | undefined {
  if (typeof shape === "string") return typeof value === shape ? undefined : path;
  if (typeof value !== "object" || value === null || Array.isArray(value) !== Array.isArray(shape)) return path;
  const every = Array.isArray(shape) ? shape[0] : (shape["*"] as Shape | undefined);
  const parts = every ? Object.keys(value).map((key) => [key, every] as const) : Object.entries(shape);
  for (const [field, inner] of parts) {
    const key = field.replace(/\?$/, "");
    const part = (value as Record<string, unknown>)[key];
    const wrong = part === undefined && key !== field ? undefined : mismatch(part, inner, `${path}'s ${key}`);
    if (wrong) return wrong;
  }
  return undefined;
}
