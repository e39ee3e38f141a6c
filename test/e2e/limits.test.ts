import { spawn } from "node:child_process";
import { createSocket } from "node:dgram";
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

test.each([
  [512, 1, 900],
  [1024, 2, 1500],
])(
  "with %i files and %i workers, %i idle connections and four silent zones shut nobody out",
  async (files, workers, count) => {
    const [upstream, silent] = await Promise.all([startUpstream(RECORDS), startUpstream(() => undefined)]);
    const flags = ["--listen=127.0.0.1:0", "--admin=off", "--resolv-conf=/dev/null", `--upstream=${upstream.address}`];
    flags.push(`--workers=${workers}`, ...[0, 1, 2, 3].map((n) => `--zone=dead${n}.test=${silent.address}`));
    const child = spawn("sh", ["-c", `ulimit -n ${files}; exec "$@"`, "sh", process.execPath, MAIN, "serve", ...flags]);
    const idle: TcpClient[] = [];
    const flooder = createSocket("udp4");
    onTestFinished(() => {
      child.kill("SIGKILL");
      flooder.close();
      for (const { socket } of idle) socket.destroy();
    });
    const logs: any[] = [];
    createInterface(child.stdout).on("line", (line) => logs.push(JSON.parse(line)));
    await until(() => logs.some(({ listen }) => listen));
    const address = { host: "127.0.0.1", port: Number(logs.find(({ listen }) => listen).listen[0].split(":")[1]) };
    while (idle.length < count)
      idle.push(...(await Promise.all(Array.from({ length: 100 }, () => TcpClient.connect(address)))));
    for (let sent = 0; sent < 1200;) {
      for (let i = 0; i < 100; i++, sent++)
        flooder.send(encodeQuery(`h${sent}.dead${i % 4}.test`), address.port, address.host);
      await until(() => new Set(silent.names).size === sent);
    }
    for (const [i, tcp] of [true, false, true, false].entries())
      expect((await ask(address, `h${i}.test`, "A", { tcp })).data).toEqual(["192.0.2.1"]);
    expect(logs.filter(({ reason }) => reason === "EMFILE")).toEqual([]);
  },
);
