import { type Cidr, isMapped, parseCidr } from "../net/address.js";
import type { Kind } from "./values.js";

/** The prefix that `dns64` puts IPv4 addresses under (RFC 6052), or false for `off`. */
export const NAT64_PREFIX: Kind<Cidr | false> = {
  value: "PREFIX",
  accepts: "an IPv6 prefix of 32 to 96 bits, in whole bytes, such as 64:ff9b::/96; or off",
  parse(given) {
    // YAML 1.1 tools turn `off` into `false`.
    if (given === "off" || given === "false") return false;
    const prefix = parseCidr(given);
    if (!prefix || isMapped(prefix.bytes)) return undefined;
    return prefix.bits % 8 === 0 && prefix.bits >= 32 && prefix.bits <= 96 ? prefix : undefined;
  },
};
