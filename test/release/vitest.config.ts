import { defineConfig } from "vitest/config";

// Needs root, a C compiler, clang, helm, mmdebstrap, dnsmasq, dig and iproute2.
export default defineConfig({
  test: {
    include: ["test/release/**/*.test.ts"],
    globalSetup: "test/release/global-setup.ts",
    testTimeout: 300_000,
    expect: { poll: { timeout: 60_000, interval: 100 } },
  },
});
