import { createSocket } from "node:dgram";
import { once } from "node:events";
import { expect, onTestFinished, test } from "vitest";
import { settle } from "../../support/clock.js";
import { metric } from "../../support/proxy.js";

test("metric() sums the series that fit, and throws where none does", () => {
  const text = 'hits_total{rule="a",subrule="b"} 2\nhits_total{rule="b",subrule="c"} 3\nidle 0\n';
  expect([metric(text, "hits_total"), metric(text, "hits_total", { rule: "b" }), metric(text, "idle")]).toEqual([
    5, 3, 0,
  ]);
  expect(() => metric(text, "hits")).toThrow("no series hits{}");
  expect(() => metric(text, "hits_total", { rule: "c" })).toThrow('no series hits_total{rule="c"}');
});

test("settle() outlasts an exchange of any length, beside another settle()", async () => {
  const socket = createSocket("udp4").bind(0, "127.0.0.1");
  onTestFinished(() => void socket.close());
  await once(socket, "listening");
  let hops = 0;
  const send = () => socket.send("hop", socket.address().port, "127.0.0.1");
  socket.on("message", () => ++hops < 1000 && setImmediate(send));
  send();
  await Promise.race([settle(), settle()]);
  expect(hops).toBe(1000);
});
