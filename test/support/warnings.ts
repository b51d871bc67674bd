import { onTestFinished, vi } from "vitest";

/** Keeps this test's warnings from the terminal. Gives a function that tells those so far. */
export function collectWarnings() {
  const warn = vi.spyOn(process, "emitWarning").mockImplementation(() => {});
  onTestFinished(() => warn.mockRestore());
  return () => warn.mock.calls.map(([warning]) => String(warning)).join("\n");
}
