// The script of the chart's second container. test/cluster runs it in the image, with BusyBox.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, readFileSync, renameSync, rmSync, utimesSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";

const SCRIPT = join(import.meta.dirname, "../../manifests/chart/files/follow-resolv-conf.sh");
const PATIENCE = { timeout: 15_000 };
const A = "nameserver 10.0.0.1\nsearch a.example\n";
const B = "nameserver 10.0.0.2\nsearch b.example\n";
const STUB = "nameserver 127.0.0.53\nsearch a.example\n";

/** The candidates are `resolved` and `etc`. All files are equally old, but for the one named `newer`. */
function follow(files: Record<string, string>, { newer = "", env = {} } = {}) {
  const cwd = mkdtempSync(join(tmpdir(), "dnsweir-follow-"));
  const replace = (name, text) => {
    writeFileSync(join(cwd, "next"), text);
    renameSync(join(cwd, "next"), join(cwd, name));
  };
  for (const [name, text] of Object.entries(files)) {
    replace(name, text);
    if (name !== newer) utimesSync(join(cwd, name), 1000, 1000);
  }
  const child = spawn("sh", [SCRIPT, "pod", "copy", "resolved", "etc"], { cwd, env: { ...process.env, ...env } });
  let log = "";
  child.stdout.on("data", (text) => (log += text));
  onTestFinished(async () => {
    child.kill();
    await once(child, "exit");
    rmSync(cwd, { recursive: true });
  });
  const copy = () => existsSync(join(cwd, "copy")) && readFileSync(join(cwd, "copy"), "utf8");
  return { replace, copy: () => expect.poll(copy, PATIENCE), log: () => expect.poll(() => log, PATIENCE) };
}

test.each([
  ["etc", { etc: "# by hand\r\nnameserver 10.0.0.1\r\nsearch old\r\nsearch a.example. a.example\r\noptions edns0" }],
  ["resolved", { etc: STUB, resolved: A }],
  ["etc", { etc: A, resolved: "nameserver 10.9.9.9\n" }],
])("it follows %s, which kubelet's copy was made from", async (source, files) => {
  const { replace, copy } = follow({ pod: A, ...files });
  await copy().toBe(A);
  replace(source, B);
  await copy().toBe(B);
});

test("a file that changed before the container started is followed all the same", async () => {
  await follow({ pod: A, etc: B }, { newer: "etc" }).copy().toBe(B);
});

test("where kubelet uses some other file, the pod's stays in force, and the log gives the cure", async () => {
  const { copy, log } = follow({ pod: A, etc: B });
  await copy().toBe(A);
  await log().toContain("node.resolvConf");
});

test("the pod's dnsConfig is added, as kubelet adds it", async () => {
  const pod = "nameserver 10.0.0.1\nnameserver 10.0.0.9\nsearch a.example own.example\n";
  const { replace, copy } = follow({ pod, etc: A }, { env: { NAMESERVERS: "10.0.0.9", SEARCHES: "own.example" } });
  await copy().toBe(pod);
  replace("etc", B);
  await copy().toBe("nameserver 10.0.0.2\nnameserver 10.0.0.9\nsearch b.example own.example\n");
});
