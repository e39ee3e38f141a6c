// How scripts/image.sh drives each engine, seen with stand-ins for them. test/cluster builds and runs the real image.
import { spawnSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterEach, beforeEach, expect, test } from "vitest";

const SCRIPT = join(import.meta.dirname, "../../scripts/image.sh");

// Logs its call, fails if that is among FAILING, and writes its name as the archive.
const ENGINE = `#!/bin/sh
name=\${0##*/}
echo "$name $1" >>"$HOME/calls"
case ",$FAILING," in *",$name $1,"*) exit 1 ;; esac
case $1 in
  save) echo "$name $4" >"$3" ;;
  push) target=\${4#docker-archive:}; echo "$name \${target#*:}" >"\${target%%:*}" ;;
esac
`;

let home: string;

beforeEach(() => {
  home = mkdtempSync(join(tmpdir(), "dnsweir-image-"));
  mkdirSync(join(home, "bin"));
  for (const name of ["docker", "podman", "buildah"]) writeFileSync(join(home, "bin", name), ENGINE, { mode: 0o755 });
});

afterEach(() => rmSync(home, { recursive: true }));

function image(args: string[], failing: string[] = []) {
  const env = { HOME: home, INIT_CWD: home, PATH: `${home}/bin:${process.env.PATH}`, FAILING: failing.join(",") };
  return spawnSync("bash", [SCRIPT, ...args], { env, encoding: "utf8" });
}

test.each([
  ["docker", []],
  ["podman", ["docker info"]],
  ["buildah", ["docker info", "podman info"]],
])("%s builds when these fail: %j", (engine, failing) => {
  expect(image(["out put/a:b.tar"], failing).status).toBe(0);
  expect(readFileSync(join(home, "out put/a:b.tar"), "utf8")).toBe(`${engine} localhost/dnsweir:dev\n`);
  expect(readFileSync(join(home, "calls"), "utf8")).toContain(`${engine} pull\n${engine} pull\n${engine} build\n`);
});

test("a failed build leaves the last archive as it was", () => {
  writeFileSync(join(home, "image.tar"), "last");
  expect(image(["--engine=podman", "--bases", "registry", "image.tar"], ["podman build"]).status).toBe(1);
  expect(readFileSync(join(home, "image.tar"), "utf8")).toBe("last");
});

test.each([
  [[], "Name the FILE"],
  [["a.tar", "b.tar"], "Name one FILE"],
  [["bin"], "is a directory"],
  [["--engine", "kaniko", "a.tar"], "takes docker, podman or buildah"],
  [["a.tar", "--bases"], "takes registry or stand-in"],
  [["--tag=x", "a.tar"], "is not a flag"],
])("%j is refused before any engine runs", (args, message) => {
  expect(image(args)).toMatchObject({ status: 2, stderr: expect.stringContaining(message) });
  expect(existsSync(join(home, "calls"))).toBe(false);
});
