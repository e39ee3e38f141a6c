import { existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";

function packageAbove(directory: string): string {
  return existsSync(join(directory, "package.json")) ? directory : packageAbove(dirname(directory));
}

/** The package's directory, from the source tree and from dist/ alike. */
export const PACKAGE_ROOT: string = packageAbove(import.meta.dirname);

export const VERSION: string = (
  JSON.parse(readFileSync(join(PACKAGE_ROOT, "package.json"), "utf8")) as { version: string }
).version;
