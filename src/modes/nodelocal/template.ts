// Turns node-cache's template and the kube-dns ConfigMap into server blocks, as node-cache does.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { readTextFile } from "../../base/text-file.js";
import { messageOf } from "../../base/errors.js";
import { parseEndpoint } from "../../net/address.js";
import { CLUSTER_DNS_VARIABLE } from "./block.js";
import { type Directive, type Source, errorAt, parseCorefile } from "./corefile.js";

export interface Template extends Source {
  localIps: readonly string[];
  /** Called only if the Corefile needs it. */
  clusterDns(): string;
  clusterDomain: string;
  /** The folder where the kube-dns ConfigMap is mounted. */
  kubeDnsFolder: string | undefined;
}

/** What node-cache gives each stub domain. */
const STUB_CACHE_SECONDS = "30";

/** The JSON in one of the ConfigMap's files. The ConfigMap is optional, and so is each key. */
function readKey(template: Template, key: string): { file: string; value: unknown } {
  if (template.kubeDnsFolder === undefined) return { file: key, value: undefined };
  const file = join(template.kubeDnsFolder, key);
  template.files.add(file);
  const text = existsSync(file) ? readTextFile(file, "the ConfigMap file").trim() : "";
  try {
    return { file, value: text === "" ? undefined : JSON.parse(text) };
  } catch (error) {
    throw errorAt({ file }, `it is not JSON (${messageOf(error)}).`);
  }
}

function serverList(file: string, value: unknown): string[] {
  if (!Array.isArray(value)) throw errorAt({ file }, `${JSON.stringify(value)} should be a list, as in ["10.0.0.1"].`);
  return value.map((server: unknown) => {
    if (typeof server === "string" && parseEndpoint(server.trim(), 0)) return server.trim();
    throw errorAt({ file }, `${JSON.stringify(server)} is no IP address or ADDRESS:PORT.`);
  });
}

/** Blocks with no line, which listen where the Corefile's do. */
function stubBlocks(template: Template): Directive[] {
  const { file, value } = readKey(template, "stubDomains");
  if (value === undefined || value === null) return [];
  if (typeof value !== "object" || Array.isArray(value)) {
    throw errorAt({ file }, 'it should map domains to servers, as in {"corp.example": ["10.0.0.1"]}.');
  }
  return Object.entries(value).map(([name, servers]) => ({
    file,
    name,
    args: [],
    body: [
      { file, name: "cache", args: [STUB_CACHE_SECONDS] },
      { file, name: "forward", args: [".", ...serverList(file, servers)] },
    ],
  }));
}

/** Every line keeps its number, so that errors point into the file that the user edits. */
function fill(text: string, file: string, template: Template): string {
  const custom = readKey(template, "upstreamNameservers");
  const upstreams = serverList(custom.file, custom.value ?? []);
  // node-cache asks the ConfigMap's own upstreams over UDP, even where the template forces TCP.
  const forced = /(__PILLAR__UPSTREAM__SERVERS__ \{\s*)force_tcp(?=\s*\})/g;
  const values: Record<string, () => string> = {
    [CLUSTER_DNS_VARIABLE]: () => template.clusterDns(),
    __PILLAR__UPSTREAM__SERVERS__: () => upstreams.join(" ") || "/etc/resolv.conf",
    __PILLAR__LOCAL__DNS__: () => template.localIps.join(" "),
    __PILLAR__DNS__SERVER__: () => "",
    __PILLAR__DNS__DOMAIN__: () => template.clusterDomain,
  };
  return (upstreams.length > 0 ? text.replaceAll(forced, "$1") : text)
    .split(/\r\n?|\n/)
    .map((content, index) =>
      content.replaceAll(/#.*|__PILLAR__\w+__/g, (word) => {
        if (word.startsWith("#")) return word;
        if (!(word in values))
          throw errorAt({ file, line: index + 1 }, `${word} is no variable that node-cache fills.`);
        return values[word]();
      }),
    )
    .join("\n");
}

export function readTemplate(text: string, file: string, template: Template): Directive[] {
  return [...parseCorefile(fill(text, file, template), file, template), ...stubBlocks(template)];
}
