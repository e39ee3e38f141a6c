// Other DNS servers, and the built dnsweir, as child processes on loopback. Each ends with its test.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { onTestFinished, vi } from "vitest";
import { ask, startUpstream } from "../support/dns.js";
import { MAIN, scratchDirectory } from "../support/proxy.js";
import { freePort } from "../support/ports.js";

export const until = (check) => vi.waitUntil(check, { timeout: 20_000, interval: 25 });

export function scratchFile(name: string, text: string) {
  const directory = scratchDirectory();
  writeFileSync(join(directory, name), text);
  return join(directory, name);
}

export { freePort };

/** Resolves once the program's output matches `ready`. */
export async function launch(program: string, args: string[], ready: RegExp, env = {}) {
  const child = spawn(program, args, { env: { ...process.env, PATH: `${process.env.PATH}:/usr/sbin`, ...env } });
  const running = { child, output: "", closed: once(child, "close") };
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (chunk) => (running.output += chunk));
  onTestFinished(async () => {
    child.kill("SIGKILL");
    await running.closed;
  });
  await Promise.race([until(() => ready.test(running.output)), running.closed]);
  if (!ready.test(running.output)) throw new Error(`${program} did not start:\n${running.output}`);
  return running;
}

/** `flags` must name the upstream. */
export async function serve(flags: string[], env = {}) {
  const port = await freePort();
  const own = ["--listen", `127.0.0.1:${port}`, "--admin", "off", "--resolv-conf", scratchFile("resolv.conf", "")];
  const running = await launch(process.execPath, [MAIN, "serve", ...own, ...flags], /"serving"/, env);
  return Object.assign(running, {
    ask: (name: string, from?: string) => ask({ host: "127.0.0.1", port }, name, "A", { from }),
  });
}

/** A resolver that gives the tests' names 192.0.2.1, and writes down what it is asked. */
export async function recorder() {
  const upstream = await startUpstream({ "*.example.com": ["A 192.0.2.1"], "*.test": ["A 192.0.2.1"] });
  return { port: upstream.port, asked: (name: string) => upstream.queries.filter((query) => query.name === name) };
}
