import { defineConfig } from "vitest/config";
import base from "./vitest.config.js";

// A measurement, and so no part of `npm run test:cluster`. docs/sidecar.md has the command and its results.
export default defineConfig({
  test: { ...base.test, include: ["test/cluster/sidecar.measure.ts"], testTimeout: 300_000 },
});
