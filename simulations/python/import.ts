// A copy from a file that the client lends to the engine. It follows `_copying.py`.
import { storageMessages } from "../../shared/hdf5/datasets/create.ts";
import { FILL_TIME } from "../../shared/hdf5/datasets/messages/fill-value.ts";
import { encodeChunk } from "../../shared/hdf5/structures/header-chunks.ts";
import { MessageType } from "../../shared/hdf5/structures/messages.ts";
import { layOutHeader } from "../../shared/hdf5/structures/new-header.ts";
import { hdf5Format } from "../../shared/hdf5/structures/superblock.ts";
import { encodeDataspace } from "../../shared/hdf5/types/dataspace.ts";
import { encodeDatatype } from "../../shared/hdf5/types/datatype-message.ts";
import { parseDtype } from "../../shared/hdf5/types/dtype.ts";
import type { Message } from "../../shared/protocol/frame.ts";
import type { LenderQuestion } from "../../shared/protocol/operations.ts";
import { ignore } from "../../shared/wait.ts";
import { Again } from "./channel.ts";
import { toColumns } from "./dataset.ts";
import type { PythonSession } from "./session.ts";

/** A file with one dataset, to which no link leads, and that dataset's address. */
function fileOf(data: Int32Array): [Buffer, number] {
  const [start, values, sizes] = [
    hdf5Format.initialBytes(),
    toColumns(data),
    { offsetSize: 8, lengthSize: 8 },
  ];
  const shape = [data.length];
  const traits = { fill: { fillTime: FILL_TIME.onAllocation, defined: true, value: undefined }, filters: [] };
  const messages = [
    { type: MessageType.dataspace, body: encodeDataspace({ shape, maxShape: shape }, sizes) },
    { type: MessageType.datatype, body: encodeDatatype(parseDtype("<i4", sizes)) },
    ...storageMessages(traits, { kind: "contiguous", address: start.length }, values.length, sizes),
  ];
  const { style, chunk } = layOutHeader(sizes, messages, { spare: 0 });
  return [Buffer.concat([start, values, encodeChunk(style, chunk)]), start.length + values.length];
}

export async function importDataset(session: PythonSession, to: string, data: Int32Array): Promise<void> {
  const [file, address] = fileOf(data);
  const send = async (isBuilt: boolean): Promise<void> => {
    const args = { file: "/source.h5", address, path: "/data", to, options: {}, isBuilt };
    for (let answer: Message = await session.view("import", { args }); answer.questions;) {
      const parts = (answer.questions as Extract<LenderQuestion, { ask: "read" }>[]).map((read) =>
        file.subarray(read.address, read.address + read.length),
      );
      const answers = parts.map((part) => part.length);
      answer = await session.request("hdf5.supply", { answers, bytes: Buffer.concat(parts) });
      if (answer.again) throw new Again();
    }
  };
  if (session.attempt) return send(false);
  const { channel } = session;
  const link = await channel.connected();
  try {
    await send(false);
    await session.transaction(true, () => send(true));
  } finally {
    if (channel.link === link) await channel.request("hdf5.endImport", {}).catch(ignore);
  }
}
