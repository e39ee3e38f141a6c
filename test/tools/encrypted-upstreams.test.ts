import { createSocket } from "node:dgram";
import { once } from "node:events";
import net from "node:net";
import { describe, expect, onTestFinished, test } from "vitest";
import { tlsPath } from "../fixtures/tls/index.js";
import { freePort, launch, scratchFile, serve, until } from "./peers.js";

const [CERT, KEY] = [tlsPath("server.crt"), tlsPath("server.key")];

/** Each serves one protocol on `port`, and gives every name under example.com 192.0.2.1. */
const PEERS = {
  async unbound(protocol, port) {
    const config = `server:
      interface: 127.0.0.1@${port}
      ${protocol}-port: ${port}
      tls-service-pem: "${CERT}"
      tls-service-key: "${KEY}"
      username: ""
      chroot: ""
      pidfile: ""
      use-syslog: no
      module-config: iterator
      local-zone: . refuse
      local-zone: example.com redirect
      local-data: "example.com 60 A 192.0.2.1"
    `;
    return launch("unbound", ["-d", "-c", scratchFile("unbound.conf", config)], /start of service/);
  },
  async dnsdist(protocol, port) {
    const config = `
      setSecurityPollSuffix("")
      setLocal("127.0.0.1:${await freePort()}")
      ${protocol === "tls" ? "addTLSLocal" : "addDOHLocal"}("127.0.0.1:${port}", "${CERT}", "${KEY}")
      addAction(AllRule(), SpoofAction("192.0.2.1"))
    `;
    return launch(
      "dnsdist",
      ["--supervised", "--disable-syslog", "-C", scratchFile("dnsdist.conf", config)],
      /No downstream servers/,
    );
  },
};

/** Passes TCP on to `port`, and keeps what each connection sent. */
async function tap(port: number) {
  const sent = [];
  const server = net.createServer((near) => {
    const far = net.connect(port, "127.0.0.1");
    const index = sent.push("") - 1;
    near.on("data", (chunk) => (sent[index] += chunk.toString("latin1")));
    near
      .on("error", () => far.destroy())
      .pipe(far)
      .on("error", () => near.destroy())
      .pipe(near);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  return { sent, port: (server.address() as any).port };
}

describe.each(
  Object.keys(PEERS).flatMap((peer) => [
    [peer, "tls"],
    [peer, "https"],
  ]),
)("%s over %s", (peer, protocol) => {
  const url = (place, name = "") => `${protocol}://${place}${protocol === "https" ? "/dns-query" : ""}${name}`;
  const trust = ["--tls-ca", tlsPath("ca.crt")];

  test("answers 150 queries at once on one encrypted connection, and again after it restarts", async () => {
    const port = await freePort();
    const server = await PEERS[peer](protocol, port);
    const wire = await tap(port);
    const proxy = await serve(["--upstream", url(`127.0.0.1:${wire.port}`, "#dns.test"), ...trust]);
    const names = Array.from({ length: 150 }, (_, i) => `secret-${i}.example.com`);
    const replies = await Promise.all(names.map((name) => proxy.ask(name)));
    expect(replies.map(({ answers }) => [answers[0]?.name, answers[0]?.data])).toEqual(
      names.map((name) => [name, "192.0.2.1"]),
    );
    expect(wire.sent).toHaveLength(1);
    expect(wire.sent[0]).not.toContain("secret-");

    server.child.kill("SIGKILL");
    await server.closed;
    await PEERS[peer](protocol, port);
    expect((await proxy.ask("later.example.com")).answers).toMatchObject([{ data: "192.0.2.1" }]);
  });

  test("is found by a host name", async () => {
    const port = await freePort();
    await PEERS[peer](protocol, port);
    const proxy = await serve(["--upstream", url(`localhost:${port}`), ...trust]);
    expect((await proxy.ask("a.example.com")).answers).toMatchObject([{ data: "192.0.2.1" }]);
  });

  test("with a certificate that is not trusted, gives SERVFAIL and a reason, and nothing goes out in plain text", async () => {
    const port = await freePort();
    await PEERS[peer](protocol, port);
    const wire = await tap(port);
    const datagrams = [];
    const plain = createSocket("udp4", (message) => datagrams.push(message)).bind(wire.port, "127.0.0.1");
    onTestFinished(() => void plain.close());
    const proxy = await serve(["--upstream", url(`127.0.0.1:${wire.port}`), "--tls-ca", tlsPath("other-ca.crt")]);
    expect((await proxy.ask("secret.example.com")).rcode).toBe("SERVFAIL");
    await until(() => /certificate/.test(proxy.output));
    expect(datagrams).toEqual([]);
    expect(wire.sent.join("")).not.toContain("secret");
  });
});
