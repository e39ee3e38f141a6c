// The sockets of this network namespace, as /proc lists them.
import { readFileSync } from "node:fs";
import { endianness } from "node:os";
import { attempt } from "../base/errors.js";
import { type Endpoint, addressBytes, addressText } from "./address.js";

const TCP_LISTEN = "0A";

export interface SocketEntry extends Endpoint {
  uid: number;
  inode: string;
}

/** An address in the one form that /proc's tables give: the shortest, with no interface. */
export function canonicalHost(host: string): string {
  return addressText(addressBytes(host));
}

/** An IPv6 wildcard takes IPv4 too, but not the other way round. */
export function overlaps(a: string, b: string): boolean {
  const [first, second] = [a, b].map(canonicalHost);
  if (first === second || first === "::" || second === "::") return true;
  return !(first + second).includes(":") && (first === "0.0.0.0" || second === "0.0.0.0");
}

/** The sockets bound to `port`. Empty where there is no /proc. `root` is the root directory, in tests. */
export function socketsOn(port: number, protocol: "udp" | "tcp", root = ""): SocketEntry[] {
  const lines = [protocol, `${protocol}6`].flatMap((table) => readSocketTable(table, root).split("\n").slice(1));
  return lines.flatMap((line) => {
    const [, local = "", , state, , , , uid, , inode] = line.trim().split(/\s+/);
    const [address, hexPort] = local.split(":");
    if (Number.parseInt(hexPort, 16) !== port || (protocol === "tcp" && state !== TCP_LISTEN)) return [];
    // The kernel prints an address as 32-bit words in its own byte order.
    const bytes = Buffer.from(address, "hex");
    if (endianness() === "LE") bytes.swap32();
    return [{ host: bytes.length === 4 ? bytes.join(".") : addressText(bytes), port, uid: Number(uid), inode }];
  });
}

export function readSocketTable(table: string, root = ""): string {
  return attempt(() => readFileSync(`${root}/proc/self/net/${table}`, "latin1")) ?? "";
}
