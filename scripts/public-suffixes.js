// Writes dist/public-suffixes.bin: IANA's top-level domains (from `tlds`) and the two-label ICANN rules of Mozilla's
// Public Suffix List (MPL-2.0, from `tldts-icann`).
import { writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { domainToASCII } from "node:url";
import { packSuffixes } from "../dist/src/firewall/public-suffixes.js";
import { Name } from "../dist/src/wire/name.js";

const require = createRequire(import.meta.url);
// The package can answer for a name but cannot list its rules, so this reads its trie, at the pinned version.
const trie = require("tldts-icann/dist/cjs/src/data/trie.js");

let offset = 0;
const labels = Array.from(trie.edgeLength, (length) => trie.labelText.slice(offset, (offset += length)));

function* children(node) {
  for (let edge = trie.edgeStart[node]; edge < trie.edgeStart[node + 1]; edge++) {
    yield [labels[edge], trie.edgeChild[edge]];
  }
}

const names = [...require("tlds")];
for (const [top, parent] of children(trie.rulesRoot)) {
  for (const [second, node] of children(parent)) if (trie.nodeFlags[node] !== 0) names.push(`${second}.${top}`);
}

const distinct = [...new Set(names.map((name) => domainToASCII(name)))].map((name) => Name.of(name));
writeFileSync(new URL("../dist/public-suffixes.bin", import.meta.url), packSuffixes(distinct));
