const PREFIX = 2;
const EMPTY = new Uint8Array(0);

/** Cuts a TCP stream into messages, however its bytes were split (RFC 7766, section 8). */
export class Framer {
  private buffer: Uint8Array = EMPTY;
  private start = 0;
  private end = 0;

  /** The memory held for bytes that `next` has not returned. */
  get held(): number {
    return this.buffer.length;
  }

  /** Takes over `chunk`. */
  push(chunk: Uint8Array): void {
    if (this.start === this.end) {
      this.buffer = chunk;
      this.start = 0;
      this.end = chunk.length;
      return;
    }
    if (this.end + chunk.length > this.buffer.length) {
      // Doubling keeps the work linear when a message comes a byte at a time.
      const kept = this.buffer.subarray(this.start, this.end);
      this.buffer = new Uint8Array(Math.max(2 * kept.length, kept.length + chunk.length));
      this.buffer.set(kept);
      this.start = 0;
      this.end = kept.length;
    }
    this.buffer.set(chunk, this.end);
    this.end += chunk.length;
  }

  /** The next whole message, without its prefix. */
  next(): Uint8Array | undefined {
    const { buffer, start, end } = this;
    if (end - start < PREFIX) return undefined;
    const after = start + PREFIX + ((buffer[start] << 8) | buffer[start + 1]);
    if (after > end) return undefined;
    this.start = after;
    if (after === end) this.buffer = EMPTY;
    return buffer.subarray(start + PREFIX, after);
  }
}

/** The message with its length before it, in new memory. */
export function frame(message: Uint8Array): Uint8Array {
  const framed = new Uint8Array(PREFIX + message.length);
  framed[0] = message.length >> 8;
  framed[1] = message.length;
  framed.set(message, PREFIX);
  return framed;
}
