// h5coord view
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { hostname } from "node:os";
import { dirname, join } from "node:path";
import { H5CoordError } from "../../shared/errors.ts";
import { parsePath } from "../../shared/hdf5/objects/paths.ts";
import { interruptible } from "../file-commands/interrupt.ts";
import { parseLocation } from "../file-commands/location.ts";
import { print } from "../file-commands/output.ts";
import { hubPath } from "./access.ts";
import { type Answer, serveView, type ViewOptions } from "./server.ts";

const PAGE_FILES = [
  ["", "index.html", "text/html"],
  ["page.js", "page.js", "text/javascript"],
  ["page.css", "page.css", "text/css"],
  ["licenses.txt", "licenses.txt", "text/plain"],
];

function loadPage(): Map<string, Answer> {
  const folder = join(dirname(createRequire(import.meta.url).resolve("h5coord/package.json")), "viewer/dist");
  if (!existsSync(folder))
    throw new H5CoordError("NOT_FOUND", 'This clone has not built the page yet. Run "npm run viewer" in it.');
  return new Map(
    PAGE_FILES.map(([name, file, type]) => [
      name,
      { type: `${type}; charset=utf-8`, body: readFileSync(join(folder, file)) },
    ]),
  );
}

export async function view(location: string, options: ViewOptions): Promise<void> {
  const { file, path } = await parseLocation(location);
  // The page's tree knows each object by one spelling of its path.
  const plain = path && `/${parsePath(path).names.join("/")}`;
  const place = plain === undefined ? "" : `#${new URLSearchParams({ path: plain }).toString()}`;
  const server = await serveView(file, loadPage(), options);
  const { port, token, proxy } = server;
  await interruptible(async (signal) => {
    const stopped = once(signal, "abort");
    await print([`${proxy?.href ?? `http://127.0.0.1:${port}/`}${token}/${place}\n`]);
    if (!proxy) {
      console.error(
        hubPath(process.env, port)
          ? "To see it through JupyterHub, add --proxy with the start of the hub's address, such as https://hub.example.org."
          : `From another computer, first run there: ssh -L ${port}:127.0.0.1:${port} ${hostname()}`,
      );
    }
    console.error("Ctrl-C stops it.");
    await stopped;
    await server.close();
  });
}
