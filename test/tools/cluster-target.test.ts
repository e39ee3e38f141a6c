// The cluster tests replace a cluster's DNS, so they must refuse one that they were not pointed at.
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";

async function target(current: string | undefined, named = "") {
  const directory = mkdtempSync(join(tmpdir(), "dnsweir-target-"));
  onTestFinished(() => {
    vi.unstubAllEnvs();
    rmSync(directory, { recursive: true });
  });
  const file = join(directory, "config");
  writeFileSync(file, JSON.stringify({ apiVersion: "v1", kind: "Config", "current-context": current }));
  vi.stubEnv("KUBECONFIG", current && file);
  vi.stubEnv("DNSWEIR_TEST_CONTEXT", named);
  vi.resetModules();
  return (await import("../cluster/harness/target.js")).context();
}

test("there is no default kubeconfig", async () => {
  await expect(target(undefined, "test")).rejects.toThrow("Set KUBECONFIG");
});

test.each(["production", "test-but-production", "my-kind-of-cluster"])(
  "the context %s has to be named",
  async (name) => {
    await expect(target(name)).rejects.toThrow(`DNSWEIR_TEST_CONTEXT=${name}`);
  },
);

test("a named context wins over the current one", async () => {
  expect(await target("production", "scratch")).toBe("scratch");
});

test("a test cluster's context is taken as it is", async () => {
  expect(await target("kind-dns")).toBe("kind-dns");
});
