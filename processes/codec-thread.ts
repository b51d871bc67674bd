// A worker thread that runs one filter on one chunk at a time.
import { parentPort } from "node:worker_threads";
import { H5CoordError, messageOf } from "../shared/errors.ts";
import {
  type CodecJob,
  type CodecOutcome,
  copyToSend,
} from "../shared/hdf5/datasets/filters/codec-threads.ts";
import { REGISTRY } from "../shared/hdf5/datasets/filters/registry.ts";

const port = parentPort!;

/** A codec that cannot be loaded ends the thread. */
async function run({ id, settings, direction, bytes, before }: CodecJob): Promise<void> {
  const { createCodec } = await REGISTRY.get(id)!();
  try {
    const made = await createCodec(settings)[direction](bytes, before);
    const result = made.length === made.buffer.byteLength ? made : copyToSend(made);
    port.postMessage({ bytes: result } satisfies CodecOutcome, [result.buffer as ArrayBuffer]);
  } catch (error) {
    const code = error instanceof H5CoordError ? error.code : undefined;
    port.postMessage({ failure: messageOf(error), code } satisfies CodecOutcome);
  }
}

port.on("message", (job: CodecJob) => void run(job));
