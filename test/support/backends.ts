// The two ways in which a change runs, for tests of the API that hold for both.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { connect, open } from "../../client/index.ts";
import { checkedFile, checkedPath } from "./checked-file.ts";
import { memoryFile } from "./memory-file.ts";
import { scratchFolder } from "./scratch.ts";

let filesMade = 0;

/** In the client, on strict blocks that run every update twice, as a conflict would. */
async function inMemory(bytes?) {
  const { file, blocks } = await memoryFile(bytes, { rerun: true, path: `/${++filesMade}.h5` });
  return {
    file,
    /** Any change makes it another. */
    revision: async () => blocks.seq,
    allocatedBytes: async () => blocks.allocatedBytes,
    check: () => checkedFile(blocks),
  };
}

/** On disk, where the engine of the test file's local coordinator runs all single changes but heavy ones. */
async function inEngine(bytes?) {
  const path = join(scratchFolder(), "test.h5");
  if (bytes) writeFileSync(path, bytes);
  const client = await connect("local");
  onTestFinished(() => client.close());
  const file = await open(path, "a", { coordinator: client, durability: "process" });
  onTestFinished(() => file.close());
  expect(file.binding.file.blocks.hasEngine).toBe(true);
  const status = async () => (await client.status()).files.find((each) => each.path === path);
  const check = () => file.flush().then(() => checkedPath(path));
  return {
    file,
    // A refusal commits its receipt, and may have moved the end that the superblock holds.
    async revision() {
      const { bytes, extents } = await check();
      const used = extents.filter(({ address }) => address > 0);
      return used.map(({ address, size }) => bytes.toString("hex", address, address + size)).join();
    },
    allocatedBytes: async () => (await status()).space.live,
    check,
  };
}

function withChecks(start) {
  return async (bytes?) => {
    const { check, ...opened } = await start(bytes);
    /** The file's bytes, once `check` has passed them. In a file of our own making, no space may have leaked. */
    const checked = async () => {
      const result = await check();
      if (!bytes) expect(result.usedBytes, "bytes in use").toBe(await opened.allocatedBytes());
      return result.bytes;
    };
    return { ...opened, checked };
  };
}

/** For `describe.each`. Each function opens a new file, or a copy of the given bytes, until the test ends. */
export const BACKENDS = [
  ["in memory", withChecks(inMemory)],
  ["in the engine", withChecks(inEngine)],
] as const;
