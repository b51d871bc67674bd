import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { project } from "./declarations.ts";

const docs = readdirSync(join(project, "docs"), { recursive: true, encoding: "utf8" }).filter((name) =>
  name.endsWith(".md"),
);

export const pages = ["README.md", "CONTRIBUTING.md", ...docs.map((name) => `docs/${name}`)].map((path) => ({
  path,
  text: readFileSync(join(project, path), "utf8"),
}));
