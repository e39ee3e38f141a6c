import { expect, test } from "vitest";
import { ask, until } from "../support/dns.js";
import { startProgram } from "../support/proxy.js";
import { startPage, startWorld, walk } from "../unit/inspect/page/world.js";

const queriesIn = (logs) => logs.filter(({ msg }) => msg === "query");

async function logOf(logQueries) {
  const { address, proxy, logs } = await startPage({ logQueries }, { "example.com": ["A 192.0.2.1", "A 192.0.2.2"] });
  for (const name of ["example.com", "etcd-7"]) await walk(address, name);
  await ask(address, "example.org", "AXFR");
  await proxy.close(0);
  return queriesIn(logs);
}

test("every query has its line, with the answer's addresses", async () => {
  const lines = await logOf(true);
  expect(lines).toHaveLength(11);
  expect(lines.filter(({ addresses }) => addresses)).toMatchObject([
    { name: "example.com", addresses: ["192.0.2.1", "192.0.2.2"] },
  ]);
});

test.each([
  ["denials", ["example.com.home.net", "etcd-7.home.net", "etcd-7"]],
  ["failures", ["example.org"]],
  ["lookups", ["example.com", "etcd-7", "example.org"]],
])("%s", async (which, names) => {
  expect((await logOf(which)).map(({ name }) => name)).toEqual(names);
});

test("a lookup is one line also when its steps reach different workers, and a repeat is another", async () => {
  const { flags } = await startWorld();
  const { address, logs } = await startProgram([...flags, "--log-queries", "lookups", "--workers", "2"]);
  await walk(address, "minio.shop1");
  await until(() => queriesIn(logs).length > 0);
  expect(queriesIn(logs)[0]).toMatchObject({ name: "minio.shop1.svc.cluster.local", addresses: ["10.96.0.9"] });
  for (let i = 0; i < 2; i++) await walk(address, "minio");
  await until(() => queriesIn(logs).filter(({ lookup }) => lookup === "minio").length === 2);
  const total = () => queriesIn(logs).reduce((sum, { queries }) => sum + queries, 0);
  await until(() => total() === 4);
});
