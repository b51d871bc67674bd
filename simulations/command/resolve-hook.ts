// A workload's imports of h5coord lead to the installation that runs it. So it needs no node_modules, which the
// users of the wheel lack, and never mixes two versions.
import type { ResolveHook } from "node:module";

/** The library, but for the two functions that would start a real coordinator and write real files. */
function withoutRealCalls(libraryUrl: string): string {
  const refusals = ["open", "connect"].map((name) => {
    const message = `This ${name} is the real one. Import ${name} from "h5coord/simulations", and give it the simulated process first`;
    return `export function ${name}() { throw new Error(${JSON.stringify(message)}); }`;
  });
  const source = [`export * from ${JSON.stringify(libraryUrl)};`, ...refusals].join("\n");
  return `data:text/javascript,${encodeURIComponent(source)}`;
}

export const resolve: ResolveHook = async (specifier, context, nextResolve) => {
  if (!/^h5coord(\/|$)/.test(specifier)) return nextResolve(specifier, context);
  const resolved = await nextResolve(specifier, { ...context, parentURL: import.meta.url });
  return specifier === "h5coord" ? { url: withoutRealCalls(resolved.url), format: "module" } : resolved;
};
