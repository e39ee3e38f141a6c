import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { IMAGE, run } from "./support.js";

/** Builds one release for all the tests, unless TEST_RELEASE names one that was built with --image IMAGE. */
export default async function ({ provide }) {
  const scratch = mkdtempSync(join(tmpdir(), "dnsweir-release-"));
  const release = process.env.TEST_RELEASE ?? join(scratch, "a release");
  if (!process.env.TEST_RELEASE) await run(["npm", "run", "release", "--", "--image", IMAGE, release]);
  provide("release", release);
  return () => rmSync(scratch, { recursive: true });
}
