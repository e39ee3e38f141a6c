// The page and its JSON. Loaded at the first request for them.
import type { IncomingMessage, ServerResponse } from "node:http";
import { plural } from "../../base/terminal.js";
import { DnsweirError } from "../../base/errors.js";
import type { Explanation } from "../explain/explanation.js";
import type { AdminSubject } from "./subject.js";
import { conclude } from "../report/conclude.js";
import { mergeFindings } from "../report/merge.js";
import type { Report } from "../../resolver/metrics/findings.js";
import { refusal } from "./access.js";
import { type HttpHandler, sendText } from "../../net/http.js";
import { buildPage } from "../page/document.js";
import type { Internals } from "./routes.js";

/** Each has its own sockets and tables while it runs. */
const MAX_EXPLANATIONS = 4;

export function pageRoutes(proxy: AdminSubject, internals: Internals): HttpHandler {
  const { html, policy } = buildPage();
  let gathering: Promise<Report> | undefined;
  let explaining = 0;

  async function answerExplain(
    request: IncomingMessage,
    response: ServerResponse,
    given: URLSearchParams,
  ): Promise<void> {
    // It sends queries, which another site must not be able to set off with a link or an image.
    if (/^(cross|same)-site$/.test(String(request.headers["sec-fetch-site"])))
      return sendJson(response, 403, { error: "Another site may not ask for an explanation." });
    if (explaining >= MAX_EXPLANATIONS)
      return sendJson(response, 429, { error: "Too many explanations are under way. Try again in a moment." });
    explaining++;
    try {
      sendJson(response, 200, await explainFor(given, proxy, internals));
    } catch (error) {
      if (!(error instanceof DnsweirError)) throw error;
      sendJson(response, 400, { error: error.message });
    } finally {
      explaining--;
    }
  }

  return async (request, response) => {
    response.setHeader("content-security-policy", policy);
    response.setHeader("cross-origin-resource-policy", "same-origin");
    response.setHeader("referrer-policy", "no-referrer");
    const { adminToken } = internals.engine.parts.pipeline.plan.config;
    const refused = refusal(request.socket.remoteAddress ?? "", request.headers, adminToken);
    if (refused?.status === 401) response.setHeader("www-authenticate", 'Basic realm="dnsweir", charset="UTF-8"');
    if (refused) return sendText(response, refused.status, refused.message);

    const { pathname, searchParams } = new URL(request.url ?? "/", "http://localhost");
    if (pathname === "/") return sendText(response, 200, html, "text/html; charset=utf-8");
    if (pathname === "/api/explain") return answerExplain(request, response, searchParams);
    gathering ??= gather(proxy, internals).finally(() => (gathering = undefined));
    sendJson(response, 200, await gathering);
  };
}

async function gather(proxy: AdminSubject, { engine, pool }: Internals): Promise<Report> {
  const [own, others = []] = await Promise.all([engine.observers.findings(), pool?.each("findings")]);
  const threads = [own, ...others].flatMap((findings) => findings ?? []);
  const merged = mergeFindings(threads);
  const silent = pool ? engine.parts.pipeline.plan.config.workers - threads.length : 0;
  const lostCounts = silent > 0 || (pool?.restarts ?? 0) > 0;
  return conclude(
    { ...merged, nodes: [{ ...merged.nodes[0], problem: proxy.unready }], exact: merged.exact && !lostCounts },
    silent > 0 ? [`The list is incomplete: ${plural(silent, "worker")} did not answer.`] : [],
  );
}

async function explainFor(
  given: URLSearchParams,
  proxy: AdminSubject,
  { engine, identity }: Internals,
): Promise<Explanation> {
  const [{ explain }, { isRelay, nameOf, podSearch, typeOf }] = await Promise.all([
    import("../explain/explain.js"),
    import("../explain/question.js"),
  ]);
  const { config, topology } = engine.parts.pipeline.plan;
  const field = (key: string): string | undefined => given.get(key)?.trim() || undefined;
  return explain(
    { engine, identity, own: proxy.addresses },
    {
      name: nameOf(field("name") ?? ""),
      type: typeOf(field("type")),
      ...podSearch(field("namespace") ?? "default", config, topology),
      relay: isRelay(config, field("client")),
      askUpstream: field("ask-upstream") === "true",
    },
  );
}

/** With no character that could start markup, wherever the text ends up. */
function sendJson(response: ServerResponse, status: number, value: unknown): void {
  const text = JSON.stringify(value).replace(/[<>&]/g, (char) => `\\u00${char.charCodeAt(0).toString(16)}`);
  sendText(response, status, text, "application/json; charset=utf-8");
}
