import { writeFileSync } from "node:fs";
import { constants } from "node:os";
import { join } from "node:path";
import { expect, test } from "vitest";
import { readSmallFile } from "../../shared/disk-io.ts";
import { diskError, nodeDisk } from "../../shared/node/disk.ts";
import { scratchFolder } from "../support/scratch.ts";

/** The first files that it opens fail as Node 20 reports an NFS handle whose file another host has replaced. */
function diskWithStaleFiles(count) {
  const stale = { errno: -constants.errno.ESTALE, code: "Unknown system error -116" };
  return {
    async open(path, flag) {
      const file = await nodeDisk.open(path, flag);
      if (count-- > 0) file.status = () => Promise.reject(diskError(stale, "examine", path));
      return file;
    },
  };
}

test("a record that another host replaces while it is read is read again, though not for ever", async () => {
  const path = join(scratchFolder(), "owner.json");
  writeFileSync(path, "new");
  expect(String(await readSmallFile(diskWithStaleFiles(2), path, 100))).toBe("new");
  await expect(readSmallFile(diskWithStaleFiles(Infinity), path, 100)).rejects.toMatchObject({
    code: "IO_ERROR",
    message: expect.stringContaining("another host has removed or replaced it"),
  });
});
