// The proxy under test: as a library in this process, or as the built program.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { createProxy } from "../../src/proxy.js";
import { ManualClock } from "./clock.js";
import { ask, until } from "./dns.js";

export const MAIN = join(import.meta.dirname, "../../dist/dnsweir.cjs");
/** Both must pass the same tests. */
export const SOCKETS = ["native", "dgram"] as const;

export function scratchDirectory() {
  const directory = mkdtempSync(join(tmpdir(), "dnsweir-"));
  onTestFinished(() => rmSync(directory, { recursive: true, force: true }));
  return directory;
}

/** The sum of the series of a metric that have all these labels. Throws if there is none, so that a slip is no zero. */
export function metric(text, name, labels = {}) {
  const wanted = Object.entries(labels).map(([key, value]) => `${key}="${String(value)}"`);
  const series = text
    .split("\n")
    .filter((line) => line.startsWith(`${name}{`) || line.startsWith(`${name} `))
    .filter((line) => wanted.every((label) => line.includes(`{${label}`) || line.includes(`,${label}`)));
  if (series.length === 0) throw new Error(`there is no series ${name}{${wanted.join(",")}}`);
  return series.reduce((sum, line) => sum + Number(line.split(" ").at(-1)), 0);
}

/** A proxy on a free port with a clock that stands still, closed when the test ends. It never reads the host's resolv.conf. */
export async function startProxy(options) {
  const clock = new ManualClock();
  const logs: any[] = [];
  const verdicts: any[] = [];
  const at = (level) => (fields, msg) => void logs.push({ level, msg, ...fields });
  const logger = { debug: at("debug"), info: at("info"), warn: at("warn"), error: at("error") };
  const settings = { listen: "127.0.0.1:0", resolvConf: "/dev/null", ...options };
  const proxy = createProxy({ clock, logger, ...settings });
  proxy.on("verdict", (event) => verdicts.push(event));
  await proxy.start();
  onTestFinished(async () => {
    await proxy.close(0);
    const fault = logs.find(({ msg }) => msg.startsWith("internal error"));
    if (fault) throw new Error(fault.reason);
  });
  const [address] = proxy.addresses;
  return {
    proxy,
    address,
    settings,
    clock,
    logs,
    verdicts,
    ask: (name, type = "A", more = {}) => ask(address, name, type, more),
    metric: async (name, labels = {}) => metric(await proxy.metrics(), name, labels),
  };
}

/** Runs a command of the built program to its end. */
export async function runProgram(args, { env = {}, input = "" } = {}) {
  const child = spawn(process.execPath, [MAIN, ...args], { env: { PATH: process.env.PATH, ...env } });
  const result = { code: -1, stdout: "", stderr: "" };
  child.stdout.on("data", (chunk) => (result.stdout += chunk));
  child.stderr.on("data", (chunk) => (result.stderr += chunk));
  child.stdin.on("error", () => {}).end(input);
  [result.code] = await once(child, "close");
  return result;
}

/**
 * Starts `dnsweir serve` and waits until it serves; it is killed when the test ends. Unless the flags or `env` say
 * otherwise, it takes free ports and never reads the host's resolv.conf. Those are variables, so they beat a config file.
 */
export async function startProgram(flags, env = {}) {
  const safe = { DNSWEIR_LISTEN: "127.0.0.1:0", DNSWEIR_ADMIN: "127.0.0.1:0", DNSWEIR_RESOLV_CONF: "/dev/null" };
  const child = spawn(process.execPath, [MAIN, "serve", ...flags], {
    env: { PATH: process.env.PATH, ...safe, ...env },
  });
  const exited = once(child, "exit").then(([code, signal]) => code ?? signal);
  onTestFinished(async () => {
    child.kill("SIGKILL");
    await exited;
  });
  const logs: any[] = [];
  let rest = "";
  let stderr = "";
  child.stderr.on("data", (chunk) => (stderr += chunk));
  child.stdout.on("data", (chunk) => {
    const lines = (rest + chunk).split("\n");
    rest = lines.pop()!;
    logs.push(...lines.map((line) => JSON.parse(line)));
  });
  const serving = () => logs.find(({ msg }) => msg === "serving");
  await until(() => serving() || child.exitCode !== null, "the program to serve", 20_000);
  if (!serving()) throw new Error(`the program exited with ${child.exitCode}: ${stderr}`);
  const [, host, port] = /^\[?(.*?)\]?:(\d+)$/.exec(serving().listen[0])!;
  const address = { host, port: Number(port) };
  const get = async (path) => {
    const response = await fetch(`http://${serving().admin}${path}`);
    return { status: response.status, text: await response.text() };
  };
  return {
    child,
    exited,
    logs,
    address,
    listen: serving().listen[0],
    admin: serving().admin,
    get,
    ask: (name, type = "A", more = {}) => ask(address, name, type, more),
    metric: async (name, labels = {}) => metric((await get("/metrics")).text, name, labels),
  };
}
