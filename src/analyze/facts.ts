// What the log says about each name, in fixed memory: a Bloom filter. It never forgets a fact, and holds the same ones
// whatever their order. With three million facts in it, about four lookups in a million wrongly say yes.

export const Fact = {
  /** A client asked for it. */
  Asked: 1,
  /** It got records, or NOERROR in a log that shows no records. */
  Answered: 2,
  Absent: 3,
  /** dnsweir's own log has it under a rule for cluster names, or under one for walk steps. */
  RuledCluster: 4,
  RuledStep: 5,
  /** Of `NAME VALUE`: the name got that value. */
  Gave: 6,
  /** Of a member of a StatefulSet, and of the set: it has been met. */
  Member: 7,
  /** Of what looks like a StatefulSet: a member has a real address outside the cluster. */
  Hosts: 8,
} as const;
export type Fact = (typeof Fact)[keyof typeof Fact];

/** 32 MiB. Pages that are never written cost nothing. */
const BITS = 2 ** 28;
const PROBES = 4;

export class Facts {
  private readonly words = new Int32Array(BITS / 32);
  private hashed: string | undefined;
  private first = 0;
  private second = 0;

  add(fact: Fact, name: string): void {
    this.hash(name);
    for (let probe = 0; probe < PROBES; probe++) {
      const bit = this.bit(fact, probe);
      this.words[bit >>> 5] |= 1 << bit;
    }
  }

  has(fact: Fact, name: string): boolean {
    this.hash(name);
    for (let probe = 0; probe < PROBES; probe++) {
      const bit = this.bit(fact, probe);
      if ((this.words[bit >>> 5] & (1 << bit)) === 0) return false;
    }
    return true;
  }

  /** Two independent 32-bit hashes, kept because several facts are usually asked of one name in a row. */
  private hash(name: string): void {
    if (name === this.hashed) return;
    let first = 0x811c9dc5 | 0;
    let second = 0x1b873593;
    for (let i = 0; i < name.length; i++) {
      const code = name.charCodeAt(i);
      first = Math.imul(first ^ code, 0x01000193);
      second = Math.imul(second + code, 0x5bd1e995);
      second ^= second >>> 15;
    }
    this.hashed = name;
    this.first = first;
    this.second = second;
  }

  private bit(fact: Fact, probe: number): number {
    let mixed = (this.first + Math.imul(this.second | 1, fact * PROBES + probe)) | 0;
    mixed = Math.imul(mixed ^ (mixed >>> 16), 0x85ebca6b);
    mixed = Math.imul(mixed ^ (mixed >>> 13), 0xc2b2ae35);
    return (mixed ^ (mixed >>> 16)) & (BITS - 1);
  }
}
