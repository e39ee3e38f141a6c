// The three commands of sidecar injection, as the built program.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { request } from "node:https";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { json } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { ask, startUpstream, until } from "../support/dns.js";
import { MAIN, runProgram, scratchDirectory } from "../support/proxy.js";
import { podOf, reviewOf } from "../unit/sidecar/support.js";

function start(...args) {
  const child = spawn(process.execPath, [MAIN, ...args], { env: {}, stdio: ["ignore", "pipe", "inherit"] });
  const exited = once(child, "exit").then(([code]) => code);
  onTestFinished(() => void child.kill("SIGKILL"));
  const lines: any[] = [];
  createInterface(child.stdout).on("line", (line) => lines.push(JSON.parse(line)));
  const logged = async (message) => {
    await until(() => lines.some(({ msg }) => msg === message), message, 20_000);
    return lines.find(({ msg }) => msg === message);
  };
  return { child, exited, logged };
}

const SEARCH = "search shop.svc.k8s.test svc.k8s.test k8s.test home.test\noptions ndots:5\n";

/** A sidecar in the namespace shop. Its one server is both cluster DNS and the upstream. */
async function startInShop(...flags) {
  const server = await startUpstream({
    "kubernetes.default.svc.k8s.test": ["A 10.96.0.1"],
    "default.svc.k8s.test": [],
    "shop.svc.k8s.test": [],
    "worker.jobs": ["A 203.0.113.10"],
  });
  const [original, shared] = ["original", "shared"].map((name) => join(scratchDirectory(), name));
  writeFileSync(original, `nameserver ${server.host}\n${SEARCH}`);
  const servers = [`--cluster-dns=${server.address}`, `--upstream=${server.address}`];
  const files = [`--resolv-conf=${original}`, `--write=${shared}`];
  const sidecar = start("sidecar", "--listen=127.0.0.1:0", "--admin=off", ...servers, ...files, ...flags);
  const port = Number((await sidecar.logged("serving")).listen[0].split(":")[1]);
  return { ...sidecar, server, shared, ask: (name) => ask({ host: "127.0.0.1", port }, name) };
}

test("sidecar writes the app's resolv.conf, and takes the cluster domain from its search list", async () => {
  const sidecar = await startInShop("--shortcut=answer");
  expect(readFileSync(sidecar.shared, "utf8")).toBe(`${SEARCH}nameserver 127.0.0.1\n`);
  expect((await sidecar.ask("worker.jobs.shop.svc.k8s.test")).data).toEqual(["worker.jobs", "203.0.113.10"]);
  sidecar.child.kill("SIGTERM");
  expect(await sidecar.exited).toBe(0);
});

test("by default, a host of a Service that is not deployed is missing, and does not become a public name", async () => {
  const sidecar = await startInShop();
  expect(await sidecar.ask("worker.jobs.shop.svc.k8s.test")).toMatchObject({ rcode: "NXDOMAIN", data: [] });
  expect(sidecar.server.names.filter((name) => !name.endsWith(".k8s.test"))).toEqual([]);
});

test("sidecar keeps its deny rules while its config file is blank", async () => {
  const upstream = await startUpstream({ "ads.example": ["A 203.0.113.10"] });
  const [original, shared, config] = ["original", "shared", "config"].map((name) => join(scratchDirectory(), name));
  writeFileSync(original, `nameserver ${upstream.host}\n`);
  writeFileSync(config, "deny: ads.example\n");
  const servers = [`--cluster-dns=${upstream.address}`, `--upstream=${upstream.address}`];
  const files = [`--resolv-conf=${original}`, `--write=${shared}`, `--config=${config}`];
  const { child, logged } = start("sidecar", "--listen=127.0.0.1:0", "--admin=off", ...servers, ...files);
  const port = Number((await logged("serving")).listen[0].split(":")[1]);

  writeFileSync(config, "");
  child.kill("SIGHUP");
  expect((await logged("the new config is wrong: the old one stays in force")).reason).toContain("is empty");
  expect((await ask({ host: "127.0.0.1", port }, "ads.example")).data).toEqual([]);
});

test("injector is unready until its configuration exists, and then serves a certificate that it published", async () => {
  let configuration;
  const api = createServer(async (incoming, response) => {
    if (incoming.method === "PUT") configuration = await json(incoming);
    response.writeHead(configuration ? 200 : 404).end(JSON.stringify(configuration ?? { message: "not found" }));
  });
  await once(api.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void api.close());
  const kubeconfig = join(scratchDirectory(), "kubeconfig");
  writeFileSync(
    kubeconfig,
    JSON.stringify({
      "current-context": "test",
      contexts: [{ name: "test", context: { cluster: "test" } }],
      clusters: [{ name: "test", cluster: { server: `http://127.0.0.1:${api.address().port}` } }],
    }),
  );
  const ports = ["--listen=127.0.0.1:0", "--admin=127.0.0.1:0", "--drain=0"];
  const { child, exited, logged } = start("injector", "--webhook-config=hook", `--kubeconfig=${kubeconfig}`, ...ports);
  const { port, adminPort } = await logged("injector listening");
  const ready = async () => (await fetch(`http://127.0.0.1:${adminPort}/ready`)).status;

  expect((await logged("cannot refresh the certificate; trying on")).problem).toContain("404");
  expect(await ready()).toBe(503);
  configuration = { webhooks: [{ clientConfig: { service: { name: "hook", namespace: "dns" } } }] };
  await logged("serving a new certificate");
  expect(await ready()).toBe(200);

  const ca = atob(configuration.webhooks[0].clientConfig.caBundle);
  const sent = request({ host: "127.0.0.1", port, servername: "hook.dns.svc", ca, method: "POST", path: "/inject" });
  const [response] = await once(sent.end(JSON.stringify(reviewOf(podOf()))), "response");
  expect(await json(response)).toMatchObject({ response: { allowed: true, patchType: "JSONPatch" } });
  child.kill("SIGTERM");
  expect(await exited).toBe(0);
});

test("inject reads standard input, and warns apart from its output", async () => {
  const input = JSON.stringify(podOf({}, { annotations: { "dnsweir/shortcut": "yes" } }));
  const { code, stdout, stderr } = await runProgram(["inject", "-f", "-", "--image", "example.com/d:1"], { input });
  expect(code).toBe(0);
  expect(JSON.parse(stdout).spec.initContainers[0].image).toBe("example.com/d:1");
  expect(stderr).toContain('Pod "app-": annotation dnsweir/shortcut: "yes" is not');
});

test.each([
  [["inject"], "", "-f FILE"],
  [["inject", "-f", "-", "-f", "missing.yaml"], JSON.stringify(podOf()), "missing.yaml: there is no such file"],
  [["inject", "-f", "-"], Buffer.from("kind: Pod\nname: caf\xe9\n", "latin1"), "line 2: this is not UTF-8"],
  [["injector"], "", "needs a certificate"],
  [["injector", "--listen=8443"], "", "such as :8443"],
])("%j exits 2 with the cause, and prints nothing", async (args, input, cause) => {
  expect(await runProgram(args, { input })).toEqual({ code: 2, stdout: "", stderr: expect.stringContaining(cause) });
});
