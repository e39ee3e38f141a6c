// A small client for the Kubernetes API: JSON over HTTP/1.1, on connections that are kept open.
import type { Agent, ClientRequest, IncomingMessage } from "node:http";
import type { RequestOptions } from "node:https";
import { isIP } from "node:net";
import { DnsweirError, codeOf } from "../base/errors.js";
import { VERSION } from "../base/version.js";
import { type Access, serviceAccountAccess } from "./access.js";
import { kubeconfigAccess } from "./kubeconfig.js";

/** How long a request may go without a byte, from the name lookup on. */
const SILENCE_LIMIT_MS = 15_000;
/** Above any one object (etcd stops at 1.5 MiB) and any page that `request` is asked for. */
const MAX_BODY_BYTES = 32 << 20;
const MAX_ERROR_BYTES = 64 << 10;
const MAX_QUOTED_CHARACTERS = 500;
/** The kernel starts to probe a quiet connection after this long. */
const KEEPALIVE_MS = 5000;
const UNAUTHORIZED = 401;

/** An answer other than 2xx. */
export class ApiError extends DnsweirError {
  constructor(
    readonly status: number,
    detail: string,
    /** From Retry-After, or 0. */
    readonly retryAfterMs = 0,
  ) {
    super("DNSWEIR_ENVIRONMENT", `the API server answered ${status}: ${detail.slice(0, MAX_QUOTED_CHARACTERS)}`);
  }
}

export interface KubeClientOptions {
  /** Without it, the pod's service account is used. */
  kubeconfig?: string;
  env?: NodeJS.ProcessEnv;
  serviceAccountDirectory?: string;
}

export interface OpenOptions {
  body?: string;
  headers?: Record<string, string>;
  /** The request and its body fail after this long without a byte. */
  silenceMs?: number;
}

interface Transport {
  Agent: typeof Agent;
  request(options: RequestOptions): ClientRequest;
}

/** Throws a config error if the credentials cannot be read. Sends nothing yet. */
export function createKubeClient(options: KubeClientOptions = {}): KubeClient {
  const { kubeconfig, env = process.env, serviceAccountDirectory } = options;
  return new KubeClient(() =>
    kubeconfig ? kubeconfigAccess(kubeconfig) : serviceAccountAccess(env, serviceAccountDirectory),
  );
}

export class KubeClient {
  private access: Access;
  private readonly agents = new Map<Transport, Agent>();
  private readonly closing = new AbortController();

  constructor(private readonly load: () => Access) {
    this.access = load();
  }

  /** The server's URL, fit for a log. */
  get server(): string {
    return this.access.server.origin;
  }

  /** Sends `body` as JSON and parses the answer. Rejects with an ApiError if the status is not 2xx. */
  async request<T = unknown>(
    method: string,
    path: string,
    body?: unknown,
    contentType = "application/json",
  ): Promise<T> {
    const sent = body === undefined ? {} : { body: JSON.stringify(body), headers: { "content-type": contentType } };
    const text = await readBody(await this.open(method, path, sent), MAX_BODY_BYTES);
    return (text === "" ? undefined : JSON.parse(text)) as T;
  }

  /** Resolves once the headers of a 2xx answer are in. The caller reads the body to its end, or destroys it. */
  async open(method: string, path: string, options: OpenOptions = {}): Promise<IncomingMessage> {
    const { access } = this;
    try {
      return await this.send(method, path, options);
    } catch (error) {
      const refused = error instanceof ApiError && error.status === UNAUTHORIZED;
      if (refused || /CERT|SSL|VERIFY/.test(codeOf(error) ?? "")) this.renew(access);
      if (!refused) throw error;
      return this.send(method, path, options);
    }
  }

  /** Ends every request, and any credential plugin that is running. */
  close(): void {
    this.closing.abort();
    for (const agent of this.agents.values()) agent.destroy();
  }

  /** Reads the kubeconfig again, since whatever rotates credentials may have rewritten it. */
  private renew(failed: Access): void {
    if (this.access !== failed) return;
    try {
      this.access = this.load();
    } catch {
      // The file may be half written. The next failure reads it again.
      failed.credentials.forget?.();
    }
  }

  private async send(method: string, path: string, options: OpenOptions): Promise<IncomingMessage> {
    const { server, ca, serverName, insecure, headers, credentials } = this.access;
    const { signal } = this.closing;
    signal.throwIfAborted();
    const { authorization, cert, key } = await credentials.get(signal);
    signal.throwIfAborted();
    // Not imported: a plain server needs no TLS, and an import also loads the lazy parts of node:http.
    const transport: Transport = process.getBuiltinModule(server.protocol === "http:" ? "node:http" : "node:https");
    const host = server.hostname.replace(/^\[|\]$/g, "");
    const expected = serverName ?? host;
    const request = transport.request({
      agent: this.agentFor(transport),
      host,
      port: server.port,
      method,
      path: server.pathname.replace(/\/+$/, "") + path,
      headers: {
        accept: "application/json",
        "user-agent": `dnsweir/${VERSION}`,
        ...(authorization && { authorization }),
        ...headers,
        ...options.headers,
      },
      timeout: options.silenceMs ?? SILENCE_LIMIT_MS,
      // As in kubectl, a CA that is an intermediate certificate needs no root above it.
      ...(ca && { ca, allowPartialTrustChain: true }),
      cert,
      key,
      rejectUnauthorized: !insecure,
      servername: isIP(expected) ? "" : expected,
      ...(serverName && { checkServerIdentity: identityCheck(serverName) }),
    });
    let response: IncomingMessage;
    try {
      response = await responseTo(request, options.body);
    } catch (error) {
      // The server may close a kept connection just as it is used again.
      if (request.reusedSocket && method === "GET" && codeOf(error) === "ECONNRESET") {
        return this.send(method, path, options);
      }
      throw error;
    }
    if (Math.trunc((response.statusCode ?? 0) / 100) !== 2) throw await failureOf(response);
    return response;
  }

  private agentFor(transport: Transport): Agent {
    const agent = this.agents.get(transport) ?? new transport.Agent({ keepAlive: true, keepAliveMsecs: KEEPALIVE_MS });
    this.agents.set(transport, agent);
    return agent;
  }
}

/** Checks the certificate against `name`, which, unlike a TLS server name, may be an address. */
function identityCheck(name: string): RequestOptions["checkServerIdentity"] {
  return (_, certificate) => process.getBuiltinModule("node:tls").checkServerIdentity(name, certificate);
}

function responseTo(request: ClientRequest, body: string | undefined): Promise<IncomingMessage> {
  return new Promise((resolve, reject) => {
    let response: IncomingMessage | undefined;
    request.on("response", (message) => resolve((response = message)));
    request.on("error", reject);
    request.on("timeout", () =>
      (response ?? request).destroy(new DnsweirError("DNSWEIR_ENVIRONMENT", "the API server did not answer in time")),
    );
    request.end(body);
  });
}

async function readBody(response: IncomingMessage, limit: number): Promise<string> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of response as AsyncIterable<Buffer>) {
    size += chunk.length;
    if (size > limit) throw new DnsweirError("DNSWEIR_ENVIRONMENT", `the API server's answer is over ${limit} bytes`);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks).toString();
}

async function failureOf(response: IncomingMessage): Promise<ApiError> {
  // Kubernetes explains itself in a Status object. A load balancer before it does not.
  const detail = await readBody(response, MAX_ERROR_BYTES)
    .then((text) => (JSON.parse(text) as { message?: unknown }).message)
    .catch(() => undefined);
  const retryAfterMs = Number(response.headers["retry-after"]) * 1000 || 0;
  const text = typeof detail === "string" ? detail : (response.statusMessage ?? "");
  return new ApiError(response.statusCode ?? 0, text, retryAfterMs);
}
