// Replies, as wire bytes. lru-cache maps a key's hash to its chain of blocks, so neither finding a reply nor
// storing one makes an object.
import { LRUCache } from "lru-cache";
import type { Loop } from "../../base/loop.js";
import { AA, FLAGS } from "../../wire/constants.js";
import { Packet } from "../../wire/packet.js";
import { REPLY_CAPACITY, Reply } from "../../wire/reply.js";
import { Blocks, chainBytes } from "./blocks.js";
import type { Key } from "./key.js";

/** The hits that make an entry worth refreshing before it expires. */
const IN_DEMAND = 2;

// An entry's head, in words from the start of its chain. The time is a double, and takes two.
const SIZES = 1;
const STORED_AT = 2;
const TTL = 4;
const STATE = 5;
// SIZES has the reply's length in its low bits, and the key's above them.
const REPLY_BITS = 20;
const REPLY_MASK = (1 << REPLY_BITS) - 1;
// STATE has a bit for a negative reply, and above it the hits: up to IN_DEMAND, and one more once a refresh has begun.
const NEGATIVE = 1;
const HIT = 2;

const MOST_HINTS = 1 << 16;
/** The hints are dropped each time that this share of the cache has been stored anew. */
const HINTS_LAST = 1 / 16;

/** What `find` says of an entry. The cache has one, which the next `find` fills anew. */
export class Entry {
  chain = 0;
  storedAt = 0.5;
  /** Seconds. */
  ttl = 0;
  negative = false;
}

/** An entry as plain data, to hand to another cache. */
export interface SavedEntry {
  /** For `Key.restore`. */
  key: Uint8Array;
  /** With the TTLs that it was stored with. */
  reply: Uint8Array;
  ageMs: number;
  /** Seconds. */
  ttl: number;
  /** Only the cache reads these bits. They fit in a byte. */
  flags: number;
}

export interface CacheLimits {
  entries: number;
  bytes: number;
}

export class Cache {
  /** How many of the entries are negative. */
  negatives = 0;
  bytes = 0;
  private readonly entries: LRUCache<number, number>;
  private readonly blocks: Blocks;
  private readonly entry = new Entry();
  /**
   * By hash, the chain of an entry that was lately moved to the safe end of `entries`, plus one. Until enough has been
   * stored to bring it into danger, a hit goes straight there, and is spared lru-cache's map and list.
   */
  private readonly hints: Int32Array;
  private turnover = 0;
  private restored: Reply | undefined = undefined;

  constructor(
    readonly limits: CacheLimits,
    private readonly loop: Loop,
  ) {
    this.blocks = new Blocks(Math.max(limits.bytes, chainBytes(0, 2 * REPLY_CAPACITY)));
    this.entries = new LRUCache({ max: limits.entries, dispose: (chain, hash) => this.release(chain, hash) });
    this.hints = new Int32Array(Math.min(2 ** Math.ceil(Math.log2(limits.entries + 1)), MOST_HINTS));
  }

  get size(): number {
    return this.entries.size;
  }

  /** Copies the key's reply to `out`, with the TTLs that it was stored with. It may have expired. */
  find(key: Key, out: Packet): Entry | undefined {
    const chain = this.locate(key, out);
    if (chain < 0) return undefined;
    const { entry, blocks } = this;
    const { words } = blocks;
    entry.chain = chain;
    entry.storedAt = blocks.doubles[(chain + STORED_AT) >> 1];
    entry.ttl = words[chain + TTL];
    entry.negative = (words[chain + STATE] & NEGATIVE) !== 0;
    return entry;
  }

  /** Whole seconds since the entry was stored. It has expired once that reaches its `ttl`. */
  age(entry: Entry): number {
    return ((this.loop.time[0] - entry.storedAt) / 1000) | 0;
  }

  /** Whether an expired entry may be served while its upstream fails. An absence never may (RFC 8767). */
  canServeStale(entry: Entry, staleSeconds: number): boolean {
    return !entry.negative && this.age(entry) < entry.ttl + staleSeconds;
  }

  /** Counts a hit. True once, when an entry that is in demand nears its end. */
  wantsRefresh(entry: Entry): boolean {
    const { words } = this.blocks;
    const state = entry.chain + STATE;
    if (words[state] >> 1 < IN_DEMAND) words[state] += HIT;
    if (words[state] >> 1 !== IN_DEMAND) return false;
    // The last tenth of its life, and at least a second, unless that is most of it.
    const life = 1000 * entry.ttl;
    const left = entry.storedAt + life - this.loop.time[0];
    if (2 * left > life || (left > 1000 && 10 * left > life)) return false;
    words[state] += HIT;
    return true;
  }

  /** A reply that may not be kept still ends the one before it, which must not come back as a stale answer. */
  store(key: Key, reply: Reply): void {
    this.entries.delete(key.hash);
    if (reply.ttl > 0) this.insert(key, reply, 0, reply.ttl, reply.negative ? NEGATIVE : 0);
  }

  /** Copies of the entries, expired ones too, the least recently used first. The cache may change between two steps. */
  *saved(): Generator<SavedEntry> {
    const { words, doubles } = this.blocks;
    for (const hash of Int32Array.from(this.entries.rkeys())) {
      const chain = this.entries.peek(hash);
      if (chain === undefined) continue;
      const keyBytes = words[chain + SIZES] >>> REPLY_BITS;
      const bytes = this.blocks.copy(chain, keyBytes + (words[chain + SIZES] & REPLY_MASK));
      yield {
        key: bytes.subarray(0, keyBytes),
        reply: bytes.subarray(keyBytes),
        ageMs: this.loop.clock.now() - doubles[(chain + STORED_AT) >> 1],
        ttl: words[chain + TTL],
        flags: words[chain + STATE] & NEGATIVE,
      };
    }
  }

  /** Takes in another cache's entry, under `key`, unless the reply is malformed or this cache has its own. */
  restore(key: Key, { reply, ageMs, ttl, flags }: SavedEntry): boolean {
    const checked = (this.restored ??= new Reply());
    if (!(ageMs >= 0 && ttl > 0) || this.entries.has(key.hash)) return false;
    if (!checked.read(new Packet(reply.length).load(reply))) return false;
    this.insert(key, checked, this.loop.time[0] - this.loop.clock.now() + ageMs, ttl, flags & NEGATIVE);
    return true;
  }

  private insert(key: Key, reply: Packet, ageMs: number, ttl: number, state: number): void {
    const { entries, limits } = this;
    const size = chainBytes(key.length, reply.length);
    this.turnover += Math.max(1 / limits.entries, size / limits.bytes);
    if (this.turnover >= HINTS_LAST) {
      this.turnover = 0;
      this.hints.fill(0);
    }
    while (entries.size > 0 && (entries.size >= limits.entries || this.bytes + size > limits.bytes)) entries.pop();

    const flags = reply.get16(FLAGS);
    reply.set16(FLAGS, flags & ~AA);
    const chain = this.blocks.write(key, reply);
    reply.set16(FLAGS, flags);
    const { words, doubles } = this.blocks;
    words[chain + SIZES] = (key.length << REPLY_BITS) | reply.length;
    doubles[(chain + STORED_AT) >> 1] = this.loop.time[0] - ageMs;
    words[chain + TTL] = ttl;
    words[chain + STATE] = state;
    this.bytes += size;
    if (state & NEGATIVE) this.negatives++;
    entries.set(key.hash, chain);
  }

  /** A hash has two hints, side by side. Returns the key's chain, or -1. */
  private locate(key: Key, out: Packet): number {
    const { hints } = this;
    const first = key.hash & (hints.length - 1);
    for (let way = 0; way < 2; way++) {
      const hinted = hints[first ^ way] - 1;
      if (hinted >= 0 && this.read(hinted, key, out)) return hinted;
    }
    const chain = this.entries.get(key.hash);
    if (chain === undefined || !this.read(chain, key, out)) return -1;
    hints[hints[first] === 0 ? first : first ^ 1] = chain + 1;
    return chain;
  }

  private read(chain: number, key: Key, out: Packet): boolean {
    const sizes = this.blocks.words[chain + SIZES];
    return sizes >>> REPLY_BITS === key.length && this.blocks.read(chain, key, sizes & REPLY_MASK, out);
  }

  private release(chain: number, hash: number): void {
    const { words } = this.blocks;
    const { hints } = this;
    const first = hash & (hints.length - 1);
    for (let way = 0; way < 2; way++) if (hints[first ^ way] === chain + 1) hints[first ^ way] = 0;
    this.bytes -= chainBytes(words[chain + SIZES] >>> REPLY_BITS, words[chain + SIZES] & REPLY_MASK);
    if (words[chain + STATE] & NEGATIVE) this.negatives--;
    this.blocks.release(chain);
  }
}
