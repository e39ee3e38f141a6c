// What the soak's names should resolve to. Every answer follows from its name, so a mix-up of any two shows.
import { createHash } from "node:crypto";
import { soa } from "../support/dns.js";

export const SUFFIX = "home.net";
export const CLUSTER = "cluster.local";
export const TTL = 4;
const SERVICES = /^(default|shop|kubernetes\.default|(db\d+|etcd|etcd-0\.etcd)\.shop)\.svc\.cluster\.local$/;

/** The name's addresses; undefined if it does not exist. */
export function addressesOf(name: string) {
  const exists = SERVICES.test(name) || /^(www|big)\d+\.example\.com$/.test(name) || name === `nas.${SUFFIX}`;
  if (!exists) return name === "." ? [] : undefined;
  const [a, b] = createHash("md5").update(name).digest();
  return Array.from({ length: name.startsWith("big") ? 90 : 1 }, (_, i) => `10.${a}.${b}.${i}`);
}

export function serveWell({ name, type }) {
  const addresses = addressesOf(name);
  const answers = (type === "A" ? (addresses ?? []) : []).map((data) => ({ name, type, ttl: TTL, data }));
  return { rcode: addresses ? "NOERROR" : "NXDOMAIN", answers, authorities: answers.length > 0 ? [] : [soa(TTL)] };
}

/** The steps of one lookup: hits, misses, negative answers, large answers, and whole search walks. */
export function someLookup(below: (limit: number) => number): string[] {
  const walk = (stem) => [
    ...[`shop.svc.${CLUSTER}`, `svc.${CLUSTER}`, CLUSTER, SUFFIX].map((s) => `${stem}.${s}`),
    stem,
  ];
  const kinds = [
    () => [`www${below(50)}.example.com`],
    () => [`www${below(1e9)}.example.com`],
    () => [`gone${below(1e9)}.example.com`],
    () => [`big${below(20)}.example.com`],
    () => [`db${below(200)}.shop.svc.${CLUSTER}`],
    () => [`nas.${SUFFIX}`],
    () => walk(`www${below(5000)}.example.com`),
    () => walk(`etcd-${1 + below(20)}.etcd.shop`),
  ];
  return kinds[below(kinds.length)]();
}

/** What is wrong with the reply, if anything. SERVFAIL is a failure, and no wrong answer. */
export function faultIn(reply, name: string, type: string) {
  if (reply.questions[0]?.name !== name || reply.questions[0].type !== type) return "another question";
  if (reply.rcode === "SERVFAIL") return reply.answers.length > 0 ? "records in a failure" : undefined;
  const { rcode, answers } = serveWell({ name, type });
  if (reply.rcode !== rcode) return `${reply.rcode} in place of ${rcode}`;
  const wanted = answers.map(({ data }) => data).slice(0, reply.flag_tc ? reply.data.length : undefined);
  if (String(reply.data) !== String(wanted)) return "other records";
  return reply.answers.some((record) => record.name !== name || record.ttl > 30) ? "another owner or TTL" : undefined;
}
