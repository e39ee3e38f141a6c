import { isIP } from "node:net";
import type { Name } from "../wire/name.js";
import { configError } from "../base/errors.js";
import { readTextFile } from "../base/text-file.js";
import { NAME } from "./values.js";

export type HostEntry = [name: Name, address: string];

/** Reads lines of `ADDRESS NAME…`. One that is neither that nor a comment is an error, so that no host goes missing. */
export function parseHosts(text: string, path: string): HostEntry[] {
  return text.split(/\r\n?|\n/).flatMap((line, index) => {
    const [address, ...names] = line.split("#", 1)[0].trim().split(/\s+/);
    const wrong = (reason: string): Error =>
      configError(
        `${path}, line ${index + 1}: ${reason}. Write an address and then its names, as in "192.168.1.20 nas".`,
      );
    if (address === "") return [];
    if (!isIP(address)) throw wrong(`${JSON.stringify(address)} is not an IP address`);
    if (names.length === 0) throw wrong(`${address} has no name`);
    return names.map((word): HostEntry => {
      const name = NAME.parse(word);
      if (!name) throw wrong(`${JSON.stringify(word)} is not a host name`);
      return [name, address];
    });
  });
}

export function readHosts(path: string | undefined): HostEntry[] {
  return path === undefined ? [] : parseHosts(readTextFile(path, "the hosts file"), path);
}
