// Replies, as wire bytes. Finding one allocates nothing, and a full cache reuses its entries.
import { LRUCache } from "lru-cache";
import type { Loop } from "../loop.js";
import { AA, FLAGS } from "../wire/constants.js";
import type { Packet } from "../wire/packet.js";
import { REPLY_CAPACITY, type Reply } from "../wire/reply.js";
import { Blocks, chainBytes } from "./blocks.js";
import type { Key } from "./key.js";

export class Entry {
  chain = 0;
  keyLength = 0;
  length = 0;
  storedAt = 0.5;
  /** Seconds. */
  ttl = 0;
  negative = false;
  /** How often it was served, up to the number that makes it worth a refresh, and one more once it has had that. */
  hits = 0;
}

export interface CacheLimits {
  entries: number;
  bytes: number;
}

export class Cache {
  /** How many of the entries are negative. */
  negatives = 0;
  bytes = 0;
  private readonly entries: LRUCache<number, Entry>;
  private readonly blocks: Blocks;
  private spare: Entry | undefined = undefined;

  constructor(
    readonly limits: CacheLimits,
    private readonly loop: Loop,
  ) {
    this.blocks = new Blocks(Math.max(limits.bytes, chainBytes(0, 2 * REPLY_CAPACITY)));
    this.entries = new LRUCache({ max: limits.entries, dispose: (entry) => this.release(entry) });
  }

  get size(): number {
    return this.entries.size;
  }

  /** Copies the key's reply to `out`, with the TTLs that it was stored with. It may have expired. */
  find(key: Key, out: Packet): Entry | undefined {
    const entry = this.entries.get(key.hash);
    if (entry === undefined || entry.keyLength !== key.length) return undefined;
    return this.blocks.read(entry.chain, key, entry.length, out) ? entry : undefined;
  }

  /** Whole seconds since the entry was stored. It has expired once that reaches its `ttl`. */
  age(entry: Entry): number {
    return ((this.loop.time[0] - entry.storedAt) / 1000) | 0;
  }

  /** A reply that may not be kept still ends the one before it, which must not come back as a stale answer. */
  store(key: Key, reply: Reply): void {
    const { entries, limits } = this;
    entries.delete(key.hash);
    if (reply.ttl === 0) return;
    const size = chainBytes(key.length, reply.length);
    while (entries.size > 0 && (entries.size >= limits.entries || this.bytes + size > limits.bytes)) entries.pop();

    const entry = this.spare ?? new Entry();
    this.spare = undefined;
    const flags = reply.get16(FLAGS);
    reply.set16(FLAGS, flags & ~AA);
    entry.chain = this.blocks.write(key, reply);
    reply.set16(FLAGS, flags);
    entry.keyLength = key.length;
    entry.length = reply.length;
    entry.storedAt = this.loop.now;
    entry.ttl = reply.ttl;
    entry.negative = reply.negative;
    entry.hits = 0;
    this.bytes += size;
    if (entry.negative) this.negatives++;
    entries.set(key.hash, entry);
  }

  private release(entry: Entry): void {
    this.blocks.release(entry.chain);
    this.bytes -= chainBytes(entry.keyLength, entry.length);
    if (entry.negative) this.negatives--;
    this.spare = entry;
  }
}
