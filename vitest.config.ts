import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/{unit,scenarios,conformance,e2e,simulation}/**/*.test.ts"],
    // Most tests wait for sockets or child processes, so even two cores can run two files at once.
    maxWorkers: "100%",
    testTimeout: 30_000,
    hookTimeout: 30_000,
  },
});
