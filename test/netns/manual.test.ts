// Runs the manual's commands as they are printed, on a node in miniature. kubectl and sudo are mocks.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { ROOT, blocks } from "../support/manual.js";
import { MAIN } from "../support/proxy.js";
import { createWorld } from "./world.js";

const COMMANDS = blocks("sh", "console").flatMap(({ path, language, code }) =>
  code
    .replaceAll("\\\n", " ")
    .split("\n")
    .filter((line) => language === "sh" || line.startsWith("$ "))
    .map((line) => line.replace(/^\$ /, ""))
    .filter((line) => /(^|\| )(DNSWEIR_\w+=\S+ )*dnsweir /.test(line))
    .map((line) => [path, line]),
);

const PIHOLE_LOG = "Dec  7 23:04:53 dnsmasq[1]: query[A] db.shop.svc.cluster.local.home.net from 192.168.1.12";
const NODE_POD = {
  metadata: { name: "dnsweir-node-1", namespace: "kube-system" },
  spec: { nodeName: "one", containers: [{ name: "dnsweir" }] },
  status: { phase: "Running" },
};
const KUBECTL = `case "$*" in
  "get pods"*) echo '${JSON.stringify({ items: [NODE_POD] })}' ;;
  exec*) until [ "$1" = -- ]; do shift; done; shift; exec "$@" ;;
  logs*) echo '[INFO] 10.244.0.2:5 - 1 "A IN a.com.cluster.local. udp 40 false 512" NXDOMAIN qr,aa,rd 133 0.0001s' ;;
  *configmap*) printf 'kind: ConfigMap\\ndata:\\n  Corefile: |\\n'; sed 's/^/    /' ${ROOT}/test/unit/modes/nodelocal/fixtures/stock.corefile ;;
  apply*) grep -q dnsweir ;;
  *) exit 2 ;;
esac`;

async function createHost() {
  const { node, directory } = await createWorld();
  for (const [name, script] of Object.entries({
    dnsweir: `exec ${process.execPath} ${MAIN} "$@"`,
    sudo: 'exec "$@"',
    kubectl: KUBECTL,
  })) {
    writeFileSync(join(directory, name), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  }
  node.sh(`mkdir /run/upper /run/work; mount -t overlay -o lowerdir=/etc,upperdir=/run/upper,workdir=/run/work none /etc
    rm -f /etc/resolv.conf; cp ${directory}/resolv.conf /etc/resolv.conf
    install -D /etc/resolv.conf /run/systemd/resolve/resolv.conf
    install -D ${ROOT}/test/fixtures/tls/ca.crt /etc/dnsweir/ca.pem
    echo 'search: home.net' >/etc/dnsweir/config.yaml
    mount -t tmpfs none /var/log; mkdir /var/log/pihole; echo '${PIHOLE_LOG}' >/var/log/pihole/pihole.log
    cp ${ROOT}/test/unit/sidecar/fixtures/workloads.yaml ${directory}/shop.yaml`);

  /** Resolves when the command has ended, or has begun to serve. */
  return async (line, cwd = directory) => {
    const env = { PATH: `${directory}:${process.env.PATH}`, HOME: directory };
    const child = spawn("nsenter", [...node.enter, "bash", "-o", "pipefail", "-c", `cd ${cwd}; ${line}`], {
      env,
      detached: true,
    });
    const run = { output: "", code: undefined as number | undefined, serving: false };
    const closed = once(child, "close").then(([code]) => (run.code = code));
    for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => (run.output += text));
    onTestFinished(async () => {
      if (run.code === undefined) process.kill(-child.pid!, "SIGKILL");
      await closed;
    });
    await expect
      .poll(() => (run.serving = run.output.includes('"serving"')) || run.code !== undefined, { timeout: 30_000 })
      .toBe(true);
    return run;
  };
}

test("the README's first screen stops a leak", async () => {
  const run = await createHost();
  const start = /npm start.*/.exec(blocks("sh")[0].code)![0];
  const [query, answer] = blocks("console")[0].code.split("\n");
  const proxy = await run(start, ROOT);
  expect((await run(query.slice(2))).output).toBe(`${answer}\n`);
  await expect.poll(() => proxy.output).toContain('"rule":"buried","action":"denied"');
});

test.each(COMMANDS)("%s: %s", async (_, line) => {
  const run = await createHost();
  if (/dnsweir (report|flush)/.test(line)) await run("dnsweir serve");
  const { code, serving, output } = await run(line);
  // These exit 1 for what they find, and this host's nameserver answers every name.
  const reportsFindings = /dnsweir (doctor|explain|report)/.test(line) && !output.includes("dnsweir: ");
  expect(serving || code === 0 || (code === 1 && reportsFindings), output).toBe(true);
});
