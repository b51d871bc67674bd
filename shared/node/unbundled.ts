// Each entry of the package imports this first. h5coord starts programs that lie beside its code, and loads a native
// library from there. Code that a bundler has moved would fail much later, with a message that does not say why.
import { existsSync } from "node:fs";
import { H5CoordError } from "../errors.ts";
import { programPath } from "./programs.ts";

// In a CommonJS bundle, `import.meta` is empty.
if (!import.meta.url || !existsSync(programPath("processes/local-coordinator"))) {
  throw new H5CoordError(
    "UNSUPPORTED",
    "h5coord cannot be bundled, since it starts programs from its own folder: give esbuild --external:h5coord (or mark it external in your bundler), and install h5coord where the bundle runs.",
  );
}
