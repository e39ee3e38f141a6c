// Files in the form of /etc/hosts: lines of `ADDRESS NAME…`, with comments after `#`.
import { isIP } from "node:net";
import { configError } from "../base/errors.js";
import type { Work } from "../base/slices.js";
import { MAX_NAME } from "../wire/constants.js";
import { type Kind, NAME } from "./values.js";

/** A table of this many takes up to 30 MiB, and a reload holds two, and the file's text. */
export const MAX_HOSTS = 200_000;
export const MAX_HOSTS_BYTES = 16 << 20;

const CANONICAL_NAME = /^[a-z\d_-]{1,63}(?:\.[a-z\d_-]{1,63})*$/;
/** A line's end, a comment, or a word. */
const TOKEN = /\r\n?|\n|$|#[^\r\n]*|[^\s#]+/g;

/** A name, or a wildcard `*.ZONE`, in lower case and without a trailing dot. */
export const HOST_NAME: Kind<string> = {
  value: "NAME",
  accepts: "a name such as nas.example, or a wildcard such as *.apps.example",
  parse(given) {
    const prefix = given.startsWith("*.") ? "*." : "";
    const rest = given.slice(prefix.length);
    if (prefix && rest.startsWith(".")) return undefined;
    const name = rest.length < MAX_NAME && CANONICAL_NAME.test(rest) ? rest : NAME.parse(rest)?.toString();
    return name !== undefined && prefix.length + name.length <= MAX_NAME - 2 ? prefix + name : undefined;
  },
};

export interface HostsReader {
  host(name: string, address: string): void;
  /** Gets each line or name that is wrong. Without it the first is an error, so that no host goes missing unnoticed. */
  skipped?(problem: string): void;
}

export function* parseHosts(text: string, path: string, reader: HostsReader): Work<void> {
  let line = 1;
  let hosts = 0;
  /** The line's first word, whether that is an address, and whether a word has followed it. */
  let address = "";
  let valid = false;
  let named = false;
  const wrong = (reason: string): void => {
    const problem = `${path}, line ${line}: ${reason}.`;
    if (!reader.skipped) throw configError(`${problem} Write an address and then its names, as in "192.168.1.20 nas".`);
    reader.skipped(problem);
  };
  for (const [word] of text.matchAll(TOKEN)) {
    if (word.trim() === "") {
      if (valid && !named) wrong(`${address} has no name`);
      address = "";
      valid = named = false;
      line++;
    } else if (word.startsWith("#")) continue;
    else if (address === "") {
      address = word;
      valid = isIP(word) !== 0;
      if (!valid) wrong(`${quoted(word)} is not an IP address`);
    } else if (valid) {
      named = true;
      if (++hosts > MAX_HOSTS)
        throw configError(`${path} has more than ${MAX_HOSTS} names. Use wildcards, or serve them from an upstream.`);
      const name = word.length > 4 * MAX_NAME ? undefined : HOST_NAME.parse(word);
      if (name === undefined) wrong(`${quoted(word)} is not a host name`);
      else reader.host(name, address);
    }
    yield;
  }
}

const quoted = (word: string): string => JSON.stringify(word.slice(0, MAX_NAME));
