// What can be tuned about a sidecar. One table reads the injector's flags and a pod's annotations, which have the same
// names. Whatever passes here must start: a value that the sidecar or the API server refused would stop the pod.
import { type Flag, suggestion } from "../../src/base/flags.js";
import {
  MAX_REGEXES,
  MAX_REGEX_LENGTH,
  PATTERN,
  PATTERN_OR_EXEMPTION,
  PATTERN_WORD,
} from "../../src/config/pattern.js";
import type { Kind } from "../../src/config/values.js";
import { quantity } from "./quantity.js";

export const PREFIX = "dnsweir/";
export const INJECT_LABEL = `${PREFIX}inject`;

/** `accepts` completes "it is not …". A repeatable one takes several values, separated by commas or white space. */
type Tunable = Flag & Kind<unknown>;

/** Twice what a busy sidecar holds. With less, a burst could get it killed. */
export const LEAST_MEMORY_LIMIT = "48Mi";
/** Each pattern is an argument of every sidecar, and the webhook compiles a pod's regular expressions at its review. */
const FLAG_LIMITS = { patterns: 2000, regexes: MAX_REGEXES };
const ANNOTATION_LIMITS = { patterns: 200, regexes: 16 };
const MAX_PATTERN_LENGTH = MAX_REGEX_LENGTH + "!//".length;
/** Beyond 4 KiB in all, the API server cuts warnings short. */
const MAX_WARNINGS = 12;
const MAX_QUOTED = 60;

function oneOf(words: string[], help: string): Tunable {
  const accepts = `${words.slice(0, -1).join(", ")} or ${words.at(-1)}`;
  return { value: words.join("|"), help, accepts, parse: (value) => words.find((word) => word === value) };
}

function patterns(kind: Kind<string>, help: string): Tunable {
  return {
    value: kind.value,
    help,
    repeatable: true,
    accepts: "a name, in which * stands for anything, or a /REGEX/ that can be matched in bounded time",
    parse: (value) => (value.length <= MAX_PATTERN_LENGTH && !value.includes("\0") ? kind.parse(value) : undefined),
  };
}

function amount(least: string, example: string, help: string): Tunable {
  const accepts = `a quantity such as ${example}${least === "0" ? "" : `, at least ${least}`}`;
  return {
    value: "QUANTITY",
    help,
    accepts,
    parse: (value) => (quantity(value) >= quantity(least) ? value : undefined),
  };
}

export const TUNABLES = {
  firewall: oneOf(["enforce", "audit", "strict", "off"], "The firewall's mode (default: enforce)"),
  shortcut: oneOf(["answer", "nxdomain"], "answer ends a walk at its first step (default: nxdomain)"),
  allow: patterns(PATTERN, "Names that are always forwarded"),
  deny: patterns(PATTERN_OR_EXEMPTION, "Names that are always NXDOMAIN; !PATTERN exempts names from this list"),
  "cpu-request": amount("0", "10m", "The sidecar's CPU request (default: 10m)"),
  "cpu-limit": amount("1m", "500m", "Its CPU limit (default: none, unless all of the pod's containers have one)"),
  "memory-request": amount("0", "64Mi", "Its memory request (default: 64Mi)"),
  "memory-limit": amount(LEAST_MEMORY_LIMIT, "128Mi", "Its memory limit (default: 128Mi)"),
} satisfies Record<string, Tunable>;

export type TunableName = keyof typeof TUNABLES;

/** The values given for each tunable. Where one is wanted, the last counts. */
export type Tuning = Partial<Record<TunableName, string[]>>;

/** A user's text, made safe for a warning, which may hold no control character. */
export function quoted(text: string): string {
  const shown = text.slice(0, MAX_QUOTED).replaceAll(/[^ -~]/g, "?");
  return `"${shown}${text.length > MAX_QUOTED ? "..." : ""}"`;
}

/**
 * Keeps the good values among `given`, and tells `complain` of each bad one. `prefix` starts a name as the user wrote it.
 * Annotations have `defaults`, whose lists they add to.
 */
export function readTuning(
  given: (name: TunableName) => string[],
  prefix: string,
  complain: (problem: string) => void,
  defaults?: Tuning,
): Tuning {
  const most = defaults ? ANNOTATION_LIMITS : FLAG_LIMITS;
  const tuning: Tuning = {};
  for (const [name, tunable] of Object.entries(TUNABLES) as [TunableName, Tunable][]) {
    const values = given(name).flatMap((text) => (tunable.repeatable ? (text.match(PATTERN_WORD) ?? []) : text.trim()));
    const regexes = values.filter((value) => /^!?\//.test(value)).length;
    if (values.length > most.patterns) {
      complain(`${prefix}${name} has ${values.length} values, and may have ${most.patterns}`);
      continue;
    }
    if (regexes > most.regexes) {
      complain(`${prefix}${name} has ${regexes} regular expressions, and may have ${most.regexes}`);
      continue;
    }
    tuning[name] = values.filter((value) => {
      if (tunable.parse(value) !== undefined) return true;
      complain(`${prefix}${name}: ${quoted(value)} is not ${tunable.accepts}`);
      return false;
    });
    const excess = regexes > 0 && PATTERN.listProblem?.([...(defaults?.[name] ?? []), ...tuning[name]]);
    if (excess) {
      complain(`${prefix}${name}: ${excess}`);
      tuning[name] = [];
    }
  }
  for (const resource of ["cpu", "memory"] as const) {
    const [request, limit] = [`${resource}-request`, `${resource}-limit`] as const;
    if (quantity(tuning[request]?.at(-1) ?? "") > quantity(tuning[limit]?.at(-1) ?? "")) {
      complain(`${prefix}${request} is above ${prefix}${limit}`);
      tuning[request] = [];
    }
  }
  return tuning;
}

/** Adds what is wrong with the annotations to `warnings`. */
export function readAnnotations(annotations: Record<string, unknown>, defaults: Tuning, warnings: string[]): Tuning {
  const warn = (problem: string): unknown => warnings.length < MAX_WARNINGS && warnings.push(`annotation ${problem}`);
  const names = Object.keys(TUNABLES);
  for (const key of Object.keys(annotations)) {
    const name = key.slice(PREFIX.length);
    if (!key.startsWith(PREFIX) || names.includes(name) || warnings.length >= MAX_WARNINGS) continue;
    const nearest = suggestion(name.slice(0, MAX_QUOTED), names, PREFIX);
    if (key === INJECT_LABEL) warn(`${key} is ignored: it must be a label`);
    else warn(`${quoted(key)} is unknown.${nearest.includes(PREFIX) ? nearest : ` Known: ${names.join(", ")}.`}`);
  }
  const given = (name: string): string[] => (PREFIX + name in annotations ? [textOf(annotations[PREFIX + name])] : []);
  return readTuning(given, PREFIX, (problem) => warn(`${problem}; ignored`), defaults);
}

/** A label's or annotation's value. In a file it may lack its quotes, and so be a number or a boolean. */
export function textOf(value: unknown): string {
  return typeof value === "string" ? value : JSON.stringify(value ?? null);
}
