import { existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";

/** The package's folder, from the source tree and from dist/ alike. */
export const PACKAGE_ROOT: string = existsSync(join(import.meta.dirname, "../package.json"))
  ? dirname(import.meta.dirname)
  : dirname(dirname(import.meta.dirname));

export const VERSION: string = (
  JSON.parse(readFileSync(join(PACKAGE_ROOT, "package.json"), "utf8")) as { version: string }
).version;
