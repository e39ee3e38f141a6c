// How the instances on one node see each other. Abstract Unix sockets belong to the network namespace, as the
// interface and the rules do, and vanish with their process: there is nothing to mount and nothing goes stale.
import { readFile } from "node:fs/promises";
import { type Server, createServer } from "node:net";
import { endianness } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { randomHex } from "../../base/random.js";
import { codeOf } from "../../base/errors.js";
import { type Endpoint, addressText, endpointText, parseEndpoint } from "../../net/address.js";
import { PATH_STATES, type PathState } from "./cluster-dns-check.js";

/** Node 20 pads a shorter abstract name with zeros and later versions do not. At full length they agree. */
const NAME_CHARS = 107;
/** A holder that is frozen, or is no dnsweir, must not keep DNS from starting. */
const LOCK_WAIT_MS = 8000;
const LOCK_RETRY_MS = 15;
const DNS_PORT_HEX = "0035";

/** A running or starting instance's word that it uses an endpoint, with its rules in the back end named. */
export interface Claim {
  endpoint: Endpoint;
  backend: string;
  /** The instance's path to cluster DNS. One that does not say, as version 0.1.0, counts as `up`. */
  path: PathState;
}

function hold(name: string): Promise<Server> {
  return new Promise((resolve, reject) => {
    const server = createServer((socket) => socket.destroy()).unref();
    server.on("error", reject);
    server.listen({ path: `\0${`dnsweir/${name}/`.padEnd(NAME_CHARS, "-")}`, exclusive: true }, () => resolve(server));
  });
}

/** Runs `work` while no other instance changes the node. `locked` is false if the wait was given up. */
export async function withNodeLock<T>(work: (locked: boolean) => Promise<T>): Promise<T> {
  const deadline = performance.now() + LOCK_WAIT_MS;
  let lock: Server | undefined;
  while (!lock && performance.now() < deadline) {
    try {
      lock = await hold("lock");
    } catch (error) {
      if (codeOf(error) !== "EADDRINUSE") throw error;
      await sleep(LOCK_RETRY_MS);
    }
  }
  try {
    return await work(lock !== undefined);
  } finally {
    lock?.close();
  }
}

/** Any process can make a claim, so a claim only keeps an endpoint that is there, or leaves it to kube-proxy. */
export class Claims {
  private readonly id = randomHex(4);
  private held: Server[] = [];
  private path: Server | undefined;

  async make(endpoints: readonly Endpoint[], backend: string): Promise<void> {
    for (const endpoint of endpoints) {
      this.held.push(await hold(`claim/${this.id}/${backend}/${endpointText(endpoint)}`));
    }
  }

  /** Tells the other instances of a change in the path to cluster DNS. */
  async publish(state: PathState): Promise<void> {
    const before = this.path;
    this.path = await hold(`path/${this.id}/${state}`);
    before?.close();
  }

  release(): void {
    for (const server of this.held) server.close();
    this.path?.close();
    this.held = [];
  }

  async ofOthers(): Promise<Claim[]> {
    const sockets = await readFile("/proc/net/unix", "latin1");
    const pathOf = (id: string): PathState =>
      PATH_STATES.find((state) => sockets.includes(` @dnsweir/path/${id}/${state}/`)) ?? "up";
    return [...sockets.matchAll(/ @dnsweir\/claim\/(\w+)\/([\w-]+)\/([^/\s]+)\//g)].flatMap(([, id, backend, text]) => {
      const endpoint = parseEndpoint(text, 0);
      return endpoint && id !== this.id ? [{ endpoint, backend, path: pathOf(id) }] : [];
    });
  }
}

/** The addresses on which any program, a live NodeLocal for one, has bound UDP port 53. */
export async function dnsListeners(): Promise<Set<string>> {
  const tables = await Promise.all(
    ["udp", "udp6"].map((name) => readFile(`/proc/net/${name}`, "latin1").catch(() => "")),
  );
  const bound = tables.join("").matchAll(new RegExp(`^ *\\d+: (\\w+):${DNS_PORT_HEX} `, "gm"));
  return new Set(
    [...bound].map(([, hex]) => {
      const bytes = Buffer.from(hex, "hex");
      if (endianness() === "LE") bytes.swap32();
      return bytes.length === 4 ? bytes.join(".") : addressText(bytes);
    }),
  );
}
