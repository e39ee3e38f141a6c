// The facts that one verdict rests on. While each is renewed and says the same, the verdict stands without being
// reached again. Allocates nothing once it has held as many facts before.
import { Fact } from "./facts.js";

/** A verdict that needs more is reached again instead. */
const MAX_FACTS = 24;
/** Stands in where a verdict needs no fact. */
const LASTING = Object.assign(new Fact(), { expiresAt: Infinity });

export class Basis {
  /** False if the verdict rests on more than these facts. */
  complete = true;
  /** The first `size` count. */
  readonly facts: Fact[] = [];
  size = 0;
  /** The sum of the facts' revisions, as they were when added. */
  private revisions = 0;

  clear(): void {
    this.size = this.revisions = 0;
    this.complete = true;
  }

  add(fact: Fact): void {
    for (let i = 0; i < this.size; i++) if (this.facts[i] === fact) return;
    if (this.size === MAX_FACTS) return void (this.complete = false);
    this.facts[this.size++] = fact;
    this.revisions += fact.revision;
  }

  assign(other: Basis): void {
    for (let i = 0; i < other.size; i++) this.facts[i] = other.facts[i];
    this.size = other.size;
    this.revisions = other.revisions;
    this.complete = other.complete;
  }

  /** The fact that expires first. Undefined if one says otherwise than it did. */
  weakest(): Pick<Fact, "expiresAt" | "refreshing"> | undefined {
    const { facts, size } = this;
    let weakest = LASTING;
    let revisions = 0;
    for (let i = 0; i < size; i++) {
      const fact = facts[i];
      revisions += fact.revision;
      if (fact.expiresAt < weakest.expiresAt) weakest = fact;
    }
    return this.complete && revisions === this.revisions ? weakest : undefined;
  }
}
