import { defineConfig } from "vitest/config";

// Vitest itself stays on this machine's Node.js, for which its compiler is installed. It forks its workers with this one.
process.execPath = process.env.ARM64_NODE!;

export default defineConfig({
  test: {
    include: ["test/{unit/wire,conformance}/**/*.test.ts"],
    setupFiles: "test/arm64/setup.ts",
    pool: "forks",
    maxWorkers: 1,
    isolate: false,
    testTimeout: 300_000,
    hookTimeout: 300_000,
  },
});
