import { expect, test } from "vitest";
import { dataWay } from "../../shared/data-way.ts";

const KINDS = {
  ext4: { coherent: true, local: true },
  GPFS: { coherent: true, local: false },
  NFS: { coherent: false, local: false, bypassesCache: true },
  FUSE: { coherent: false, local: false },
};
const on = (name, fileSystem, boot = name) => ({ host: { name, boot }, fileSystem, ...KINDS[fileSystem] });

test.each([
  ["the owner's disk", on("a", "ext4"), on("a", "ext4"), "direct", "direct"],
  ["a container on the owner's disk", on("b", "ext4", "a"), on("a", "ext4"), "direct", "direct"],
  ["a disk under another kernel", on("b", "ext4"), on("a", "ext4"), "concentrator", "direct"],
  ["GPFS", on("b", "GPFS"), on("a", "GPFS"), "direct", "direct"],
  ["NFS", on("b", "NFS"), on("a", "NFS"), "direct", "direct"],
  ["FUSE", on("b", "FUSE"), on("a", "FUSE"), "concentrator", "none"],
  ["FUSE on the owner's host", on("a", "FUSE"), on("a", "FUSE"), "concentrator", "direct"],
  ["a disk that the owner exports", on("b", "NFS"), on("a", "ext4"), "concentrator", "none"],
  ["GPFS, which the owner has through NFS", on("b", "GPFS"), on("a", "NFS"), "concentrator", "none"],
  ["no file system", undefined, on("a", "ext4"), "concentrator", "none"],
])("the way of a client on %s, with a concentrator and without", (_, client, owner, ...ways) => {
  expect([true, false].map((has) => dataWay(client, owner, has).way)).toEqual(ways);
});
