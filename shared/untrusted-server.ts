import { H5CoordError } from "./errors.ts";

/** Something answers at a coordinator's address, and fails the TLS handshake. Waiting will not change that. */
export class UntrustedServer extends H5CoordError {
  constructor(message: string) {
    super("UNREACHABLE", message);
  }
}
