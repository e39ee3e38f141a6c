import { openSync, readSync } from "node:fs";
import { createRequire } from "node:module";
import type * as Crypto from "node:crypto";

let urandom: number | undefined;

/** Fills the array from the kernel's generator. node:crypto would add megabytes of OpenSSL to a proxy that has no other use for it. */
export function fillRandom<T extends NodeJS.ArrayBufferView>(array: T): T {
  try {
    urandom ??= openSync("/dev/urandom", "r");
    if (readSync(urandom, array, 0, array.byteLength, null) === array.byteLength) return array;
  } catch {
    // Not every system or sandbox has the device.
  }
  return (createRequire(import.meta.url)("node:crypto") as typeof Crypto).randomFillSync(array);
}

export function randomHex(bytes: number): string {
  return fillRandom(Buffer.alloc(bytes)).toString("hex");
}
