// Damaging files, and making their checksums right again so that the damage gets past them.
import { readFileSync } from "node:fs";
import { hasChecksum, lookup3, storeChecksum } from "../../shared/hdf5/bytes/checksum.ts";
import { fixturePath } from "../api/support.ts";
import { memoryFile } from "../support/memory-file.ts";
import { check, fixture, STYLES } from "./support.ts";

const SIGNED = /^(.HDF|OHDR|OCHK|FRHP|FHIB|FS(HD|SE)|BT(HD|IN|LF)|FA(HD|DB)|EA(HD|IB|SB|DB)|SM(TB|LI))$/;

/** A file with the structures that h5coord writes. */
async function ourFile() {
  const { file, blocks } = await memoryFile();
  const names = await file.createGroup("kept/names", { trackOrder: true });
  for (let i = 0; i < 60; i++)
    await names.link(`member ${i}`, i % 2 ? { hard: names } : { soft: "member 1" });
  for (let i = 0; i < 10; i++) await names.attrs.set(`attribute ${i}`, i % 2 ? i : `text ${i}`);
  await names.attrs.set("large", new Int32Array(1100));
  const options = { data: Int16Array.from({ length: 70 }, (_, i) => i), maxShape: [null], chunks: [1] };
  await file.createDataset("kept/datasets/fixed", options);
  await file.createDataset("kept/datasets/growing", {
    ...options,
    chunks: [32],
    compression: "gzip",
    fletcher32: true,
  });
  await file.createDataset("kept/datasets/text", { data: ["one", "", "drei"] });
  await file.link("kept/other", { file: "other.h5", path: "/" });
  return blocks.finish();
}

/** Where a block's checksum lies, and how to store it again. */
function sealOf(bytes, { address, size }) {
  const block = (file) => file.subarray(address, address + size);
  const signature = bytes.toString("latin1", address, address + 4);
  for (let at = 8; SIGNED.test(signature) && at + 4 <= size; at++) {
    if (hasChecksum(block(bytes), at))
      return { covered: at + 4, repair: (file) => storeChecksum(block(file), at) };
  }
  // A heap's direct block has its checksum in its prefix, if at all.
  for (let at = 13; signature === "FHDB" && at < 20; at++) {
    const repair = (file) => block(file).writeUInt32LE(lookup3(block(file).fill(0, at, at + 4)), at);
    const repaired = Buffer.from(bytes);
    repair(repaired);
    if (repaired.equals(bytes)) return { covered: size, repair };
  }
  return {};
}

/** Our own file or a fixture, with each of its blocks. `damaged` gives a copy that `change` has edited. */
export async function specimen(style) {
  const bytes =
    style === "ours"
      ? await ourFile()
      : [...STYLES, "virtual"].includes(style)
        ? fixture(style)
        : readFileSync(fixturePath(`${style}.h5`));
  const blocks = (await check(bytes)).extents.map((extent) => ({
    ...extent,
    ...sealOf(bytes, extent),
    signature: bytes.toString("latin1", extent.address, extent.address + 4),
  }));
  const damaged = (block, change, repair = true) => {
    const copy = Buffer.from(bytes);
    change(copy.subarray(block.address, block.address + block.size));
    if (repair) block.repair?.(copy);
    return copy;
  };
  return { bytes, blocks, damaged };
}
