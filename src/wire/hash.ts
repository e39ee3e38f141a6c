// HalfSipHash-1-3. Under a secret key, nobody outside the process can make names collide in a table.

/** Hashes byte ranges under one key. Allocates nothing. */
export class Hasher {
  /** A second 32 bits of the last hash, for tables that keep a fingerprint in place of the bytes. */
  extra = 0;

  constructor(
    private readonly key0: number,
    private readonly key1: number,
  ) {}

  /** Each `tweak` gives an unrelated hash of the same bytes. */
  hash(bytes: Uint8Array, start: number, end: number, tweak = 0): number {
    let v0 = this.key0 | 0;
    let v1 = this.key1 ^ tweak;
    let v2 = this.key0 ^ 0x6c796765;
    let v3 = v1 ^ 0x74656462;
    const lastWord = (end - start) >> 2;
    let at = start;
    // One round for each word, one for the tail with the length, and three to finish.
    for (let round = 0; round < lastWord + 4; round++) {
      let word = 0;
      if (round < lastWord) {
        word = bytes[at] | (bytes[at + 1] << 8) | (bytes[at + 2] << 16) | (bytes[at + 3] << 24);
        at += 4;
      } else if (round === lastWord) {
        word = (end - start) << 24;
        for (let shift = 0; at < end; shift += 8) word |= bytes[at++] << shift;
      } else if (round === lastWord + 1) {
        v2 ^= 0xff;
      }
      v3 ^= word;
      v0 = (v0 + v1) | 0;
      v1 = ((v1 << 5) | (v1 >>> 27)) ^ v0;
      v0 = (v0 << 16) | (v0 >>> 16);
      v2 = (v2 + v3) | 0;
      v3 = ((v3 << 8) | (v3 >>> 24)) ^ v2;
      v0 = (v0 + v3) | 0;
      v3 = ((v3 << 7) | (v3 >>> 25)) ^ v0;
      v2 = (v2 + v1) | 0;
      v1 = ((v1 << 13) | (v1 >>> 19)) ^ v2;
      v2 = (v2 << 16) | (v2 >>> 16);
      v0 ^= word;
    }
    this.extra = v0 ^ v2;
    return v1 ^ v3;
  }
}

/** Keeps a hash within the integers that V8 never boxes. */
export const SMALL_HASH = 0x3fff_ffff;
