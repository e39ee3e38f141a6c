import { once } from "node:events";
import { connect } from "node:net";
import { expect, onTestFinished, test, vi } from "vitest";
import { sendText, serveHttp } from "../../../src/net/http.js";

const turn = () => new Promise((resolve) => setImmediate(resolve));

/** A server whose deadlines run on fake timers, and a client that has had one response from it. */
async function connected(handler = (_request, response): any => sendText(response, 200, "OK")) {
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
  const server = await serveHttp({ host: "127.0.0.1", port: 0 }, false, handler);
  const client = connect(server.address).on("error", () => {});
  const closed = new Promise((resolve) => client.on("close", resolve));
  onTestFinished(async () => {
    vi.useRealTimers();
    client.destroy();
    await server.close();
  });
  client.resume();
  while (vi.getTimerCount() === 0) await turn();
  return { client, closed };
}

test.each([
  ["nothing", ""],
  ["half its headers", "GET /health HTTP/1.1\r\nHost: a\r\nX-Slow: "],
  ["half its body", "GET /health HTTP/1.1\r\nHost: a\r\nContent-Length: 100\r\n\r\n"],
])("a client that has sent %s is cut after 10 s, although it keeps sending", async (_, text) => {
  const { client, closed } = await connected();
  client.write(text);
  for (let second = 0; second < 10; second++) {
    if (text) await new Promise((resolve) => client.write("a", resolve));
    await turn();
    expect(client.destroyed).toBe(false);
    vi.advanceTimersByTime(1000);
  }
  await closed;
});

test("the time that the handler takes is not held against the client", async () => {
  let reply;
  const { client } = await connected(async (_request, response) => {
    await new Promise((resolve) => (reply = resolve));
    sendText(response, 200, "OK");
  });
  client.write("GET / HTTP/1.1\r\nHost: a\r\n\r\n");
  const called = () => reply !== undefined;
  while (!called()) await turn();
  vi.advanceTimersByTime(60_000);
  reply();
  expect(String(await once(client, "data"))).toContain("200 OK");
});
