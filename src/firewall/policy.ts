// Which rules apply to a client, and in which mode. It is worked out when configuring, so unused scopes cost nothing.
import type { Config } from "../config/config.js";
import type { FirewallMode } from "../config/options.js";
import { type ScopeConfig, SWITCHABLE_RULES } from "../config/scopes.js";
import { type Cidr, inRanges } from "../net/address.js";
import type { Name } from "../wire/name.js";
import { Patterns } from "./patterns.js";
import { ruleBit } from "./verdict.js";

export interface Scope {
  /** Its place in the config's list. */
  readonly index: number;
  /** Its namespaces and ranges, as the config gives them. */
  readonly label: string;
  readonly firewall: FirewallMode;
  readonly namespaces: Patterns;
  readonly clients: readonly Cidr[];
}

export interface Policy {
  /** Undefined for the clients that no scope fits. */
  readonly scope: Scope | undefined;
  readonly firewall: FirewallMode;
  readonly allow: Patterns;
  readonly deny: Patterns;
  /** The rules in each mode, as sets of `Verdict.bit`. */
  readonly enforced: number;
  readonly audited: number;
  readonly catchAllAlways: boolean;
  readonly shortcut: boolean;
}

export class Policies {
  readonly outer: Policy;
  readonly scoped: readonly Policy[];
  /** Whether any client is judged, and whether any is audited. */
  readonly judges: boolean;
  readonly audits: boolean;

  constructor(config: Config) {
    const allow = new Patterns(config.allow);
    const deny = new Patterns(config.deny);
    this.outer = policyOf(config, undefined, allow, deny);
    this.scoped = config.scopes.map((given, index) => {
      const settings = {
        firewall: given.firewall ?? config.firewall,
        shortcut: given.shortcut ?? config.shortcut,
        catchAll: given.catchAll ?? config.catchAll,
        // A scope that audits must deny nothing, whichever single rules the rest of the cluster enforces.
        rule: [...config.rule.map(([rule, mode]) => [rule, inherited(mode, given)] as const), ...given.rule],
      };
      const { label, clients } = given;
      const scope = { index, label, firewall: settings.firewall, namespaces: new Patterns(given.namespaces), clients };
      return policyOf(settings, scope, new Patterns(given.allow, allow), new Patterns(given.deny, deny));
    });
    const all = [this.outer, ...this.scoped];
    this.judges = all.some(({ firewall }) => firewall !== "off");
    this.audits = all.some(({ audited }) => audited !== 0);
  }

  /** The policy of the first scope that fits. Allocates nothing. */
  select(address: Uint8Array, namespace: Name | undefined): Policy {
    const { scoped } = this;
    for (let i = 0; i < scoped.length; i++) {
      const { scope } = scoped[i];
      if (scope && ((namespace && scope.namespaces.matches(namespace)) || inRanges(scope.clients, address)))
        return scoped[i];
    }
    return this.outer;
  }
}

type RuleMode = Config["rule"][number][1];
type Settings = Pick<Config, "firewall" | "shortcut" | "catchAll"> & { rule: (readonly [string, RuleMode])[] };

function inherited(mode: RuleMode, { firewall }: ScopeConfig): RuleMode {
  return mode === "enforce" && firewall === "audit" ? "audit" : mode;
}

function policyOf(settings: Settings, scope: Scope | undefined, allow: Patterns, deny: Patterns): Policy {
  const { firewall } = settings;
  const given = new Map(settings.rule);
  const rules = { enforce: 0, audit: 0, off: 0 };
  for (const rule of firewall === "off" ? [] : SWITCHABLE_RULES) {
    const usual = rule === "unknown-tld" && firewall !== "strict" ? "off" : firewall === "audit" ? "audit" : "enforce";
    rules[given.get(rule) ?? usual] |= ruleBit(rule);
  }
  return {
    scope,
    firewall,
    allow,
    deny,
    enforced: rules.enforce,
    audited: rules.audit,
    catchAllAlways: settings.catchAll === "always",
    shortcut: settings.shortcut === "answer" && (firewall === "enforce" || firewall === "strict"),
  };
}
