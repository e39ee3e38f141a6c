import { EVIDENCE_BYTES } from "../firewall/evidence-memory.js";
import { fillRandom, randomHex } from "../base/random.js";

/** What all the threads of one proxy have in common. It can be posted to a worker. */
export interface Identity {
  /** The secret of every hash. */
  key: number[];
  /** Marks the queries that this proxy sends. */
  tag: number[];
  /** The label of names that cannot exist. */
  nonceLabel: string;
  evidence: ArrayBufferLike;
}

export function createIdentity(threads: number): Identity {
  const words = (): number[] => [...fillRandom(new Int32Array(2))];
  return {
    key: words(),
    tag: words(),
    nonceLabel: `dnsweir-${randomHex(6)}`,
    evidence: threads > 1 ? new SharedArrayBuffer(EVIDENCE_BYTES) : new ArrayBuffer(EVIDENCE_BYTES),
  };
}
