// Ports that stay a test's own even while nothing listens on them, as when it stops a server and starts it again.
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { createServer } from "node:net";

/** Below the range from which the kernel hands out ports, so that no other socket gets one by chance. */
const FIRST = 11_000;
const COUNT = 10_000;

let turn = (process.pid * 97) % COUNT;

/**
 * A port that is free for TCP and UDP on loopback. This process holds a listener on a twin port until it ends, which
 * keeps the tests of other processes from choosing the same.
 */
export async function freePort(): Promise<number> {
  for (let tries = 0; tries < COUNT; tries++) {
    const port = FIRST + (turn++ % COUNT);
    const twin = createServer().listen(port + COUNT, "127.0.0.1");
    if (!(await listens(twin))) continue;
    twin.unref();
    const sockets = [createServer().listen(port, "127.0.0.1"), createSocket("udp4").bind(port, "127.0.0.1")];
    const bound = await Promise.all(sockets.map(listens));
    await Promise.all(sockets.map((socket) => once(socket.close(), "close")));
    if (bound.every(Boolean)) return port;
  }
  throw new Error(`no port from ${FIRST} to ${FIRST + COUNT} is free`);
}

async function listens(socket) {
  try {
    await once(socket, "listening");
    return true;
  } catch (error: any) {
    if (error.code !== "EADDRINUSE") throw error;
    return false;
  }
}
