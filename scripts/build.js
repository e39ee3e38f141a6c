// Compiles the TypeScript and the suffix lists into dist/, and the socket addon into native/.
import { execFileSync } from "node:child_process";
import { chmodSync, rmSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";

const root = join(import.meta.dirname, "..");
const typescript = dirname(createRequire(import.meta.url).resolve("typescript/package.json"));
const run = (script) => execFileSync(process.execPath, [script], { cwd: root, stdio: "inherit" });

rmSync(join(root, "dist"), { recursive: true, force: true });
run(join(typescript, "bin/tsc"));
chmodSync(join(root, "dist/src/main.js"), 0o755);
run(join(root, "scripts/public-suffixes.js"));
run(join(root, "native/build.js"));
