import type { Engine } from "../../resolver/engine.js";
import type { Identity } from "../../resolver/identity.js";
import type { AdminSubject } from "./subject.js";
import type { WorkerPool } from "../../resolver/workers/pool.js";
import { type HttpHandler, sendText } from "../../net/http.js";

const METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8";
const PAGE_PATHS = ["/", "/api/report", "/api/explain"];

/** What the page needs of a proxy, beyond what the library offers. */
export interface Internals {
  engine: Engine;
  pool: WorkerPool | undefined;
  identity: Identity;
}

export function adminRoutes(proxy: AdminSubject, internals: Internals): HttpHandler {
  let page: Promise<HttpHandler> | undefined;
  return async (request, response) => {
    const [path] = (request.url ?? "").split("?", 1);
    if (request.method !== "GET" && request.method !== "HEAD") {
      response.setHeader("allow", "GET, HEAD");
      return sendText(response, 405, "The admin port is read-only.");
    }
    // The thread that answers this is the one that serves. Nothing that it could report would be cured by a restart.
    if (path === "/health") return sendText(response, 200, "OK");
    if (path === "/ready")
      return sendText(response, proxy.unready ? 503 : 200, proxy.unready ? `Not ready: ${proxy.unready}` : "OK");
    if (path === "/metrics") return sendText(response, 200, await proxy.metrics(), METRICS_TYPE);
    if (!PAGE_PATHS.includes(path))
      return sendText(response, 404, `Not found. There are ${PAGE_PATHS.join(", ")}, /metrics, /health and /ready.`);
    // A proxy whose page nobody opens never pays its memory.
    page ??= import("./page-routes.js").then(({ pageRoutes }) => pageRoutes(proxy, internals));
    return (await page)(request, response);
  };
}
