import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { expect, onTestFinished, test } from "vitest";
import { TcpClient, ask, encodeQuery, startUpstream, until } from "../support/dns.js";
import { MAIN, startProgram } from "../support/proxy.js";

const RECORDS = { "*.test": ["A 192.0.2.1"] };
/** Each of its bytes is escaped in the log, so that a few queries fill a pipe. */
const LONG_NAME = `${`${"\x01".repeat(60)}.`.repeat(4)}test`;

async function askMany(address, count) {
  const client = await TcpClient.connect(address);
  client.send(...Array(count).fill(encodeQuery(LONG_NAME)));
  for (let i = 0; i < count; i++) await client.next();
  client.socket.destroy();
}

test("a blocked standard output costs log lines, which are counted, and stalls neither serving nor the stop", async () => {
  const program = await startProgram([`--upstream=${(await startUpstream(RECORDS)).address}`, "--log-queries"]);
  const { child, address, logs } = program;
  child.stdout.pause();
  await askMany(address, 2000);
  expect(await program.metric("dnsweir_log_dropped_total")).toBeGreaterThan(0);
  child.stdout.resume();
  await until(async () => (await program.ask("a.test")) && logs.some(({ msg }) => msg.includes("were dropped")));

  child.stdout.pause();
  await askMany(address, 1000);
  child.kill("SIGTERM");
  expect(await program.exited).toBe(0);
});

test("a closed standard output does not end serving", async () => {
  const program = await startProgram([`--upstream=${(await startUpstream(RECORDS)).address}`, "--log-queries"]);
  await Promise.all([program.child.stdout, program.child.stderr].map((stream) => once(stream.destroy(), "close")));
  for (let i = 0; i < 5; i++) expect((await program.ask("a.test")).data).toEqual(["192.0.2.1"]);
  expect(await program.metric("dnsweir_log_dropped_total")).toBeGreaterThan(0);
  program.child.kill("SIGTERM");
  expect(await program.exited).toBe(0);
});

test("900 idle connections shut nobody out, even where the process may open only 512 files", async () => {
  const upstream = await startUpstream(RECORDS);
  const flags = ["--listen=127.0.0.1:0", "--admin=off", "--resolv-conf=/dev/null", `--upstream=${upstream.address}`];
  const child = spawn("sh", ["-c", 'ulimit -n 512; exec "$@"', "sh", process.execPath, MAIN, "serve", ...flags]);
  const idle: TcpClient[] = [];
  onTestFinished(() => {
    child.kill("SIGKILL");
    for (const { socket } of idle) socket.destroy();
  });
  let port = 0;
  createInterface(child.stdout).on(
    "line",
    (line) => (port ||= Number(JSON.parse(line).listen?.[0].split(":")[1] ?? 0)),
  );
  await until(() => port);
  const address = { host: "127.0.0.1", port };
  while (idle.length < 900)
    idle.push(...(await Promise.all(Array.from({ length: 100 }, () => TcpClient.connect(address)))));
  for (const tcp of [true, false])
    expect((await ask(address, `${tcp}.test`, "A", { tcp })).data).toEqual(["192.0.2.1"]);
});
