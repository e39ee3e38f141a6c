import assert from "node:assert/strict";
import { DnsweirError } from "../../src/base/errors.js";

/** The parser's result, or undefined if it refuses the file as it should: with a config error that names `place`. */
export function parsedOrRefused<T>(parse: () => T, place: RegExp): T | undefined {
  try {
    return parse();
  } catch (error) {
    if (!(error instanceof DnsweirError) || error.code !== "DNSWEIR_CONFIG") throw error;
    assert.match(error.message, place);
    return undefined;
  }
}

export const withCrlf = (text: string) => text.replace(/\r\n?|\n/g, "\r\n");
