// Compiles the socket addon with the system's C compiler and the headers that ship with Node.js.
// Where that cannot be done, dnsweir serves through node:dgram, so this fails only with --required.
import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, renameSync } from "node:fs";
import { dirname, join } from "node:path";

const here = import.meta.dirname;
const target = process.env.DNSWEIR_ADDON ?? join(here, "sockets.node");
const words = (text) => text?.split(/\s+/).filter(Boolean) ?? [];

function build() {
  if (process.platform !== "linux") throw new Error("it is written for Linux");
  const prefixes = [process.env.npm_config_nodedir, dirname(dirname(process.execPath))].filter(Boolean);
  const headers = prefixes.map((prefix) => join(prefix, "include/node")).find((at) => existsSync(join(at, "uv.h")));
  if (!headers) throw new Error(`Node.js's headers are not under ${prefixes.join(" or ")}`);
  const sources = readdirSync(here).filter((file) => file.endsWith(".c"));
  const [compiler, ...flags] = [...words(process.env.CC || "cc"), "-O2", ...words(process.env.CFLAGS)];
  const draft = `${target}.${process.pid}`;
  flags.push("-Wall", "-Wextra", "-shared", "-fPIC", "-fstack-protector-strong", "-isystem", headers, "-o", draft);
  execFileSync(compiler, [...flags, ...sources], { cwd: here, stdio: "inherit" });
  // A rename leaves a running process's copy intact.
  renameSync(draft, target);
}

try {
  build();
} catch (error) {
  console.error(`dnsweir: the socket addon was not built: ${error.message}`);
  console.error(
    "dnsweir: node:dgram will serve instead. For the fast path, install a C compiler and run `npm rebuild`.",
  );
  if (process.argv.includes("--required")) process.exitCode = 1;
}
