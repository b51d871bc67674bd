// The real coordinator of one round, and its dumper.
import { join } from "node:path";
import { connect } from "../../client/index.ts";
import type { FileStatus } from "../../shared/protocol/file-status.ts";
import { deferred } from "../../shared/wait.ts";
import type { DeploymentKind } from "../deployment.ts";
import { nodeProgram, Program, signal } from "./program.ts";

export interface Pids {
  coordinator: number;
  /** Only where the dumper is a process of its own. */
  dumper?: number;
}

/** It sets this process's H5COORD variables, which its children inherit. */
export class RealCoordinator {
  private readonly kind: DeploymentKind;
  private readonly folder: string;
  private readonly onFailure: (error: Error) => void;
  private serve: Program | undefined;
  private port = "0";

  constructor(kind: DeploymentKind, folder: string, onFailure: (error: Error) => void) {
    this.kind = kind;
    this.folder = folder;
    this.onFailure = onFailure;
    process.env.H5COORD_HOME = join(folder, "home");
    process.env.H5COORD_TOKEN = crypto.randomUUID();
    delete process.env.H5COORD_URL;
  }

  /** The local one is left to its clients. */
  async start(): Promise<void> {
    if (this.kind === "local") return;
    const root = this.kind === "serve" ? [] : ["--root", join(this.folder, "data")];
    const args = ["serve", "--port", this.port, "--state", join(this.folder, "state"), ...root];
    const ready = deferred<string>();
    const onFailure = (error: Error): void => [ready.reject, this.onFailure].forEach((tell) => tell(error));
    this.serve = new Program(nodeProgram("cli/main"), args, { onLine: ready.resolve, onFailure });
    process.env.H5COORD_URL = await ready.promise;
    this.port = new URL(process.env.H5COORD_URL).port;
  }

  /** Asks the coordinator, which must be running or be the local one. */
  async pids(): Promise<Pids> {
    await using client = await connect(process.env.H5COORD_URL ?? "local");
    const { pid, clients, files } = await client.status();
    const dumper = clients.find(({ name }) => name === (files as FileStatus[])[0]?.dumper)?.pid;
    return { coordinator: pid, dumper: dumper === pid ? undefined : dumper };
  }

  async kill({ coordinator }: Pids): Promise<void> {
    if (this.serve) await this.serve.kill();
    else signal(coordinator, "SIGKILL");
  }

  /** Leaves nothing running. */
  async stop(): Promise<void> {
    const pids = await this.pids().catch(() => undefined);
    if (pids?.dumper) signal(pids.dumper, "SIGKILL");
    await (pids ? this.kill(pids) : this.serve?.kill());
  }
}
