import { createRequire } from "node:module";
import type * as Yaml from "yaml";
import { configError, messageOf } from "../base/errors.js";
import type { Options } from "./options.js";
import { SETTINGS, keyOf } from "./schema.js";

/** Loaded on first use: a proxy that runs from flags never pays its memory. */
function yaml(): typeof Yaml {
  return createRequire(import.meta.url)("yaml") as typeof Yaml;
}

const QUOTING = 'Indent with spaces, and quote a value that starts with *, ! or [, as in "*.corp" or "[::1]:53".';

export interface YamlKey {
  key: string;
  value: unknown;
  line: number;
}

/** The keys of a document that is one map, or empty. */
export function parseYamlKeys(text: string, path: string): YamlKey[] {
  const { LineCounter, isMap, isNode, isScalar, parseDocument } = yaml();
  const lineCounter = new LineCounter();
  const document = parseDocument(text.replace(/\r\n?/g, "\n"), { lineCounter, prettyErrors: false });
  const wrong = (at: number, reason: string): Error =>
    configError(`${path}, line ${lineCounter.linePos(at).line}: ${reason}`);
  // An unquoted `!name` is a tag, and would be dropped with only a warning.
  const error = document.errors[0] ?? document.warnings.find(({ code }) => code === "TAG_RESOLVE_FAILED");
  if (error) {
    const cures: Record<string, string> = {
      DUPLICATE_KEY: "This key is set twice. Keep one, with a list of its values.",
      MULTIPLE_DOCS: "A second document starts here. Keep one.",
    };
    throw wrong(error.pos[0], cures[error.code] ?? `${error.message}. ${QUOTING}`);
  }
  const { contents } = document;
  if (contents === null || (isScalar(contents) && contents.value === null)) return [];
  if (!isMap(contents)) throw wrong(contents.range[0], 'expected settings, such as "upstream: 192.168.1.2".');
  return contents.items.map(({ key, value }) => {
    const at = key?.range[0] ?? 0;
    try {
      const name = isScalar(key) ? String(key.value) : "";
      return {
        key: name,
        value: isNode(value) ? (value.toJS(document) as unknown) : null,
        line: lineCounter.linePos(at).line,
      };
    } catch (failure) {
      throw wrong(at, `${messageOf(failure)}. ${QUOTING}`);
    }
  });
}

/** A config file that gives these options. */
export function optionsToYaml(options: Options): string {
  const given = SETTINGS.filter(([name]) => options[name] !== undefined);
  const entries = given.map(([name, { repeatable }]) => [
    keyOf(name),
    repeatable ? [options[name]].flat() : options[name],
  ]);
  // YAML 1.1 quotes `off`, which keeps it text for Helm and kubectl too.
  return yaml().stringify(Object.fromEntries(entries), { version: "1.1", lineWidth: 0, aliasDuplicateObjects: false });
}
