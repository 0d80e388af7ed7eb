import { fileURLToPath } from "node:url";
import { defineConfig } from "vitest/config";
import { SlowFirst } from "./test/support/slow-first.ts";

// The servers, kubectl and Helm spend much of their time on garbage, and on threads that look for
// work. With so many of them at once, each does better with more heap and one thread.
process.env.GOGC ??= "400";
process.env.GOMAXPROCS ??= "1";
process.env.GOMEMLIMIT ??= "1500MiB";

const source = (path: string): string =>
  fileURLToPath(new URL(`src/${path}index.ts`, import.meta.url));

const onRealServer = {
  globalSetup: "test/support/shared-plane.ts",
  testTimeout: 180_000,
  hookTimeout: 180_000,
  maxConcurrency: 4,
};

export default defineConfig({
  resolve: {
    alias: {
      "keelson/kinds": source("kinds/"),
      "keelson/zod": source("zod/"),
      "keelson/testing": source("").replace(/index.ts$/, "testing.ts"),
      keelson: source(""),
    },
  },
  test: {
    // Most tests wait more than they compute.
    maxWorkers: 5,
    // No test leaves a module changed, so a worker imports the source once and not for each file.
    isolate: false,
    execArgv: ["--max-semi-space-size=64"],
    sequence: { sequencer: SlowFirst },
    // No test may find the user's own cluster.
    env: { KUBECONFIG: "/nonexistent/kubeconfig", KUBERNETES_SERVICE_HOST: "" },
    projects: [
      {
        extends: true,
        test: { name: "unit", include: ["test/unit/**/*.test.ts"], testTimeout: 60_000 },
      },
      {
        extends: true,
        test: { ...onRealServer, name: "wire", include: ["test/wire/**/*.test.ts"] },
      },
      {
        // It needs Debian's chromium, so it is no part of `npm test`.
        extends: true,
        test: { ...onRealServer, name: "browser", include: ["test/browser/*.test.ts"] },
      },
      {
        // It needs Go and Python.
        extends: true,
        test: {
          name: "foreign",
          include: ["test/foreign/*.test.ts"],
          testTimeout: 900_000,
          hookTimeout: 900_000,
        },
      },
      {
        // Whole checks keep both cores busy for minutes, so they are no part of `npm test`.
        extends: true,
        test: {
          ...onRealServer,
          name: "checker",
          include: ["test/checker/*.test.ts"],
          testTimeout: 600_000,
        },
      },
      {
        // It takes minutes. The project `checker` runs one case for each of its operators.
        extends: true,
        test: {
          name: "corpus",
          include: ["test/corpus/*.test.ts"],
          testTimeout: 900_000,
          maxConcurrency: 3,
        },
      },
      {
        // The tests that depend on how connections behave run on Node's own agent too.
        extends: true,
        test: {
          ...onRealServer,
          name: "wire-node-agent",
          include: [
            "test/wire/{transport,client}/*.test.ts",
            "test/wire/cache/watch-faults.test.ts",
          ],
          provide: { usesNodeAgent: true },
        },
      },
    ],
  },
});
