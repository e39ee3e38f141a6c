import { defineConfig } from "vitest/config";

// Tests with real pods, on the throwaway cluster that KUBECONFIG names.
export default defineConfig({
  test: {
    include: ["test/cluster/**/*.test.ts"],
    globalSetup: "test/cluster/harness/global-setup.ts",
    // The files take turns, since each changes how the whole node resolves.
    fileParallelism: false,
    testTimeout: 120_000,
    hookTimeout: 120_000,
    expect: { poll: { timeout: 60_000, interval: 250 } },
  },
});
