import { type IncomingMessage, type ServerResponse, createServer } from "node:http";
import type { Socket } from "node:net";
import { messageOf } from "../base/errors.js";
import { loadAddon } from "./addon.js";
import type { Endpoint } from "./address.js";
import { bindFailure, listenTcp } from "./tcp-listener.js";

/** Past this many, the oldest connection is closed, so that idle ones cannot keep a probe out. */
const MAX_CONNECTIONS = 128;
const REQUEST_MS = 10_000;
/** When closing, the time for a request that is on its way. */
const CLOSING_MS = 200;

export type HttpHandler = (request: IncomingMessage, response: ServerResponse) => void | Promise<void>;

export interface HttpListener {
  address: Endpoint;
  close(): Promise<void>;
}

/** Serves HTTP on an address that a second instance can share during a handover. */
export async function serveHttp(endpoint: Endpoint, freebind: boolean, handler: HttpHandler): Promise<HttpListener> {
  const sockets = new Set<Socket>();
  const server = createServer({ headersTimeout: REQUEST_MS, requestTimeout: REQUEST_MS }, (request, response) => {
    new Promise<void>((resolve) => resolve(handler(request, response))).catch((error: unknown) => {
      if (response.headersSent) response.destroy();
      else sendText(response, 500, messageOf(error));
    });
  });
  server.on("connection", (socket: Socket) => {
    const [oldest] = sockets;
    if (sockets.size >= MAX_CONNECTIONS && sockets.delete(oldest)) oldest.destroy();
    sockets.add(socket);
    socket.on("close", () => sockets.delete(socket));
  });
  const listener = await listenTcp(server, endpoint, { freebind, v6only: false }, loadAddon()).catch(
    async (error: unknown) => {
      throw await bindFailure(error, endpoint, "tcp");
    },
  );
  return {
    address: { host: endpoint.host, port: listener.port },
    async close() {
      listener.stop();
      for (let waited = 0; sockets.size > 0 && waited < CLOSING_MS; waited += 10)
        await new Promise((go) => setTimeout(go, 10));
      for (const socket of sockets) socket.destroy();
    },
  };
}

export function sendText(
  response: ServerResponse,
  status: number,
  text: string,
  type = "text/plain; charset=utf-8",
): void {
  response.writeHead(status, {
    "content-type": type,
    "cache-control": "no-store",
    "x-content-type-options": "nosniff",
  });
  response.end(text.endsWith("\n") ? text : `${text}\n`);
}
