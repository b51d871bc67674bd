// The operations that make and follow references.
import { pathsTo } from "../objects/referents.ts";
import { ObjectHeader } from "../structures/object-header.ts";
import { describeObject } from "./describe.ts";
import { view } from "./operation.ts";
import { packReferences, takeReference } from "./reference-values.ts";

export const reference = view({
  args: ({ z }) => z.object({}),
  async run({ ctx, at: { file, address, path } }) {
    file.knownPaths.set(address, path);
    return { bytes: packReferences([{ address }], ctx)[0] };
  },
});

/** The payload is a reference of that `size`. One that no path leads to gives only its `address`. */
export const dereference = view({
  args: ({ z, count }) => z.object({ size: count }),
  async run(call, { size }): Promise<object> {
    const { ctx, at } = call;
    const { address } = takeReference(call, size);
    const [path] = await pathsTo(at.file, ctx, [address]);
    if (path === undefined) return { address };
    return { object: await describeObject(at.file, await ObjectHeader.load(ctx, address), path) };
  },
});
