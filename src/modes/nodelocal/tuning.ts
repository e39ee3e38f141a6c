// The Corefile's timings and sizes for which dnsweir has no setting. A line passes if it states CoreDNS's default, and
// so says no more than its absence, or asks for what dnsweir does anyway.
import { EDNS_UDP } from "../../wire/constants.js";
import { type Directive, unsupported } from "./corefile.js";
import { count, duration } from "./values.js";

interface Tuning {
  passes(at: Directive, value: string | undefined): boolean;
  /** What dnsweir does. */
  own: string;
}

const TUNINGS = {
  max_fails: {
    passes: (at, value) => count(at, value) === 2,
    own: "passes over an upstream from when it falls silent until it answers a check",
  },
  health_check: {
    passes: (at, value) => duration(at, value) === 0.5,
    own: "checks an upstream that is down every 0.5s",
  },
  expire: {
    passes: (at, value) => duration(at, value) === 10,
    own: "closes an idle TCP or TLS connection after 10s",
  },
  servfail: {
    passes: (at, value) => [0, 5].includes(duration(at, value)),
    own: "never caches SERVFAIL",
  },
  bufsize: {
    passes: (at, value) => value === undefined || count(at, value) >= EDNS_UDP,
    own: `limits UDP messages to ${EDNS_UDP} bytes`,
  },
} satisfies Record<string, Tuning>;

/** Stops the start unless the line passes. Returns the note for it. */
export function checkTuning(at: Directive, name: keyof typeof TUNINGS): string {
  const { passes, own } = TUNINGS[name];
  if (at.args.length > 1 || !passes(at, at.args[0])) throw unsupported(at, `It ${own}: remove the line.`);
  return `${name}: dnsweir ${own}.`;
}
