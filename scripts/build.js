// Builds the library into dist/src, the command into dist/dnsweir.cjs, and the socket addon into native/.
import { spawnSync } from "node:child_process";
import { chmodSync, rmSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { buildSync } from "esbuild";

const root = join(import.meta.dirname, "..");
const command = join(root, "dist/dnsweir.cjs");
const typescript = dirname(createRequire(import.meta.url).resolve("typescript/package.json"));

function run(script) {
  if (spawnSync(process.execPath, [script], { cwd: root, stdio: "inherit" }).status !== 0) process.exit(1);
}

rmSync(join(root, "dist"), { recursive: true, force: true });
run(join(typescript, "bin/tsc"));
run(join(root, "scripts/public-suffixes.js"));

// One CommonJS file starts in about half the time of the modules, and in less memory: importing one of Node's own
// modules as an ES module loads all that it could export. A dynamic import still runs only when it is reached.
buildSync({
  entryPoints: [join(root, "dist/src/main.js")],
  outfile: command,
  bundle: true,
  // Serving needs pino and lru-cache at once, and finding their files costs more than running them.
  external: ["dns2", "yaml"],
  platform: "node",
  target: "node20",
  format: "cjs",
  // Also puts each named offset's value in its place.
  minifySyntax: true,
  minifyWhitespace: true,
  lineLimit: 200,
  supported: { "dynamic-import": false },
  define: { "import.meta.dirname": "__dirname", "import.meta.url": "__filename" },
  logLevel: "warning",
});
chmodSync(command, 0o755);
run(join(root, "native/build.js"));
