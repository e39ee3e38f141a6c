import type { Engine } from "../../resolver/engine.js";
import type { Identity } from "../../resolver/identity.js";
import type { AdminSubject } from "./subject.js";
import type { WorkerPool } from "../../resolver/workers/pool.js";
import { answerHealth, pathOf } from "../../net/health.js";
import { type HttpHandler, sendText } from "../../net/http.js";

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
    if (request.method !== "GET" && request.method !== "HEAD") {
      response.setHeader("allow", "GET, HEAD");
      return sendText(response, 405, "The admin port is read-only.");
    }
    if (!PAGE_PATHS.includes(pathOf(request))) return answerHealth(proxy, request, response, PAGE_PATHS);
    // A proxy whose page nobody opens never pays its memory.
    page ??= import("./page-routes.js").then(({ pageRoutes }) => pageRoutes(proxy, internals));
    return (await page)(request, response);
  };
}
