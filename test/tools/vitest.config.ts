import { defineConfig } from "vitest/config";

// Tests that need other programs on PATH. .ci/run installs them.
export default defineConfig({
  test: { include: ["test/tools/**/*.test.ts"], testTimeout: 90_000, hookTimeout: 90_000, fileParallelism: false },
});
