#!/usr/bin/env node
// The command's entry. It must run on any Node.js to name the one that is needed, so it keeps to old syntax and
// imports nothing before the check.

/** As `engines` in package.json. */
const [MAJOR, MINOR] = [20, 20];

const [major, minor] = process.versions.node.split(".").map(Number);
const needed = `Node.js ${MAJOR}.${MINOR} or later is needed, and ${process.execPath} is ${process.versions.node}`;
const cure = "Upgrade Node.js, or install a release's .deb or tarball, which brings its own";

// A reader that stops early, such as `head`, is no error: the command finishes, and keeps its exit code.
process.stderr.on("error", () => {});
process.stdout.on("error", (error: NodeJS.ErrnoException) => {
  // The other listener is a server's log, which counts the lines that it loses.
  if (error.code === "EPIPE" || process.stdout.listenerCount("error") > 1) return;
  if (process.exitCode !== 1) process.stderr.write(`dnsweir: cannot write to standard output: ${error.message}\n`);
  process.exitCode = 1;
});

if (major < MAJOR) {
  process.stderr.write(`dnsweir: ${needed}. ${cure}.\n`);
  process.exitCode = 1;
} else {
  // An earlier release of the same line may well work, and a resolver that refuses to start is an outage.
  if (major === MAJOR && minor < MINOR) process.stderr.write(`dnsweir: warning: ${needed}. ${cure}.\n`);
  void import("./main.js");
}
