import { H5CoordError } from "./errors.ts";

/** Something answers at a coordinator's address, and fails the TLS handshake. Waiting will not change that. */
export class UntrustedServer extends H5CoordError {
  constructor(message: string) {
    super("UNREACHABLE", message);
  }

  /** With the way out, for the user. */
  static refusal(cause: string): H5CoordError {
    return new H5CoordError(
      "UNREACHABLE",
      `No secure connection to the coordinator (${cause}). The URL must have a name that its certificate has, and ` +
        `H5COORD_CA must name that certificate or its issuer. A coordinator with no certificate is at ws://.`,
    );
  }
}
