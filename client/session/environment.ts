import type { Cancel, Environment } from "../../shared/environment.ts";

/** How to reach one coordinator, or a group of which one is active. */
export interface Endpoint {
  urls: string[];
  token?: string;
  /** A PEM certificate to trust for `wss://`. */
  ca?: string;
}

/** Starts the detached processes that clients rely on. Starting one that runs already is harmless. */
export interface Launcher {
  /** The folder of this user's local coordinator on this host. */
  localHome(): string;
  /** What tells the coordinator that it would start from that of another installation. Undefined takes any. */
  build(): string | undefined;
  /** The folder, within that one, of an auxiliary coordinator for processes like this one. Numbers count from 1. */
  auxiliaryName(number: number): string;
  /** Where the local coordinator of that folder listens. Fails if other users could get in between. */
  localUrl(home: string): string;
  /** Resolves when that coordinator listens or has found another in its place; rejects with why it could not. */
  startLocal(home: string): Promise<void>;
  /** Starts a dumper for a file that the coordinator cannot reach. */
  startDumper(endpoint: Endpoint, path: string): void;
  /** If this user's `serve` of that state folder has listened on these URLs: the `given` token, else the one that it keeps. */
  savedToken(urls: readonly string[], stateFolder?: string, given?: string): string | undefined;
}

/** What another process needs to close a writer's file for it. */
export interface LeftOpen {
  path: string;
  inode: string;
  /** Absent where the writer must keep its space. Its commits are then only dumped. */
  member?: string;
  /** Whether the path is one of the coordinator's host. */
  remote?: boolean;
  /** Absent for a local coordinator, which the file's folder names. */
  endpoint?: Endpoint;
}

export interface ClientEnvironment extends Environment {
  readonly launcher: Launcher;
  /** Whether work such as compression may run on other threads, which makes its timing unrepeatable. */
  readonly threads: boolean;
  /** Has a file closed when the process exits, unless this is cancelled first. */
  readonly closeAtExit?: (describe: () => LeftOpen | undefined) => Cancel;
  /** A hint that all of this memory is about to be written. */
  readonly willFill?: (bytes: Uint8Array) => void;
}
