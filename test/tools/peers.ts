// Other DNS servers, and the built dnsweir, as child processes on loopback. Each ends with its test.
import { spawn } from "node:child_process";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import dnsPacket from "dns-packet";
import { onTestFinished, vi } from "vitest";

const MAIN = join(import.meta.dirname, "../../dist/src/main.js");

export const until = (check) => vi.waitUntil(check, { timeout: 20_000, interval: 25 });

export function scratchFile(name: string, text: string) {
  const folder = mkdtempSync(join(tmpdir(), "dnsweir-peer-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  writeFileSync(join(folder, name), text);
  return join(folder, name);
}

export async function freePort(): Promise<number> {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as any;
  await once(server.close(), "close");
  return port;
}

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
  const running = await launch(process.execPath, [MAIN, "serve", ...own, ...flags], new RegExp(`:${port}`), env);
  return Object.assign(running, { ask: (name: string, from?: string) => ask(port, name, from) });
}

async function ask(port: number, name: string, from = "127.0.0.1"): Promise<any> {
  const socket = createSocket("udp4").bind(0, from);
  socket.send(
    dnsPacket.encode({ id: 1, flags: dnsPacket.RECURSION_DESIRED, questions: [{ type: "A", name }] }),
    port,
    "127.0.0.1",
  );
  try {
    const [reply] = await once(socket, "message", { signal: AbortSignal.timeout(10_000) });
    return dnsPacket.decode(reply);
  } finally {
    socket.close();
  }
}

/** A resolver that gives every name 192.0.2.1, and writes down what it is asked. */
export async function recorder(port = 0) {
  const socket = createSocket("udp4").bind(port, "127.0.0.1");
  const queries = [];
  socket.on("message", (message, from) => {
    const query = dnsPacket.decode(message);
    const { id, questions } = query;
    queries.push(query);
    const answers: any =
      questions[0].type === "A" ? [{ name: questions[0].name, type: "A", ttl: 60, data: "192.0.2.1" }] : [];
    const flags = dnsPacket.RECURSION_DESIRED | dnsPacket.RECURSION_AVAILABLE;
    socket.send(dnsPacket.encode({ id, type: "response", flags, questions, answers }), from.port, from.address);
  });
  onTestFinished(() => void socket.close());
  await once(socket, "listening");
  return {
    port: socket.address().port,
    asked: (name: string) => queries.filter(({ questions }) => questions[0].name.toLowerCase() === name),
  };
}
