// A file as the Python package reaches it, with the calls that the HDF5 workload makes.
import type { FileOptions } from "../../client/blocks/open-options.ts";
import type { ClientEnvironment } from "../../client/session/environment.ts";
import { H5CoordError, hasCode } from "../../shared/errors.ts";
import type { DatasetOptions } from "../../shared/hdf5/datasets/options.ts";
import type { Message } from "../../shared/protocol/frame.ts";
import { ignore } from "../../shared/wait.ts";
import type { WorkloadDataset, WorkloadFile, WorkloadGroup, WorkloadSnapshot } from "../hdf5/api.ts";
import { PythonChannel } from "./channel.ts";
import { type Caller, PythonDataset, stageRows, toColumns, toNumbers } from "./dataset.ts";
import { importDataset } from "./import.ts";
import { PythonSession } from "./session.ts";
import { PythonSnapshot } from "./snapshot.ts";

/** One in so many new datasets is copied from another file. */
const COPIED_SHARE = 3;

function namesIn({ bytes }: Message): string[] {
  return JSON.parse(Buffer.from(bytes as Uint8Array).toString()) as string[];
}

class PythonGroup implements WorkloadGroup {
  protected readonly session: PythonSession;
  private readonly call: Caller;

  constructor(session: PythonSession, call: Caller) {
    this.session = session;
    this.call = call;
  }

  readonly attrs: WorkloadGroup["attrs"] = {
    get: (name) =>
      this.view("getAttribute", { name }).then(
        ({ bytes }) => toNumbers(bytes as Uint8Array),
        (error: unknown) => (hasCode(error, "NOT_FOUND") ? undefined : Promise.reject(error)),
      ),
    set: (name, values) =>
      this.change(
        "setAttribute",
        { attribute: { name, dtype: "<i4", shape: [values.length] } },
        toColumns(values),
      ),
    all: async () => {
      const all: Record<string, unknown> = {};
      for (const name of namesIn(await this.view("attributeNames", {})))
        all[name] = await this.attrs.get(name);
      return all;
    },
  };

  async dataset(path: string): Promise<WorkloadDataset> {
    return new PythonDataset(this.session, this.call, await this.find(path));
  }

  async group(path: string): Promise<{ keys(): Promise<string[]> }> {
    const { object, mark } = await this.find(path);
    const at = { address: (object as { address: number }).address, path: `/${path}`, mark };
    return { keys: async () => namesIn(await this.call(() => this.session.view("names", { at, args: {} }))) };
  }

  async requireDataset(path: string, { dtype, shape, ...options }: DatasetOptions): Promise<WorkloadDataset> {
    const wire = dtype === "string" ? { text: "utf-8", size: null } : "<i4";
    const plan = { dtype: wire, shape, hasData: false, options };
    for (;;) {
      try {
        return await this.dataset(path);
      } catch (error) {
        if (!hasCode(error, "NOT_FOUND")) throw error;
      }
      await this.change("createDataset", { path, plan, attributes: [] }).catch((error: unknown) => {
        if (!hasCode(error, "EXISTS")) throw error;
      });
    }
  }

  createDataset(path: string, { data }: { data: Int32Array }): Promise<unknown> {
    if (this.session.copiesIn && data[0] % COPIED_SHARE === 0)
      return this.call(() => importDataset(this.session, path, data));
    const plan = { dtype: "<i4", shape: [data.length], hasData: true, options: {} };
    return this.call(async () => {
      const pieces = await stageRows(this.session, data, data.length);
      const content = {
        slabs: pieces ? [] : [[0, data.length, 1]],
        chunks: [],
        blocks: pieces ? [[0, data.length, 1]] : [],
        origin: 0,
      };
      const args = { path, plan, attributes: [], content };
      return this.session.change("createDataset", {
        args,
        pieces,
        bytes: pieces ? undefined : toColumns(data),
      });
    });
  }

  delete(path: string): Promise<void> {
    return this.change("remove", { path });
  }

  move(from: string, to: string): Promise<void> {
    return this.change("move", { from, to });
  }

  private view(name: string, args: object): Promise<Message> {
    return this.call(() => this.session.view(name, { args }));
  }

  private async change(name: string, args: object, bytes?: Uint8Array): Promise<void> {
    await this.call(() => this.session.change(name, { args, bytes }));
  }

  private async find(path: string): Promise<Message> {
    const answer = await this.view("get", { path });
    if (!answer.object) throw new H5CoordError("NOT_FOUND", `There is nothing at ${path}`);
    return answer;
  }
}

class PythonFile extends PythonGroup implements WorkloadFile {
  private readonly writable: boolean;

  constructor(session: PythonSession, writable: boolean) {
    super(session, (call) => session.run(call));
    this.writable = writable;
  }

  transaction(callback: (root: WorkloadGroup) => Promise<void>): Promise<void> {
    const { session } = this;
    return session.run(() =>
      session.transaction(this.writable, () => callback(new PythonGroup(session, (call) => call()))),
    );
  }

  /** As in `with f.batch()`: each change names the one before it, and the group by the change that makes it. */
  createInOrder(path: string, members: readonly string[]): Promise<void> {
    const { session } = this;
    return session.run(async () => {
      const commits = [session.numbered("createGroup", { args: { path, attributes: [] } })];
      const at = { made: commits[0].number, path: `/${path}` };
      for (const member of members)
        commits.push(
          session.numbered("createGroup", {
            at,
            after: session.lastNumber,
            args: { path: member, attributes: [] },
          }),
        );
      const failure = (await session.commit(commits)).find((outcome) => outcome instanceof H5CoordError);
      if (failure) throw failure;
    });
  }

  takeSnapshot(): Promise<WorkloadSnapshot> {
    return PythonSnapshot.take(this.session.channel);
  }

  async flush(): Promise<void> {
    await this.session.run(() => this.session.request("flush", {}));
  }

  async close(): Promise<{ flushed: boolean }> {
    const { session, writable } = this;
    const { channel } = session;
    try {
      if (writable)
        return { flushed: (await session.run(() => session.request("close", {}))).flushed === true };
      if (channel.link) await channel.request("close", {}).catch(ignore);
      return { flushed: true };
    } finally {
      channel.drop();
    }
  }
}

export async function openAsPython(
  env: ClientEnvironment,
  path: string,
  mode: string,
  { durability = "power" }: FileOptions,
  copiesIn = false,
): Promise<WorkloadFile> {
  const channel = new PythonChannel(env, path, mode, durability);
  await channel.connected();
  return new PythonFile(new PythonSession(channel, copiesIn), mode !== "r");
}
