import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/{unit,scenarios,conformance,e2e}/**/*.test.ts"],
    // Most tests wait for sockets or child processes, so even two cores can run two files at once.
    maxWorkers: "100%",
    // A port that is free for TCP, or that a test has let go of for a moment, may be another process's by then.
    retry: { count: 2, condition: /EADDRINUSE|Cannot listen on/ },
    testTimeout: 30_000,
    hookTimeout: 30_000,
  },
});
