// A key and a self-signed X.509 certificate for it (RFC 5280, section 4.1). Node can read certificates, and makes none.
import { generateKeyPairSync, randomBytes, sign, X509Certificate } from "node:crypto";

const TAGS = { integer: 2, bits: 3, oid: 6, text: 12, shortTime: 23, longTime: 24, sequence: 48, set: 49 };
const ECDSA_WITH_SHA256 = Buffer.from("2a8648ce3d040302", "hex");
const COMMON_NAME = Buffer.from("550403", "hex");

/** One DER value, of less than 64 KiB. */
function der(tag: keyof typeof TAGS, ...parts: (Buffer | string)[]): Buffer {
  const body = Buffer.concat(parts.map((part) => Buffer.from(part)));
  const { length } = body;
  const size =
    length < 0x80 ? [length] : length < 0x100 ? [0x81, length] : [0x82, length >> 8, length & 0xff];
  return Buffer.concat([Buffer.of(TAGS[tag], ...size), body]);
}

/** Both in PEM. Guests trust this one certificate alone, so it names no host, and holds whatever their clocks say. */
export function newCertificate(): { key: string; cert: string } {
  const { publicKey, privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  const algorithm = der("sequence", der("oid", ECDSA_WITH_SHA256));
  const commonName = der("text", `h5coord ${randomBytes(8).toString("hex")}`);
  const name = der("sequence", der("set", der("sequence", der("oid", COMMON_NAME), commonName)));
  const signed = der(
    "sequence",
    der("integer", Buffer.of(1)),
    algorithm,
    name,
    der("sequence", der("shortTime", "500101000000Z"), der("longTime", "99991231235959Z")),
    name,
    publicKey.export({ type: "spki", format: "der" }),
  );
  const signature = der("bits", Buffer.of(0), sign("sha256", signed, privateKey));
  return {
    key: privateKey.export({ type: "pkcs8", format: "pem" }).toString(),
    cert: new X509Certificate(der("sequence", signed, algorithm, signature)).toString(),
  };
}
