import { availableParallelism } from "node:os";
import { defineConfig } from "vitest/config";

const suites = ["interop", "cluster", "system"];
const common = {
  testTimeout: 120_000,
  hookTimeout: 120_000,
  setupFiles: ["test/support/setup.ts"],
};

export default defineConfig({
  test: {
    // Tests spend much of their time waiting for other processes.
    maxWorkers: Math.max(2, availableParallelism() - 1),
    projects: [
      {
        test: {
          ...common,
          name: "main",
          include: ["test/**/*.test.ts"],
          exclude: [...suites, "opt-in"].map((name) => `test/${name}/**`),
        },
      },
      ...suites.map((name) => ({ test: { ...common, name, include: [`test/${name}/**/*.test.ts`] } })),
      { test: { ...common, name: "opt-in", include: ["test/opt-in/*.test.ts"] } },
    ],
  },
});
