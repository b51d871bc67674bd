/** Every error code, with its meaning. Codes are stable; messages are not. */
export const ERROR_CODES = {
  INVALID_ARGUMENT: "An argument or option is malformed or contradicts another.",
  NOT_FOUND: "The file, folder, object or attribute does not exist, or was deleted.",
  EXISTS: "The name is already taken.",
  WRONG_KIND: "The object is a group where a dataset is needed, or the reverse.",
  SHAPE_MISMATCH: "The data does not have the shape that the call needs.",
  SHAPE_CHANGED: "Another writer has changed the shape or the default chunks that the call relied on.",
  TYPE_MISMATCH: "The data is of a kind that the dtype cannot hold.",
  VALUE_OUT_OF_RANGE: "A value does not fit its dtype.",
  OUT_OF_BOUNDS: "An index, selection or new shape lies outside the dataset's extent or limit.",
  READ_ONLY: "The file was opened, or the token given, for reading only.",
  CLOSED: "The file or client has been closed.",
  IN_TRANSACTION: "The call cannot be made in, or from outside, a running transaction.",
  NOT_HDF5: "The file has no HDF5 signature.",
  CORRUPT: "A structure or checksum in the file is damaged.",
  UNSUPPORTED: "The file uses a feature that cannot be read, or cannot be edited safely.",
  PERMISSION_DENIED: "The file system, or the coordinator's root, does not allow the access.",
  DISK_FULL: "There is no room on the disk, or in the quota.",
  IO_ERROR: "The operating system reported an I/O error.",
  FILE_IN_USE: "Others have the file open in a way that excludes this call.",
  FILE_CHANGED: "The open or crashed file was replaced, or was truncated or edited outside h5coord.",
  NEEDS_RECOVERY: "The file was being written, and its journal is not to be found.",
  OWNED_ELSEWHERE: "Another coordinator owns the file.",
  PATH_MISMATCH: "The coordinator finds another folder or file at that path than the client does.",
  SETTINGS_CONFLICT: "The file is open, or was stored, with settings that contradict these.",
  DUMP_BLOCKED: "Committed changes cannot be written to the file for now.",
  SNAPSHOT_ENDED: "The snapshot's lease ran out, or its coordinator was restarted. Take a new one.",
  JOURNAL_DAMAGED: "A journal is damaged before its end.",
  NEWER_FORMAT: "A newer release wrote it. Upgrade; nothing is changed or given up.",
  INVALID_EXTENT: "A range that is freed or written is not allocated.",
  OUT_OF_SPACE: "The address space is used up.",
  LIMIT_EXCEEDED: "A stated limit was passed.",
  UNREACHABLE: "No coordinator answers, or five have ended under one call, which has not happened.",
  CONNECTION_LOST: "The connection ended before the answer came.",
  NOT_ACTIVE: "The coordinator is a standby, or is stopping.",
  UNAUTHORIZED: "The token is missing or wrong.",
  EVICTED: "An operator has evicted this client. It changes nothing more.",
  PROTOCOL: "A message is malformed, or the protocol versions differ.",
  TIMEOUT: "The call's time ran out. It changed nothing.",
  ABORTED: "The call's signal aborted. It changed nothing.",
  OUTCOME_UNKNOWN: "The call was given up after its commit was sent: it happened once or not at all.",
  LOCK_BUSY: "The lock is held, and the request asked not to wait.",
  LOCK_LOST: "The lock may have been given to another client.",
  DEADLOCK: "The request would close a cycle of waits.",
  TEAM_MISMATCH: "Members of a team made different collective calls.",
  TEAM_BROKEN: "A member of the team died, left or never came.",
  INTERNAL: "A fault in h5coord itself.",
} as const;

/** The stable `code` of an {@link H5CoordError}. */
export type ErrorCode = keyof typeof ERROR_CODES;

/** Every failure that h5coord reports. Tell failures apart by `code`. */
export class H5CoordError extends Error {
  override readonly name = "H5CoordError";
  readonly code: ErrorCode;

  constructor(code: ErrorCode, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }
}

/** An error as it travels in a message. */
export interface WireError {
  code: ErrorCode;
  message: string;
}

export function hasCode(error: unknown, ...codes: ErrorCode[]): boolean {
  return error instanceof H5CoordError && codes.includes(error.code);
}

/** Whether the request may be sent again, to whoever serves next. */
export function isInterruption(error: unknown): boolean {
  return hasCode(error, "CONNECTION_LOST", "NOT_ACTIVE");
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export function toWireError(error: unknown): WireError {
  return { code: error instanceof H5CoordError ? error.code : "INTERNAL", message: messageOf(error) };
}

export function fromWireError({ code, message }: WireError): H5CoordError {
  return new H5CoordError(code, message);
}

/** Not damage, so that neither `force` nor mode "w" gives up what a newer release can still recover. */
export function newerFormat(what: string, version: number | string): H5CoordError {
  const message = `${what} has format ${version}, from a newer release. Upgrade h5coord. It has been left as it is.`;
  return new H5CoordError("NEWER_FORMAT", message);
}

export function snapshotEnded(): H5CoordError {
  const why = "its holder was silent for longer than its lease, or its coordinator was restarted or replaced";
  return new H5CoordError("SNAPSHOT_ENDED", `The snapshot has ended: ${why}. Take a new one.`);
}

/** For our own invariants, never for input. */
export function invariant(condition: unknown, what: string): asserts condition {
  if (!condition) throw new H5CoordError("INTERNAL", `Broken invariant: ${what}`);
}
