// Debian's Chromium, which `.ci/tools` installs. CHROMIUM names another.
import { execFileSync } from "node:child_process";
import { chromium } from "playwright-core";

/** WebGL runs on the processor, through SwiftShader. */
export function launchChromium() {
  const executablePath =
    process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();
  return chromium.launch({
    executablePath,
    args: ["--disable-gpu", "--enable-unsafe-swiftshader", "--disable-quic"],
  });
}
