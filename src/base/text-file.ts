import { readFileSync, statSync } from "node:fs";
import { TextDecoder } from "node:util";
import { codeOf, configError, messageOf } from "./errors.js";

/** Above any config or hosts file that fits the memory limits. */
const MAX_FILE_BYTES = 32 << 20;

/** A decoder for text that starts with these bytes: UTF-8, or UTF-16 as Windows tools save it. It drops the byte order mark. */
export function decoderFor([first, second]: Uint8Array): TextDecoder {
  return new TextDecoder(
    first === 0xff && second === 0xfe ? "utf-16le" : first === 0xfe && second === 0xff ? "utf-16be" : "utf-8",
  );
}

export function decodeText(bytes: Uint8Array): string {
  return decoderFor(bytes).decode(bytes);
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
      EISDIR: "it is a directory",
    };
    throw configError(`Cannot read ${what} ${path}: ${reasons[codeOf(error) ?? ""] ?? messageOf(error)}.`);
  }
}
