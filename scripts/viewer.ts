// Builds the page of `h5coord view` into viewer/dist, unless that is up to date. Only this installs the page's packages.
import { execSync } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { build, type Plugin } from "rolldown";

const OUT = "viewer/dist";
const STAMP = `${OUT}/sources.sha256`;
const LOCK = "viewer/package-lock.json";
const INSTALLED_LOCK = "viewer/node_modules/installed-lock.json";
/** The modules that the page shares with the command. */
const SHARED_SOURCES = ["cli/view/messages.ts", "cli/file-commands/table/cells.ts"];

/** The modules of viewer/src/h5web that H5Web's packages get in place of those that they ask for. */
const STAND_INS: Partial<Record<string, string>> = {
  "@h5web/lib": "lib.ts",
  "react-error-boundary": "error-boundary.tsx",
  ndarray: "ndarray.ts",
  "ndarray-ops": "ndarray.ts",
};

const read = (path: string): string => readFileSync(path, "utf8");
const holds = (path: string, text: string): boolean => existsSync(path) && read(path) === text;

function digestOfSources(): string {
  const own = ["viewer/src", "viewer/licenses"].flatMap((folder) =>
    readdirSync(folder, { recursive: true, encoding: "utf8" }).map((name) => join(folder, name)),
  );
  const digest = createHash("sha256");
  for (const path of [...own.sort(), LOCK, ...SHARED_SOURCES, "scripts/viewer.ts"])
    if (statSync(path).isFile()) digest.update(readFileSync(path));
  return digest.digest("hex");
}

/** viewer/licenses has the texts that their packages lack. */
function licenceOf(folder: string): string {
  const { name, version } = JSON.parse(read(`${folder}/package.json`)) as Record<string, string>;
  const own = readdirSync(folder).filter((file) => /^(licen[cs]e|copying|notice)/i.test(file));
  const paths =
    own.length > 0
      ? own.map((file) => join(folder, file))
      : [`viewer/licenses/${name.replace(/^@/, "").replace("/", "-")}.txt`];
  return [`==== ${name} ${version} ====`, ...paths.map((path) => read(path).trim())].join("\n\n");
}

async function buildPage(): Promise<void> {
  const standIns: Plugin = {
    name: "stand-ins",
    resolveId(name, importer) {
      const standIn = importer?.includes("/node_modules/@h5web/") && STAND_INS[name];
      return standIn ? resolve("viewer/src/h5web", standIn) : null;
    },
  };
  const { output } = await build({
    input: "viewer/src/page.tsx",
    platform: "browser",
    plugins: [standIns],
    transform: { target: "es2023", define: { "process.env.NODE_ENV": '"production"' } },
    checks: { pluginTimings: false, moduleLevelDirective: false },
    output: { file: `${OUT}/page.js`, format: "iife", minify: true, comments: false },
  });
  const folders = new Set(
    output[0].moduleIds.flatMap(
      (id) => /^.*\/viewer\/(.*\/)?node_modules\/(@[^/]+\/)?[^/]+/.exec(id)?.[0] ?? [],
    ),
  );
  const licences = [...new Set([...folders].map(licenceOf))].sort();
  writeFileSync(
    `${OUT}/licenses.txt`,
    `The page of h5coord view holds code from these packages.\n\n${licences.join("\n\n\n")}\n`,
  );
  const styles = ["viewer/node_modules/@h5web/app/dist/styles.css", "viewer/src/page.css"];
  writeFileSync(`${OUT}/page.css`, styles.map(read).join("\n"));
  writeFileSync(`${OUT}/index.html`, read("viewer/src/index.html"));
}

function installPackages(): void {
  if (holds(INSTALLED_LOCK, read(LOCK))) return;
  // `npm pack` and `npm install` hand their own options down.
  const options =
    "--include=dev --ignore-scripts --no-audit --no-fund --dry-run=false --global=false --json=false";
  execSync(`npm ci --prefix viewer ${options}`, { stdio: ["ignore", 2, 2] });
  writeFileSync(INSTALLED_LOCK, read(LOCK));
}

const digest = digestOfSources();
if (!holds(STAMP, digest)) {
  installPackages();
  await buildPage();
  writeFileSync(STAMP, digest);
}
