// Types and rcodes as people know them.

const TYPES = new Map(
  Object.entries({
    A: 1,
    NS: 2,
    CNAME: 5,
    SOA: 6,
    PTR: 12,
    HINFO: 13,
    MX: 15,
    TXT: 16,
    AAAA: 28,
    SRV: 33,
    NAPTR: 35,
    DNAME: 39,
    DS: 43,
    SSHFP: 44,
    RRSIG: 46,
    NSEC: 47,
    DNSKEY: 48,
    NSEC3: 50,
    TLSA: 52,
    SVCB: 64,
    HTTPS: 65,
    IXFR: 251,
    AXFR: 252,
    ANY: 255,
    CAA: 257,
  }),
);
const TYPE_NAMES = new Map([...TYPES].map(([name, type]) => [type, name]));
const RCODES = "NOERROR FORMERR SERVFAIL NXDOMAIN NOTIMP REFUSED YXDOMAIN YXRRSET NXRRSET NOTAUTH NOTZONE".split(" ");

export function typeName(type: number): string {
  return TYPE_NAMES.get(type) ?? `TYPE${type}`;
}

/** Reads `aaaa` and `TYPE28`. */
export function parseType(text: string): number | undefined {
  const number = Number(/^TYPE(\d+)$/i.exec(text)?.[1]);
  return number <= 0xffff ? number : TYPES.get(text.toUpperCase());
}

export function parseRcode(text: string): number | undefined {
  const rcode = RCODES.indexOf(text.toUpperCase());
  return rcode < 0 ? undefined : rcode;
}

export function rcodeName(rcode: number): string {
  return RCODES[rcode] ?? (rcode === 16 ? "BADVERS" : `RCODE${rcode}`);
}
