import { WALK_TABLE_BYTES } from "../firewall/walks.js";
import { fillRandom, randomHex } from "../base/random.js";

/** What all the threads of one proxy have in common. It can be posted to a worker. */
export interface Identity {
  /** The secret of every hash. */
  key: number[];
  /** Marks the queries that this proxy sends. */
  tag: number[];
  /** The label of names that cannot exist. */
  nonceLabel: string;
  walks: ArrayBufferLike;
}

export function createIdentity(threads: number): Identity {
  const words = (): number[] => [...fillRandom(new Int32Array(2))];
  return {
    key: words(),
    tag: words(),
    nonceLabel: `dnsweir-${randomHex(6)}`,
    walks: threads > 1 ? new SharedArrayBuffer(WALK_TABLE_BYTES) : new ArrayBuffer(WALK_TABLE_BYTES),
  };
}
