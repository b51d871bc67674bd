import { expect, test } from "vitest";
import { runCli } from "../support/serve.ts";
import { clientOf, startServer } from "./support.ts";

test("the shell shares a space with Node", async () => {
  const server = await startServer();
  const env = { H5COORD_URL: server.url, H5COORD_TOKEN: server.token };
  const run = async (...line) => {
    const { stdout, stderr } = await runCli(["space", ...line], { env });
    return stdout || stderr;
  };
  const ids = await (await clientOf(server)).space("ids");
  expect(await ids.allocate(10)).toBe(0);
  const starts = await Promise.all([run("allocate", "ids", "100"), run("allocate", "ids", "100")]);
  expect(starts.sort()).toEqual(["10\n", "110\n"]);
  expect(await run("free", "ids", "3", "1")).toBe("");
  expect(await run("free", "ids", "3", "1")).toContain("[INVALID_EXTENT]");
  expect(await run("allocate", "ids")).toBe("3\n");
  expect(await run("eoa", "ids")).toBe("210\n");
  expect(await run("delete", "ids")).toBe("");
  await expect(ids.allocate(1)).rejects.toMatchObject({ code: "NOT_FOUND" });
});
