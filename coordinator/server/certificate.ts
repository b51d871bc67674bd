// The certificate that `serve` shows, and the names for which clients accept it.
import { X509Certificate } from "node:crypto";
import { checkServerIdentity, createSecureContext } from "node:tls";
import { H5CoordError, messageOf } from "../../shared/errors.ts";
import { readSetting } from "../../shared/node/settings.ts";

/** As PEM. */
export interface Identity {
  cert: string;
  key: string;
}

export function readIdentity(certPath: string, keyPath: string): Identity {
  const identity = { cert: readSetting(certPath, "--tls-cert"), key: readSetting(keyPath, "--tls-key") };
  try {
    // Node would take an empty file for none, and then fail every handshake.
    if (identity.cert === "" || identity.key === "") throw new Error("one is empty");
    createSecureContext(identity);
    return identity;
  } catch (error) {
    throw new H5CoordError(
      "INVALID_ARGUMENT",
      `--tls-cert and --tls-key must be PEM files that fit together, with no passphrase: ${messageOf(error)}`,
    );
  }
}

/** The first of the host names or addresses that the certificate has. Fails if it has none. */
export function certifiedName({ cert }: Identity, names: readonly string[]): string {
  const leaf = new X509Certificate(cert);
  const found = names.find((name) => checkServerIdentity(name, leaf.toLegacyObject()) === undefined);
  if (found !== undefined) return found;
  const has = leaf.subjectAltName ?? leaf.subject?.replaceAll("\n", ", ") ?? "no name";
  throw new H5CoordError(
    "INVALID_ARGUMENT",
    `Clients would refuse the certificate, which is for ${has} and not for ${names[0]}. ` +
      `Give --advertise a URL with one of its names, or use a certificate with this one.`,
  );
}
