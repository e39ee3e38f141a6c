import { existsSync, readFileSync, readdirSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, inject, test } from "vitest";
import { VERSION } from "../../src/base/version.js";
import { ask } from "../support/dns.js";
import { scratchDirectory } from "../support/proxy.js";
import { freePort, launch, recorder } from "../tools/peers.js";
import { IMAGE, ROOT, run } from "./support.js";

const RELEASE = inject("release");
const NAME = `dnsweir-${VERSION}-linux-${process.arch}`;
const [TARBALL, SBOM, NPM, CHART] = [
  `${NAME}.tar.gz`,
  `${NAME}.cdx.json`,
  `dnsweir-${VERSION}.tgz`,
  `dnsweir-chart-${VERSION}.tgz`,
].map((file) => join(RELEASE, file));

async function unpack(...archives) {
  const directory = scratchDirectory();
  for (const archive of archives) await run(["tar", "-xf", archive, "-C", directory]);
  return directory;
}

/** Checks that the command answers a query, and returns its log. */
async function logOfServing(command, flags = [], env = {}) {
  const [port, upstream] = [await freePort(), await recorder()];
  const place = ["--listen", `127.0.0.1:${port}`, "--upstream", `127.0.0.1:${upstream.port}`, "--admin", "off"];
  const running = await launch(command, ["serve", ...place, "--resolv-conf", "/dev/null", ...flags], /"serving"/, env);
  expect((await ask({ host: "127.0.0.1", port }, "a.example.com")).answers).toMatchObject([{ data: "192.0.2.1" }]);
  return running.output;
}

test("SHA256SUMS covers every other file", async () => {
  const checked = await run(["sha256sum", "--check", "--strict", "SHA256SUMS"], { cwd: RELEASE });
  const files = readdirSync(RELEASE).filter((file) => file !== "SHA256SUMS");
  expect(files).toHaveLength(5);
  expect(checked.trim().split("\n").sort()).toEqual(files.map((file) => `${file}: OK`).sort());
});

test("the tarball serves through a link with nothing on PATH, and the SBOM lists what it holds", async () => {
  const directory = await unpack(TARBALL);
  const [program, link] = [join(directory, NAME, "lib/dnsweir"), join(directory, "dnsweir")];
  symlinkSync(join(NAME, "bin/dnsweir"), link);
  await logOfServing(link, ["--sockets", "native", "--workers", "2"], { PATH: "/nonexistent" });
  expect(readdirSync(join(program, "native/bpf"))).toEqual(["loader.node", "program.bin"]);
  expect(readFileSync(join(directory, NAME, "share/doc/dnsweir/third-party/node/LICENSE"), "utf8")).toContain(
    "Node.js",
  );

  // Each command's code and its dependencies are loaded only when it is asked for.
  const commands = [...(await run([link, "--help"])).matchAll(/^ {2}([a-z-]+) /gm)].map(([, name]) => name);
  expect(commands).toContain("analyze");
  for (const name of commands) expect(await run([link, name, "--help"])).toContain("Usage");

  const shipped = readdirSync(program, { recursive: true, encoding: "utf8" })
    .filter((file) => /node_modules\/(@[^/]+\/)?[^/]+\/package\.json$/.test(file))
    .map((file) => JSON.parse(readFileSync(join(program, file), "utf8")))
    .map(({ name, version }) => `${name} ${version}`);
  const listed = JSON.parse(readFileSync(SBOM, "utf8")).components.map(({ name, version }) => `${name} ${version}`);
  expect(shipped).toContainEqual(expect.stringMatching(/^pino /));
  expect(listed).toEqual(expect.arrayContaining([...shipped, `node ${process.versions.node}`]));
});

test("nothing names the checkout, the build's directory or the registry", async () => {
  const registry = new URL(await run(["npm", "config", "get", "registry"])).host;
  // Other projects' files are as they published them.
  const own = ["--exclude=node", "--exclude-dir=node_modules", "--exclude-dir=third-party"];
  const patterns = [ROOT, "/tmp/tmp.", registry].flatMap((text) => ["-e", text]);
  const found = run(["grep", "-rlF", ...own, ...patterns, await unpack(TARBALL, NPM, CHART), SBOM]);
  await expect(found).rejects.toMatchObject({ code: 1, stdout: "" });
});

test("the chart renders with the release's image", async () => {
  const rendered = await run(["helm", "template", "dnsweir", CHART, "--namespace", "kube-system"]);
  expect(rendered).toContain(`${IMAGE}:${VERSION}`);
  expect(rendered).not.toContain("localhost/dnsweir");
});

test("the npm package has the fast path with no script run, and a cure that works on another architecture", async () => {
  const prefix = scratchDirectory();
  await run(["npm", "install", "--global", "--prefix", prefix, "--prefer-offline", "--ignore-scripts", NPM]);
  const [command, installed] = [join(prefix, "bin/dnsweir"), join(prefix, "lib/node_modules/dnsweir")];
  const addon = join(installed, "native/sockets.node");
  await logOfServing(command, ["--sockets", "native"]);
  expect(existsSync(join(installed, "native/bpf/program.bin"))).toBe(true);

  const { ino } = statSync(addon);
  await run(["npm", "run", "install"], { cwd: installed });
  expect(statSync(addon).ino).toBe(ino);

  const [MACHINE_OFFSET, S390] = [18, 22];
  const foreign = readFileSync(addon);
  foreign.writeUInt16LE(S390, MACHINE_OFFSET);
  writeFileSync(addon, foreign);
  const [, cure] = /node:dgram serves.*run `(.*?)`/.exec(await logOfServing(command))!;
  await run(["sh", "-c", cure], { cwd: "/" });
  await logOfServing(command, ["--sockets", "native"]);
});

test.each([
  ["a library that a bare system lacks", "libuv.so.1", "UV_1", /needs libuv\.so\.1, which a bare system lacks/],
  ["a newer glibc", "libm.so.6", "GLIBC_2.38", /needs GLIBC_2\.38, and a release promises to run with GLIBC_2\.34/],
])("a binary that needs %s is refused", async (_, library, version, message) => {
  const script = `
    echo 'void f(void) {}' | cc -shared -xc - -o lib.so -Wl,-soname,${library},--version-script=<(echo '${version} { f; };')
    echo 'void f(void); void g(void) { f(); }' | cc -shared -xc - -xnone lib.so -o binary
    die() { echo "$*" >&2; exit 1; }
    source "$0/scripts/release/binaries.sh"
    check_portable binary ''`;
  await expect(run(["bash", "-ec", script, ROOT], { cwd: scratchDirectory() })).rejects.toMatchObject({
    stderr: expect.stringMatching(message),
  });
});
