import { expect, test } from "vitest";
import { settle } from "../support/clock.js";
import { TcpClient, encodeQuery, framed, startUpstream, until, zone } from "../support/dns.js";
import { startProxy } from "../support/proxy.js";

/** `slow.test` is answered only after `release`. */
async function start() {
  let release = () => {};
  const released = new Promise<void>((resolve) => (release = resolve));
  const upstream = await startUpstream(async (query) => {
    if (query.name === "slow.test") await released;
    return zone({ "*.test": ["A 192.0.2.1"] })(query);
  });
  const dns = await startProxy({ upstream: upstream.address });
  return { dns, upstream, release, client: await TcpClient.connect(dns.address) };
}

test("pipelined queries are answered out of order", async () => {
  const { client, release } = await start();
  client.send(encodeQuery("slow.test", "A", { id: 1 }), encodeQuery("quick.test", "A", { id: 2 }));
  expect((await client.next()).id).toBe(2);
  release();
  expect((await client.next()).id).toBe(1);
});

test("a thousand pipelined queries are all answered", async () => {
  const { client } = await start();
  const ids = Array.from({ length: 1000 }, (_, i) => i + 1);
  client.send(...ids.map((id) => encodeQuery(`n${id % 300}.test`, "A", { id })));
  const replies: any[] = [];
  for (const _ of ids) replies.push(await client.next());
  expect(
    replies.filter(({ id, questions, data }) => questions[0].name !== `n${id % 300}.test` || data.length !== 1),
  ).toEqual([]);
  expect(new Set(replies.map(({ id }) => id)).size).toBe(1000);
});

test("a query may come a byte at a time", async () => {
  const { client } = await start();
  for (const byte of framed(encodeQuery("a.test"))) {
    client.socket.write(Buffer.from([byte]));
    await settle();
  }
  expect((await client.next()).data).toEqual(["192.0.2.1"]);
});

test("a client that has closed its half is answered, and then closed", async () => {
  const { client, upstream, release } = await start();
  client.socket.end(framed(encodeQuery("slow.test")));
  await until(() => upstream.names.length > 0);
  await settle();
  release();
  expect((await client.next()).data).toEqual(["192.0.2.1"]);
  await until(() => client.closed);
});

test("a broken query does not end the connection", async () => {
  const { client } = await start();
  client.send(Buffer.alloc(0), encodeQuery("a.test").subarray(0, 15), encodeQuery("a.test"));
  expect([(await client.next()).rcode, (await client.next()).rcode]).toEqual(["FORMERR", "NOERROR"]);
});

test("tcp:// upstreams share one connection", async () => {
  const upstream = await startUpstream({ "*.test": ["A 192.0.2.1"] });
  const dns = await startProxy({ upstream: `tcp://${upstream.address}` });
  const replies = await Promise.all(["a", "b", "c"].map((label) => dns.ask(`${label}.test`)));
  expect(replies.flatMap(({ data }) => data)).toHaveLength(3);
  expect(new Set(upstream.queries.map(({ transport, port }) => `${transport} ${port}`))).toEqual(
    new Set([`tcp ${upstream.queries[0].port}`]),
  );
});
