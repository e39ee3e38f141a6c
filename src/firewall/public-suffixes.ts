// Top-level domains, and the two-label ICANN suffixes of the Public Suffix List. The build writes both lists out as
// wire names, because the packages that they come from cost megabytes once loaded.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { PACKAGE_ROOT } from "../version.js";
import { NameTable } from "../wire/name-table.js";
import { Name } from "../wire/name.js";

const ANY_LABEL = Name.of("*");
const scratch = new Name();
let table: NameTable<true> | undefined;

/** Loads the lists. A server calls this before it listens, so that no query waits for a file. */
export function publicSuffixes(): NameTable<true> {
  if (table) return table;
  const names = readFileSync(join(PACKAGE_ROOT, "dist/public-suffixes.bin"));
  table = new NameTable();
  for (let at = 0; at < names.length; table.set(scratch, true)) at = scratch.read(names, at, names.length);
  return table;
}

/** Whether label `at` is a public top-level domain. */
export function isTopLevelDomain(name: Name, at: number): boolean {
  return publicSuffixes().get(name, at, at + 1) === true;
}

/** Whether labels `at` and `at + 1` are a suffix such as `co.uk`, or fall under a rule such as `*.ck`. */
export function isTwoLabelSuffix(name: Name, at: number): boolean {
  if (publicSuffixes().get(name, at, at + 2)) return true;
  scratch.assign(ANY_LABEL).append(name, at + 1, at + 2);
  return publicSuffixes().get(scratch) === true;
}
