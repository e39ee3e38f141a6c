import type { AdminSubject } from "./subject.js";
import { answerHealth, pathOf } from "../../net/health.js";
import { type HttpHandler, sendText } from "../../net/http.js";

const PAGE_PATHS = ["/", "/api/report", "/api/explain"];

/** `isTrusted` is for the control socket, whose file permissions have already decided who may ask. */
export function adminRoutes(proxy: AdminSubject, isTrusted = false): HttpHandler {
  let page: Promise<HttpHandler> | undefined;
  return async (request, response) => {
    if (request.method !== "GET" && request.method !== "HEAD") {
      response.setHeader("allow", "GET, HEAD");
      return sendText(response, 405, "The admin port is read-only.");
    }
    if (!PAGE_PATHS.includes(pathOf(request))) return answerHealth(proxy, request, response, PAGE_PATHS);
    // A proxy whose page nobody opens never pays its memory.
    page ??= import("./page-routes.js").then(({ pageRoutes }) => pageRoutes(proxy, isTrusted));
    return (await page)(request, response);
  };
}
