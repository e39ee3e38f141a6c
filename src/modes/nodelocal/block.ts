// What one server block asks for. Every directive is either read here or stops the start.
import { isIP } from "node:net";
import { networkInterfaces } from "node:os";
import { DNS_PORT, type Endpoint, endpointText, parseEndpoint } from "../../net/address.js";
import { type Directive, errorAt, placeText, unsupported } from "./corefile.js";
import { checkTuning } from "./tuning.js";
import { ROOT, canonicalHost, count, domain, duration, parseListenAddress, zones } from "./values.js";

export interface Forward {
  at: Directive;
  from: string[];
  except: string[];
  /** In native form. */
  servers: string[];
  /** The resolv.conf that `servers` means. */
  file?: string;
  tlsCa?: string;
  policy: string;
  maxConcurrent?: number;
}

export interface Cache {
  zones: string[];
  successTtl: number;
  denialTtl: number;
  disabled: { success: string[]; denial: string[] };
  capacity: number;
  prefetch: boolean;
  staleSeconds: number;
}

export interface Block {
  at: Directive;
  zones: string[];
  port: number;
  bind?: { at: Directive; hosts: string[] };
  forwards: Forward[];
  cache?: Cache;
  /** `hosts`, `rewrite` and `template`, whose meaning depends on the other blocks. */
  local: Directive[];
  prometheus?: { at: Directive; endpoint: Endpoint };
  health: Endpoint[];
  ready: Endpoint[];
  lameduckSeconds: number;
  switches: Set<string>;
}

export interface Reading {
  /** The wildcard address that stands for "every address" here. */
  any: string;
  defaultPort: number;
  /** Says where dnsweir does the same job in its own way. */
  note(at: Directive, message: string): void;
}

/** CoreDNS's defaults. */
const SUCCESS_TTL = 3600;
const DENIAL_TTL = 1800;
const MIN_TTL = 5;
const STALE_SECONDS = 3600;
const TLS_PORT = 853;

/** Stands in for the address when `migrate` does not know it. */
export const CLUSTER_DNS_VARIABLE = "__PILLAR__CLUSTER__DNS__";

function readTargets(at: Directive, forward: Forward, tcp: boolean, tlsName: string | undefined): void {
  for (const target of at.args.slice(1)) {
    const [, scheme = "dns", address] = /^(?:(\w+):\/\/)?(.*)$/s.exec(target)!;
    if (scheme !== "dns" && scheme !== "tls") throw unsupported(at, "It forwards over dns:// and tls:// only.");
    const endpoint = parseEndpoint(address, scheme === "tls" ? TLS_PORT : DNS_PORT);
    const prefix = tcp ? "tcp://" : "";
    if (endpoint && scheme === "tls") {
      forward.servers.push(`tls://${endpointText(endpoint)}${tlsName ? `#${tlsName}` : ""}`);
    } else if (endpoint) {
      const plain = endpoint.port === DNS_PORT && !endpoint.host.includes(":");
      forward.servers.push(prefix + (plain ? endpoint.host : endpointText(endpoint)));
    } else if (target === CLUSTER_DNS_VARIABLE) {
      forward.servers.push(prefix + target);
    } else if (address === target && /\/|\.conf$/.test(target) && (forward.file ?? target) === target) {
      forward.file = target;
      forward.servers.push(`${prefix}resolv.conf`);
    } else throw errorAt(at, `"${target}" is neither an IP address nor the one resolv.conf to forward to.`);
  }
}

function readForward(at: Directive, reading: Reading): Forward {
  if (at.args.length < 2) throw errorAt(at, "forward needs a zone and at least one server.");
  const forward: Forward = { at, from: zones(at, at.args[0]), except: [], servers: [], policy: "random" };
  let tcp = false;
  let tlsName: string | undefined;
  for (const option of at.body ?? []) {
    const [value] = option.args;
    switch (option.name) {
      case "force_tcp":
        tcp = true;
        break;
      case "prefer_udp":
        // dnsweir asks over UDP first, whatever the client used.
        break;
      case "except":
        forward.except.push(...option.args.flatMap((text) => zones(option, text)));
        break;
      case "policy":
        if (!["random", "round_robin", "sequential"].includes(value)) {
          throw errorAt(option, "policy is random, round_robin or sequential.");
        }
        forward.policy = value.replace("_", "-");
        break;
      case "max_concurrent":
        forward.maxConcurrent = count(option, value) || undefined;
        break;
      case "tls_servername":
        tlsName = domain(option, value ?? "");
        break;
      case "tls":
        if (option.args.length > 1) throw unsupported(option, "It has no client certificates.");
        forward.tlsCa = value;
        break;
      case "max_fails":
      case "health_check":
      case "expire":
        reading.note(option, checkTuning(option, option.name));
        break;
      default:
        throw unsupported(option, "Remove it, or forward this zone to CoreDNS and set it there.");
    }
  }
  readTargets(at, forward, tcp, tlsName);
  return forward;
}

function readCache(at: Directive, reading: Reading): Cache {
  const ttl = /^-?\d+$/.test(at.args[0] ?? "") ? count(at, at.args[0]) : undefined;
  const named = at.args.slice(ttl === undefined ? 0 : 1).flatMap((text) => zones(at, text));
  const cache: Cache = {
    zones: named.length > 0 ? named : [ROOT],
    successTtl: ttl ?? SUCCESS_TTL,
    denialTtl: ttl ?? DENIAL_TTL,
    disabled: { success: [], denial: [] },
    capacity: 0,
    prefetch: false,
    staleSeconds: 0,
  };
  for (const option of at.body ?? []) {
    const [first, ...rest] = option.args;
    switch (option.name) {
      case "success":
      case "denial":
        cache.capacity += count(option, first);
        if (rest.length > 0) cache[`${option.name}Ttl`] = count(option, rest[0]);
        if (rest.length > 1 && count(option, rest[1]) > MIN_TTL) {
          throw unsupported(option, "It never keeps a record past its TTL: remove the third number.");
        }
        break;
      case "prefetch":
        cache.prefetch = count(option, first) > 0;
        break;
      case "serve_stale":
        cache.staleSeconds = first === undefined ? STALE_SECONDS : Math.ceil(duration(option, first));
        if (rest[0] !== "verify")
          reading.note(option, "serve_stale: a stale answer is given only if the upstream fails.");
        break;
      case "disable":
        if (first !== "success" && first !== "denial") throw errorAt(option, "disable takes success or denial.");
        cache.disabled[first].push(...(rest.length > 0 ? rest.flatMap((text) => zones(option, text)) : [ROOT]));
        break;
      case "servfail":
        reading.note(option, checkTuning(option, option.name));
        break;
      default:
        throw unsupported(option, "Remove it.");
    }
  }
  return cache;
}

function readBind(at: Directive): string[] {
  const addresses = (line: Directive): string[] =>
    line.args.flatMap((word) => {
      if (isIP(word)) return [canonicalHost(word)];
      const found = Object.entries(networkInterfaces()).find(([name]) => name === word)?.[1];
      if (!found) throw errorAt(line, `"${word}" is neither an IP address nor an interface that is up.`);
      return found.filter(({ scopeid }) => !scopeid).map(({ address }) => address);
    });
  const except = (at.body ?? []).flatMap((option) => {
    if (option.name !== "except") throw unsupported(option, "Remove it.");
    return addresses(option);
  });
  const hosts = addresses(at).filter((host) => !except.includes(host));
  if (hosts.length === 0) throw errorAt(at, "bind needs at least one address.");
  return hosts;
}

/** `__PILLAR__LOCAL__DNS__:8080` with two local addresses becomes `A B:8080`, and means both. */
function httpAddresses(at: Directive, fallback: string, { any }: Reading): Endpoint[] {
  const text = at.args.at(-1) ?? fallback;
  const others = at.args.slice(0, -1);
  const endpoint = parseListenAddress(text, any) ?? parseListenAddress(text.replace(/^(.*):(\d+)$/, "[$1]:$2"), any);
  if (!endpoint || !others.every((word) => isIP(word))) throw errorAt(at, `${at.name} needs [ADDRESS]:PORT.`);
  return [...others.map((host) => ({ host, port: endpoint.port })), endpoint];
}

function readKeys(at: Directive, defaultPort: number): Pick<Block, "zones" | "port"> {
  const keys = [at.name, ...at.args].flatMap((word) => word.split(",")).filter((word) => word !== "");
  const parts = keys.map((key) => /^(?:(\w+):\/\/)?(.*?)(?::(\d{1,5}))?$/s.exec(key)!);
  if (parts.some(([, scheme = "dns"]) => scheme !== "dns")) throw unsupported(at, "It serves plain DNS only.");
  const ports = new Set(parts.map((part) => Number(part[3] ?? defaultPort)));
  if (ports.size !== 1) throw unsupported(at, "It serves every zone on the same port.");
  const [port] = ports;
  if (port > 0xffff) throw errorAt(at, `${port} is no port.`);
  return { zones: parts.flatMap((part) => zones(at, part[2] || ROOT)), port };
}

export function readBlock(at: Directive, reading: Reading): Block {
  const block: Block = {
    at,
    ...readKeys(at, reading.defaultPort),
    forwards: [],
    local: [],
    health: [],
    ready: [],
    lameduckSeconds: 0,
    switches: new Set(),
  };
  const seen = new Map<string, Directive>();
  for (const line of at.body ?? []) {
    const earlier = seen.get(line.name);
    if (earlier && ["cache", "hosts", "prometheus"].includes(line.name)) {
      throw errorAt(line, `this block already has ${line.name}, at ${placeText(earlier)}.`);
    }
    seen.set(line.name, line);
    const allowOnly = (...names: string[]): void => {
      const other = line.body?.find(({ name }) => !names.includes(name));
      if (other) throw unsupported(other, "Remove it.");
    };
    switch (line.name) {
      case "forward":
        block.forwards.push(readForward(line, reading));
        break;
      case "cache":
        block.cache = readCache(line, reading);
        break;
      case "bind":
        block.bind = { at: line, hosts: [...(block.bind?.hosts ?? []), ...readBind(line)] };
        break;
      case "hosts":
      case "rewrite":
      case "template":
        block.local.push(line);
        break;
      case "prometheus":
        allowOnly();
        block.prometheus = { at: line, endpoint: httpAddresses(line, "localhost:9153", reading)[0] };
        break;
      case "health":
        allowOnly("lameduck");
        block.health.push(...httpAddresses(line, ":8080", reading));
        for (const option of line.body ?? []) block.lameduckSeconds = duration(option, option.args[0]);
        break;
      case "ready":
        allowOnly();
        block.ready.push(...httpAddresses(line, ":8181", reading));
        break;
      case "log": {
        allowOnly("class");
        const classes = line.body?.flatMap(({ args }) => args) ?? [];
        // Failures are always logged.
        if (classes.length === 0 || classes.some((name) => name !== "error")) block.switches.add("log");
        reading.note(line, "log: the lines are in dnsweir's format, and cover every zone.");
        break;
      }
      case "debug":
      case "loadbalance":
        allowOnly();
        if (line.args.some((word) => word !== "round_robin")) throw unsupported(line, "Remove its arguments.");
        block.switches.add(line.name);
        break;
      case "errors":
      case "loop":
      case "reload":
        // dnsweir always logs failures at a limited rate, detects loops, and reloads.
        allowOnly("consolidate", "stacktrace");
        break;
      case "bufsize":
        reading.note(line, checkTuning(line, line.name));
        break;
      default:
        throw unsupported(line, "Remove it, or move it to CoreDNS and forward this zone there.");
    }
  }
  return block;
}
