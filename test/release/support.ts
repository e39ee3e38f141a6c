import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";

export const ROOT = join(import.meta.dirname, "../..");
export const IMAGE = "registry.example:5000/team/dnsweir";
// npm passes its own settings on to scripts, and they would point an install at this package.
const ENV = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^npm_(config_local_prefix|package|lifecycle)/.test(name)),
);

/** Resolves to standard output, and rejects if the program fails. */
export async function run([program, ...args]: string[], { cwd = ROOT, env = {} } = {}) {
  return (await promisify(execFile)(program, args, { cwd, env: { ...ENV, ...env }, maxBuffer: 1 << 24 })).stdout;
}
