// Replies, as wire bytes. Finding one allocates nothing, and a full cache reuses its entries.
import { LRUCache } from "lru-cache";
import type { Loop } from "../loop.js";
import { AA, FLAGS } from "../wire/constants.js";
import type { Packet } from "../wire/packet.js";
import { REPLY_CAPACITY, type Reply } from "../wire/reply.js";
import { Blocks, chainBytes } from "./blocks.js";
import type { Key } from "./key.js";

/** The hits that make an entry worth refreshing before it expires. */
const IN_DEMAND = 2;

export class Entry {
  chain = 0;
  keyLength = 0;
  length = 0;
  storedAt = 0.5;
  /** Seconds. */
  ttl = 0;
  negative = false;
  /** How often it was served, up to IN_DEMAND, and one more once its refresh has begun. */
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

  /** Whether an expired entry may be served while its upstream fails. An absence never may (RFC 8767). */
  mayStandIn(entry: Entry, staleSeconds: number): boolean {
    return !entry.negative && this.age(entry) < entry.ttl + staleSeconds;
  }

  /** Counts a hit. True once, when an entry that is in demand nears its end. */
  wantsRefresh(entry: Entry): boolean {
    if (entry.hits < IN_DEMAND) entry.hits++;
    if (entry.hits !== IN_DEMAND) return false;
    // The last tenth of its life, and at least a second, unless that is most of it.
    const life = 1000 * entry.ttl;
    if (entry.storedAt + life - this.loop.time[0] > Math.min(Math.max(life / 10, 1000), life / 2)) return false;
    entry.hits++;
    return true;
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
