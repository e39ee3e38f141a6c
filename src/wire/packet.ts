import { HEADER, MAX_LABEL, MAX_NAME, POINTER } from "./constants.js";
import { moveBytes, moveWords } from "./moves.js";

/** One message in a buffer that is used again and again. No method allocates. */
export class Packet {
  readonly bytes: Uint8Array;
  /** The same memory, for copying four bytes at a time. */
  readonly words: Int32Array;
  length = 0;

  /** `offset` is a multiple of 4. */
  constructor(capacity: number, buffer: ArrayBufferLike = new ArrayBuffer((capacity + 3) & ~3), offset = 0) {
    this.bytes = new Uint8Array(buffer, offset, capacity);
    this.words = new Int32Array(buffer, offset, (capacity + 3) >> 2);
  }

  /** Fills the packet from other memory, which is cut to fit. */
  load(source: Uint8Array): this {
    this.length = Math.min(source.length, this.bytes.length);
    this.bytes.set(source.length > this.length ? source.subarray(0, this.length) : source);
    return this;
  }

  /** Becomes the first `length` bytes of `other`. */
  copy(other: Packet, length: number = other.length): void {
    this.copyPart(other, 0, length);
  }

  /** Becomes the bytes of `other` from `start`, a multiple of 4, up to `end`. */
  copyPart(other: Packet, start: number, end: number): void {
    moveWords(this.words, 0, other.words, start >> 2, (end - start + 3) >> 2);
    this.length = end - start;
  }

  get16(at: number): number {
    return (this.bytes[at] << 8) | this.bytes[at + 1];
  }

  /** Signed: a TTL with its top bit set comes out negative, and counts as 0 (RFC 2181). */
  get32(at: number): number {
    return (this.get16(at) << 16) | this.get16(at + 2);
  }

  set16(at: number, value: number): void {
    this.bytes[at] = value >> 8;
    this.bytes[at + 1] = value;
  }

  set32(at: number, value: number): void {
    this.set16(at, value >> 16);
    this.set16(at + 2, value);
  }

  add16(value: number): void {
    this.set16(this.length, value);
    this.length += 2;
  }

  add32(value: number): void {
    this.set32(this.length, value);
    this.length += 4;
  }

  addBytes(source: Uint8Array, start: number, end: number): void {
    moveBytes(this.bytes, this.length, source, start, end - start);
    this.length += end - start;
  }

  /** The offset after the name at `at`, which `checkName` has passed. */
  skipName(at: number): number {
    const { bytes } = this;
    while (bytes[at] !== 0 && bytes[at] < POINTER) at += bytes[at] + 1;
    return at + (bytes[at] === 0 ? 1 : 2);
  }

  /** Where the pointer at `at` leads. */
  pointerTarget(at: number): number {
    return this.get16(at) & ~(POINTER << 8);
  }

  /** The offset after the name at `start`, or -1 if the name is malformed or its own bytes pass `end`. */
  checkName(start: number, end: number): number {
    const { bytes } = this;
    let after = -1;
    // Each pointer must lead to before the part that holds it, which rules out a loop.
    let part = start;
    for (let at = start, size = 1; at < end && size <= MAX_NAME;) {
      const label = bytes[at];
      if (label === 0) return after < 0 ? at + 1 : after;
      if (label <= MAX_LABEL) {
        at += label + 1;
        size += label + 1;
        continue;
      }
      if (label < POINTER || at + 2 > end) return -1;
      if (after < 0) after = at + 2;
      at = this.pointerTarget(at);
      if (at < HEADER || at >= part) return -1;
      // A pointer to a pointer adds no label, and counts as one so that a long chain is refused.
      if (bytes[at] >= POINTER) size += 2;
      part = at;
    }
    return -1;
  }

  /** Adds the checked name at `at` of `source`, without compression. */
  addName(source: Packet, at: number): void {
    for (;;) {
      const label = source.bytes[at];
      if (label >= POINTER) {
        at = source.pointerTarget(at);
        continue;
      }
      this.addBytes(source.bytes, at, at + label + 1);
      if (label === 0) return;
      at += label + 1;
    }
  }
}
