// Makes the one kind of certificate that the webhook needs. node:crypto signs and reads X.509 but cannot write it.
import { X509Certificate, generateKeyPairSync, randomBytes, sign } from "node:crypto";

export interface KeyPair {
  /** PEM. */
  cert: string;
  /** PEM. */
  key: string;
  /** In milliseconds since 1970. */
  expires: number;
}

/** Starts the common name of each certificate made here. */
export const SUBJECT = "dnsweir-injector";

const BOOLEAN = 0x01;
const INTEGER = 0x02;
const BIT_STRING = 0x03;
const OCTET_STRING = 0x04;
const OBJECT_ID = 0x06;
const UTF8_STRING = 0x0c;
const UTC_TIME = 0x17;
const GENERALIZED_TIME = 0x18;
const SEQUENCE = 0x30;
const SET = 0x31;
// The context-specific tags of RFC 5280.
const DNS_NAME = 0x82;
const VERSION = 0xa0;
const EXTENSIONS = 0xa3;

const objectId = (hex: string): Buffer => der(OBJECT_ID, Buffer.from(hex, "hex"));
const ECDSA_WITH_SHA256 = objectId("2a8648ce3d040302"); // 1.2.840.10045.4.3.2
const COMMON_NAME = objectId("550403"); // 2.5.4.3
const SUBJECT_ALT_NAME = objectId("551d11"); // 2.5.29.17
const BASIC_CONSTRAINTS = objectId("551d13"); // 2.5.29.19
const EXTENDED_KEY_USAGE = objectId("551d25"); // 2.5.29.37
const SERVER_AUTH = objectId("2b06010505070301"); // 1.3.6.1.5.5.7.3.1
const X509_V3 = der(INTEGER, Buffer.of(2));
const CRITICAL = der(BOOLEAN, Buffer.of(0xff));

/** A self-signed server certificate for `hosts`, with a new P-256 key. It can vouch for no other. */
export function selfSigned(hosts: readonly string[], notBefore: number, expires: number): KeyPair {
  const { publicKey, privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  // The first byte keeps the number positive and its encoding minimal.
  const serial = Buffer.concat([Buffer.of(1), randomBytes(15)]);
  // OpenSSL looks a trusted certificate up by subject, so each has its own.
  const commonName = der(UTF8_STRING, Buffer.from(`${SUBJECT}-${serial.toString("hex", 8)}`));
  const name = sequence(der(SET, sequence(COMMON_NAME, commonName)));
  const algorithm = sequence(ECDSA_WITH_SHA256);
  const extensions = sequence(
    sequence(BASIC_CONSTRAINTS, CRITICAL, der(OCTET_STRING, sequence())),
    sequence(EXTENDED_KEY_USAGE, der(OCTET_STRING, sequence(SERVER_AUTH))),
    sequence(SUBJECT_ALT_NAME, der(OCTET_STRING, sequence(...hosts.map((host) => der(DNS_NAME, Buffer.from(host)))))),
  );
  const signed = sequence(
    der(VERSION, X509_V3),
    der(INTEGER, serial),
    algorithm,
    name,
    sequence(time(notBefore), time(expires)),
    name,
    publicKey.export({ type: "spki", format: "der" }),
    der(EXTENSIONS, extensions),
  );
  const signature = der(BIT_STRING, Buffer.of(0), sign("sha256", signed, privateKey));
  return {
    cert: new X509Certificate(sequence(signed, algorithm, signature)).toString(),
    key: privateKey.export({ type: "pkcs8", format: "pem" }).toString(),
    expires,
  };
}

/** One DER value, of under 64 KiB. */
function der(tag: number, ...parts: Buffer[]): Buffer {
  const body = Buffer.concat(parts);
  const { length } = body;
  const size = length < 0x80 ? [length] : length < 0x100 ? [0x81, length] : [0x82, length >> 8, length & 0xff];
  return Buffer.concat([Buffer.of(tag, ...size), body]);
}

function sequence(...parts: Buffer[]): Buffer {
  return der(SEQUENCE, ...parts);
}

/** Years have two digits until 2049 (RFC 5280, 4.1.2.5). */
function time(milliseconds: number): Buffer {
  const date = new Date(milliseconds);
  const text = date.toISOString().replaceAll(/[-:T]|\.\d+/g, "");
  return date.getUTCFullYear() < 2050
    ? der(UTC_TIME, Buffer.from(text.slice(2)))
    : der(GENERALIZED_TIME, Buffer.from(text));
}
