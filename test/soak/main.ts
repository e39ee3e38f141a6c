// npm run soak -- [flood] [soak] [--seconds N] [--seed N] [-- FLAGS OF dnsweir serve]. Needs Linux and a build.
import { parseArgs } from "node:util";
import { flood } from "./flood.js";
import { soak } from "./soak.js";

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { seconds: { type: "string", default: "600" }, seed: { type: "string", default: String(Date.now() % 1e9) } },
});
const runs = {
  flood: (flags) => flood(flags),
  soak: (flags) => soak(Number(values.seconds), Number(values.seed), flags),
};
const named = positionals.filter((word) => word in runs);
const flags = positionals.filter((word) => !(word in runs));

for (const name of named.length > 0 ? named : Object.keys(runs)) {
  const result = await runs[name](flags);
  console.log(name, JSON.stringify(result));
  if (!result.passed) process.exitCode = 1;
}
