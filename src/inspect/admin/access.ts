// Who may see query names. The probes and /metrics have none, and are open to all.
import { createHash, timingSafeEqual } from "node:crypto";
import type { IncomingHttpHeaders } from "node:http";
import { isIP } from "node:net";
import { isLoopback, isWildcard } from "../../net/address.js";

export interface Refusal {
  status: 401 | 403;
  message: string;
}

/** `peer` is the address at the other end of the connection. */
export function refusal(peer: string, headers: IncomingHttpHeaders, token: string | undefined): Refusal | undefined {
  // Asked of loopback too, where a reverse proxy or a mesh delivers other people's requests. The Host is free then:
  // a site that points its own name at this port has no token.
  if (token) {
    if (isSame(tokenOf(headers), token)) return undefined;
    return { status: 401, message: "The page needs the admin token, as a bearer token or as the password." };
  }
  if (!isIP(peer) || !isLoopback(peer) || headers.forwarded || headers["x-forwarded-for"]) {
    return {
      status: 403,
      message: "The page is served on loopback only. Use kubectl port-forward or an SSH tunnel, or set --admin-token.",
    };
  }
  if (isOwnHost(headers.host ?? "")) return undefined;
  return {
    status: 403,
    message: "The Host header must be localhost or a loopback address, unless --admin-token is set.",
  };
}

/** No name that somebody else's DNS could point here. */
function isOwnHost(header: string): boolean {
  const [, bracketed, hostname] = /^(?:\[([^\]]+)\]|([^:]+))(?::\d+)?$/.exec(header.toLowerCase()) ?? [];
  const host = bracketed ?? hostname ?? "";
  return isIP(host) ? isLoopback(host) || isWildcard(host) : host === "localhost" || host === "localhost.";
}

function tokenOf({ authorization = "" }: IncomingHttpHeaders): string {
  const [, scheme = "", value = ""] = /^(\S+) +(.*)$/.exec(authorization) ?? [];
  if (scheme.toLowerCase() === "bearer") return Buffer.from(value, "latin1").toString();
  const pair = scheme.toLowerCase() === "basic" ? Buffer.from(value, "base64").toString() : "";
  return pair.slice(pair.indexOf(":") + 1);
}

/** Digests have one length, so the time taken tells nothing of the token's either. */
function isSame(given: string, token: string): boolean {
  const digest = (text: string): Buffer => createHash("sha256").update(text).digest();
  return timingSafeEqual(digest(given), digest(token));
}
