import { H5CoordError } from "./errors.ts";

/** On NFS, a file that another host has removed or replaced is gone for those who have it open too. */
export class StaleFile extends H5CoordError {
  constructor(action: string, path: string, cause: unknown) {
    super("IO_ERROR", `Cannot ${action} ${path}: another host has removed or replaced it (ESTALE)`, {
      cause,
    });
  }
}
