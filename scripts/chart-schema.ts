// Prints the chart's values.schema.json with node.config taken from the settings' own table. Helm then refuses a key
// or a choice that does not exist; dnsweir checks the other values as it starts.
import { readFileSync } from "node:fs";
import { SETTINGS, type Setting, keyOf } from "../src/config/schema.js";
import { SWITCH } from "../src/config/values.js";

function schemaOf({ kind, repeatable }: Setting): object {
  if (kind === SWITCH) return { type: ["boolean", "null"] };
  if (repeatable || !kind.accepts.startsWith("one of ")) return {};
  // Helm reads an unquoted `off` as false.
  const words = (kind.value ?? "").split("|");
  return { enum: [...words, ...[true, false].filter((flag) => kind.parse(String(flag)) !== undefined), null] };
}

const schema = JSON.parse(readFileSync(new URL("../manifests/chart/values.schema.json", import.meta.url), "utf8"));
schema.definitions.config = {
  description: "Written by `npm run manifests`. Do not edit.",
  type: "object",
  additionalProperties: false,
  properties: Object.fromEntries(SETTINGS.map(([name, setting]) => [keyOf(name), schemaOf(setting)])),
  // The config file also takes cluster_cidr and clusterCidr.
  patternProperties: {
    [`^(${SETTINGS.flatMap(([name]) => (keyOf(name) === name ? [] : [name, keyOf(name).replaceAll("-", "_")])).join("|")})$`]:
      {},
  },
};
process.stdout.write(JSON.stringify(schema));
