import { readFileSync, statSync } from "node:fs";
import { codeOf, configError, messageOf } from "./errors.js";

/** Above any config or hosts file that fits the memory limits. */
const MAX_FILE_BYTES = 32 << 20;

/** Decodes UTF-8, or UTF-16 as Windows tools save it, without the byte order mark. */
export function decodeText(bytes: Uint8Array): string {
  const mark = (bytes[0] << 8) | bytes[1];
  if (mark !== 0xfffe && mark !== 0xfeff) {
    const text = Buffer.from(bytes).toString();
    return text.startsWith("\uFEFF") ? text.slice(1) : text;
  }
  const units = Buffer.from(bytes.subarray(2, bytes.length & ~1));
  return (mark === 0xfeff ? units.swap16() : units).toString("utf16le");
}

/** Reads a file that a user wrote. `what` names it in the error, as in "the hosts file". */
export function readTextFile(path: string, what: string, maxBytes = MAX_FILE_BYTES): string {
  try {
    if (statSync(path).size > maxBytes) throw new Error(`it is over ${maxBytes >> 20} MiB`);
    return decodeText(readFileSync(path));
  } catch (error) {
    const reasons: Record<string, string> = {
      ENOENT: "there is no such file",
      EACCES: "this user may not read it",
      EISDIR: "it is a folder",
    };
    throw configError(`Cannot read ${what} ${path}: ${reasons[codeOf(error) ?? ""] ?? messageOf(error)}.`);
  }
}
