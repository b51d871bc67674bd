// The public names of the built package, read from its declaration files.
import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

export const project = fileURLToPath(new URL("../..", import.meta.url));

const STATEMENT =
  /^(\/\*\*(?:(?!\*\/)[^])*\*\/\n)?((?:export|import|declare|type|interface) .*(?:\n[ })\]>].*)*)/gm;
const DECLARED = /^(?:export )?(?:declare )?(?:abstract )?(?:class|interface|type|function|const) (\w+)/;
const LISTED = /^(export|import) (?:type )?\{([^}]*)\}(?: from "(.*)")?/;

/** Each name that a module exports, with its doc comment, its declaration and the names that are known there. */
function exportsOf(path) {
  const known = new Map();
  const exported = new Map();
  const inModule = (specifier) => exportsOf(join(dirname(path), specifier.replace(/\.ts$/, ".d.ts")));
  for (const [, doc, text] of readFileSync(path, "utf8").matchAll(STATEMENT)) {
    const [, everything] = /^export \* from "(.*)"/.exec(text) ?? [];
    const [, name] = DECLARED.exec(text) ?? [];
    const [, verb, list, from] = LISTED.exec(text) ?? [];
    if (everything) for (const entry of inModule(everything)) exported.set(...entry);
    else if (name) {
      const earlier = known.get(name)?.();
      known.set(name, () =>
        earlier ? { ...earlier, text: `${earlier.text}\n${text}` } : { doc, text, known },
      );
      if (text.startsWith("export")) exported.set(name, known.get(name));
    }
    if (from && !from.startsWith(".")) continue;
    for (const item of list?.match(/\w[^,]*/g) ?? []) {
      const [inner, outer = inner] = item
        .trim()
        .replace(/^type /, "")
        .split(" as ");
      const find = from ? () => inModule(from).get(inner)() : () => known.get(inner)();
      (verb === "export" ? exported : known).set(outer, find);
    }
  }
  return exported;
}

export function publicNames() {
  const { exports } = JSON.parse(readFileSync(join(project, "package.json"), "utf8"));
  return Object.entries(exports)
    .filter(([, file]) => file.endsWith(".js"))
    .flatMap(([entry, file]) =>
      [...exportsOf(join(project, file.replace(/\.js$/, ".d.ts")))]
        .sort(([a], [b]) => (a < b ? -1 : 1))
        .map(([name, find]) => ({ entry: join("h5coord", entry), name, ...find() })),
    );
}

export const bare = (text) => text.replace(/^ *(\/\*\*[^]*?\*\/|private .*|#private;)\n/gm, "");

/** The declarations that are not exported, and that programs depend on through those that are. */
export function referredTo(names) {
  const all = new Map(names.map((found) => [found.text, found]));
  for (const { text, known } of all.values()) {
    for (const word of bare(text).match(/\w+/g)) {
      const found = known.get(word)?.();
      if (found && !all.has(found.text)) all.set(found.text, found);
    }
  }
  return [...all.keys()]
    .filter((text) => !names.some((name) => name.text === text))
    .sort((a, b) => (a < b ? -1 : 1));
}
