// How the instances on one node find each other. Abstract Unix sockets belong to the network namespace, as addresses
// do, and vanish with their process: there is nothing to mount and nothing goes stale. Any user can make one.
import { type Server, type Socket, createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { codeOf } from "../base/errors.js";
import { readSocketTable } from "./socket-table.js";

/** Node 20 pads a shorter abstract name with zeros and later versions do not. At full length they agree. */
const NAME_CHARS = 107;
const LOCK_RETRY_MS = 15;

export function abstractPath(name: string): string {
  return `\0${`dnsweir/${name}/`.padEnd(NAME_CHARS, "-")}`;
}

/** Holds the name until the server is closed. It does not keep the process alive. */
export function holdName(name: string, accept = (socket: Socket): void => void socket.destroy()): Promise<Server> {
  return new Promise((resolve, reject) => {
    const server = createServer({ pauseOnConnect: true }, accept).unref();
    server.on("error", reject);
    server.listen({ path: abstractPath(name), exclusive: true }, () => resolve(server));
  });
}

/** The names that any process holds. */
export function heldNames(): string[] {
  const sockets = readSocketTable("unix");
  return [...new Set([...sockets.matchAll(/ @dnsweir\/(\S+)\/-*$/gm)].map(([, name]) => name))];
}

/** Waits for the name to be free, and holds it. Undefined after `waitMs`: its holder may be frozen, or no dnsweir. */
export async function takeLock(name: string, waitMs: number): Promise<Server | undefined> {
  for (const deadline = performance.now() + waitMs; ; await sleep(LOCK_RETRY_MS)) {
    try {
      return await holdName(name);
    } catch (error) {
      if (codeOf(error) !== "EADDRINUSE") throw error;
      if (performance.now() >= deadline) return undefined;
    }
  }
}
