// The same queries, as each resolver records them.
import { copyFileSync, readFileSync, readdirSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname } from "node:path";
import packet from "dns-packet";
import { expect, test } from "vitest";
import { analyze, analyzeFile, fileOf, members } from "./logs.js";

const { Database } = createRequire(import.meta.url)("node-sqlite3-wasm");
const NODE = "192.168.1.12";
const MISSING = members("db", "db-headless", "shop-a");
const HOST = "db-1.home.net";
const EXPECTED = { queries: 19, leaked: 18, stoppedByConfig: 18, unreadable: 0, options: { relay: [`${NODE}/32`] } };

const unbound = (prefix: string, tags: (string | undefined)[]) =>
  [...MISSING, HOST].flatMap((name) => [
    ...(tags[0] ? [`${prefix} ${tags[0]}: ${NODE} ${name}. A IN`] : []),
    ...(tags[1]
      ? [`${prefix} ${tags[1]}: ${NODE} ${name}. A IN ${name === HOST ? "NOERROR" : "NXDOMAIN"} 0.000000 1 155`]
      : []),
  ]);

test.each([
  ["[1798229032] unbound[4865:0]", ["info", "info"]],
  ["Dec 25 20:03:52 unbound[4928:a]", ["query", "reply"]],
  ["Dec 25 20:03:52 pfSense unbound[4928]: [4928:1]", [undefined, "info"]],
  ['<30>1 2026-01-01T00:00:00+00:00 fw unbound 4928 - [meta sequenceId="1"] [4928:0]', ["info", "info"]],
])("Unbound: %s %j", async (prefix, tags) => {
  const start = `${prefix} info: start of service (unbound 1.17.1).`;
  expect(await analyze([start, ...unbound(prefix, tags)])).toMatchObject(EXPECTED);
});

function adguard(name: string, address?: string, Result = {}) {
  const answers = address ? [{ type: "A", name, data: address } as const] : [];
  const reply = packet.encode({ type: "response", flags: address ? 0 : 3, questions: [{ type: "A", name }], answers });
  return JSON.stringify({ T: "", QH: name, QT: "A", QC: "IN", Answer: reply.toString("base64"), IP: NODE, Result });
}

test("AdGuard Home, whose blocked and damaged answers say nothing", async () => {
  const [blocked, damaged, ...rest] = MISSING;
  const lines = [
    adguard(blocked, "192.168.1.2", { IsFiltered: true, Reason: 3 }),
    JSON.stringify({ QH: damaged, QT: "A", IP: NODE, Answer: "/".repeat(40) }),
    ...rest.map((name) => adguard(name)),
    adguard(HOST, "192.168.1.9"),
  ];
  expect(await analyze(lines)).toMatchObject(EXPECTED);
  const wildcard = await analyze([adguard("github.com.home.net", "192.168.1.80")]);
  expect(wildcard.search).toEqual([{ suffix: "home.net", kind: "wildcard", values: ["192.168.1.80"] }]);
});

function database(fill: (db) => void) {
  const [live, path] = [fileOf(""), fileOf("")];
  const db = new Database(live);
  db.exec("PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL");
  fill(db);
  // As a running Pi-hole has it: the rows are only in the write-ahead log.
  for (const ending of ["", "-wal"]) copyFileSync(live + ending, path + ending);
  db.close();
  return path;
}

test("Pi-hole's database, which stays as it is", async () => {
  const path = database((db) => {
    db.exec(
      "CREATE TABLE stored (type, status, domain, client, reply_type); CREATE VIEW queries AS SELECT * FROM stored",
    );
    const add = (name, status, reply) =>
      db.run("INSERT INTO stored VALUES (1, ?, ?, ?, ?)", [status, name, NODE, reply]);
    // The first is blocked, and so has an address.
    for (const [i, name] of MISSING.entries()) add(name, i === 0 ? 1 : 2, i === 0 ? 4 : 2);
    add(HOST, 3, 4);
    add("hidden", 2, 4);
  });
  const state = () => [readdirSync(dirname(path)), readFileSync(path, "hex"), readFileSync(`${path}-wal`, "hex")];
  const before = state();
  expect(await analyzeFile(path)).toMatchObject({ ...EXPECTED, files: [{ formats: ["pihole-db"] }] });
  expect(state()).toEqual(before);
});

test("an old database has no replies, and another database no queries", async () => {
  const old = database((db) =>
    db.exec(
      "CREATE TABLE queries (type, status, domain, client); INSERT INTO queries VALUES (2, 2, 'a.com.lan', '::1')",
    ),
  );
  expect(await analyzeFile(old)).toMatchObject({ leaked: 1 });
  const gravity = await analyzeFile(database((db) => db.exec("CREATE TABLE gravity (domain)")));
  expect(gravity.files[0].error).toContain("pihole-FTL.db");
  expect((await analyze(`SQLite format 3\0${"x".repeat(4096)}`)).files[0].error).toContain("not a database");
});
