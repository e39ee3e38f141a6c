// `scopes`: settings that hold for some namespaces or clients only.
import type { Cidr } from "../net/address.js";
import type { FirewallMode } from "./options.js";
import type { Kind } from "./values.js";

/** The rules that `--rule` can set. The others deny nothing. */
export const SWITCHABLE_RULES = [
  "deny",
  "dead-branch",
  "cluster",
  "buried",
  "doubled",
  "cluster-name",
  "public-name",
  "catch-all",
  "unknown-tld",
] as const;

/** Each query tries the scopes in turn. */
const MAX_SCOPES = 256;

export interface ScopeConfig {
  /** Its namespaces and ranges as they were written. */
  label: string;
  namespaces: string[];
  clients: Cidr[];
  firewall: FirewallMode | undefined;
  shortcut: "nxdomain" | "answer" | undefined;
  catchAll: "walk" | "always" | undefined;
  rule: [(typeof SWITCHABLE_RULES)[number], "enforce" | "audit" | "off"][];
  allow: string[];
  deny: string[];
}

export const NAMESPACE: Kind<string> = {
  value: "NAMESPACE",
  accepts: "a namespace's name, in which * stands for anything",
  parse: (given) => (/^[a-z\d*-]{1,63}$/.test(given) ? given : undefined),
};

export function scope(fields: NonNullable<Kind<unknown>["fields"]>): Kind<ScopeConfig> {
  return {
    value: "JSON",
    accepts: "a map with namespaces or clients and what holds for them, such as {namespaces: [shop], firewall: audit}",
    word: /\S.*/gs,
    fields,
    parse: () => undefined,
    fromFields(parsed, given) {
      const label = [given.namespaces ?? [], given.clients ?? []].flat().map(String).join(", ");
      return label ? ({ ...parsed, label } as ScopeConfig) : undefined;
    },
    listProblem: ({ length }) =>
      length > MAX_SCOPES ? `there are more than ${MAX_SCOPES}. Give one scope several namespaces` : undefined,
  };
}
