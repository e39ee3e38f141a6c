// What docs/firewall.md says of a name, written from that page and from nothing in src/. Where dnsweir could know a
// fact in two ways that disagree, a name `may` be denied by either, and `must` be only by both.
import { type ClusterState, type Truth, endsInTld, isUnder } from "./truth.js";
import { NOERROR } from "./wire.js";
import { C, CLUSTERSET, type World } from "./world.js";

const PRIVATE_ENDINGS = "pi.hole lan home corp local internal localdomain intranet private consul test arpa".split(" ");
const MEMBER = /^(.+)-(0|[1-9]\d*)$/;

/** A query, read as X or as `X.S`. */
export interface Reading {
  stem: string;
  suffix: string | undefined;
  /** The client's namespace, if it has walked X. */
  walkedIn: string | undefined;
  relay: boolean;
}

/** `by-ending` is a row that is marked †. */
export type Ground = "shape" | "cluster-name" | "by-ending" | "public-name" | "catch-all";

export class Manual {
  private readonly suffixes: string[];

  constructor(
    private readonly world: World,
    private readonly truth: Truth,
    private readonly state: ClusterState,
    private readonly mood: "may" | "must",
  ) {
    this.suffixes = world.suffixes.map(({ name }) => name);
  }

  /** Why the firewall denies it, if it does. */
  denial(reading: Reading): Ground | undefined {
    const { stem, suffix, walkedIn, relay } = reading;
    if (suffix === undefined) return this.shortName(reading);
    if (isClusterName(stem) || this.isDoubled(stem, suffix)) return "shape";
    const short = walkedIn || relay ? this.shortName(reading) : undefined;
    return short === "cluster-name" ? short : (this.lostToPublic(reading) ?? short);
  }

  private isDoubled(stem: string, suffix: string) {
    if (!this.suffixes.includes(suffix)) return false;
    return this.suffixes.some((other) => (other === suffix || other.includes(".")) && isUnder(stem, other));
  }

  private lostToPublic({ stem, suffix, walkedIn, relay }: Reading): Ground | undefined {
    const { truth, world } = this;
    if (!stem.includes(".") || truth.answer(stem, this.state).rcode !== NOERROR) return undefined;
    const isCaught = truth.isCaught(`${stem}.${suffix}`);
    if (!this.suffixes.includes(suffix!)) return isCaught && walkedIn ? "catch-all" : undefined;
    if ((walkedIn || relay) && /\.(com|org|io|edu|gov)$/.test(stem)) return "public-name";
    if (walkedIn && /\.(net|co\.uk)$/.test(stem)) return "public-name";
    // A cluster name is never asked for outside, so nothing shows that it exists there.
    const always = world.catchAllAlways && endsInTld(stem);
    const isAsked = this.mood === "may" || !this.shortName({ stem, suffix: undefined, walkedIn, relay });
    return isCaught && (walkedIn || (always && isAsked)) ? "catch-all" : undefined;
  }

  /** The table of short cluster names, row by row. */
  private shortName({ stem, suffix, walkedIn, relay }: Reading): Ground | undefined {
    const bare = suffix === undefined;
    const labels = stem.split(".");
    const [, set] = MEMBER.exec(labels[0]) ?? [];
    const rest = labels.slice(1).join(".");
    const last = labels.at(-1)!;

    if (walkedIn && (this.exists(`${stem}.${walkedIn}`) || (rest && this.exists(stem)))) return "cluster-name";
    if (set && labels.length === 3 && (this.exists(`${set}-0.${rest}`) || this.hasSet(set, rest)))
      return "cluster-name";
    if (set && relay && this.hasSet(set, rest)) return "cluster-name";

    const endsOutside = endsInTld(stem) || [...PRIVATE_ENDINGS, ...this.suffixes].some((end) => isUnder(stem, end));
    if (endsOutside || !(bare || walkedIn)) return undefined;
    if (rest && (last === "svc" || this.hasService(labels.slice(-2).join(".")))) return "by-ending";
    if (rest && (walkedIn || relay) && this.hasNamespace(last)) return "by-ending";
    if (!walkedIn) return undefined;
    if (this.hasService(`${last}.${walkedIn}`)) return "by-ending";
    if (!set || rest) return undefined;
    const inApi = this.world.api && this.state.objects.some((it) => it.set === set && it.namespace === walkedIn);
    const probed = [set, `${set}-headless`].some((service) => this.exists(`${set}-0.${service}.${walkedIn}`));
    return inApi || probed ? "by-ending" : undefined;
  }

  /** Whether `short.svc.C` exists. Cluster DNS has the last word on that. */
  private exists(short: string) {
    if (this.world.noClusterDns) return this.serviceInApi(short);
    const inDns = this.inDns(short);
    return this.mood === "may" || !this.world.api
      ? inDns
      : inDns && this.serviceInApi(short.split(".").slice(-2).join("."));
  }

  private hasService(short: string) {
    return this.byProbeOrApi(this.inDns(short), this.serviceInApi(short));
  }

  private hasNamespace(name: string) {
    const inApi = Boolean(this.world.api) && this.state.namespaces.has(name);
    return this.world.kubeDns ? inApi : this.byProbeOrApi(this.inDns(name), inApi);
  }

  private byProbeOrApi(inDns: boolean, inApi: boolean) {
    if (this.world.noClusterDns) return inApi;
    if (!this.world.api) return inDns;
    return this.mood === "may" ? inDns || inApi : inDns && inApi;
  }

  private inDns(short: string) {
    return this.state.answer(`${short}.svc.${C}`).rcode === NOERROR;
  }

  private serviceInApi(short: string) {
    return (
      Boolean(this.world.api) &&
      this.state.objects.some((it) => it.service && `${it.service}.${it.namespace}` === short)
    );
  }

  /** `rest` is nothing, SERVICE, or SERVICE.NAMESPACE. */
  private hasSet(set: string, rest: string) {
    const fits = ({ service, namespace }) => ["", service, `${service}.${namespace}`].includes(rest);
    return this.world.api && this.state.objects.some((it) => it.set === set && fits(it));
  }
}

/** Whether the name is a cluster's by its shape alone, with or without a suffix after it. */
export function isClusterName(name: string) {
  return isUnder(name, C) || name.includes(`.${C}.`) || name.includes(`.svc.${CLUSTERSET}`);
}
