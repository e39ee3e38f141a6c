import type { KubeObject, Store } from "./reflector.js";

/** Ten times the services that Kubernetes is tested with. Past it the list fails, and probes decide. */
const MAX_ROWS = 100_000;

export interface TableRules<T> {
  /** The one string that is kept of an object. */
  summarize(object: T): string;
  /** An object came (no `before`), went (no `after`) or has another summary. */
  onChange(name: string, namespace: string, before: string | undefined, after: string | undefined): void;
}

/** The objects of one resource, each cut down to a summary. */
export class Table<T extends KubeObject> implements Store<T> {
  /** Whether a whole list has been in. */
  listed = false;
  private readonly rows = new Map<string, { summary: string; round: number }>();
  private round = 0;

  constructor(private readonly rules: TableRules<T>) {}

  get size(): number {
    return this.rows.size;
  }

  put(object: T): void {
    const { name, namespace = "" } = object.metadata;
    const key = keyOf(object);
    const summary = this.rules.summarize(object);
    const row = this.rows.get(key);
    const before = row?.summary;
    if (!row && this.rows.size >= MAX_ROWS) throw new Error(`there are over ${MAX_ROWS} objects of this kind`);
    // A list that changes nothing must leave nothing behind: V8 collects long-lived garbage late.
    if (row) row.round = this.round;
    if (summary === before) return;
    if (row) row.summary = summary;
    else this.rows.set(key, { summary, round: this.round });
    this.rules.onChange(name, namespace, before, summary);
  }

  remove(object: T): void {
    this.drop(keyOf(object));
  }

  mark(): void {
    this.round++;
  }

  sweep(): void {
    for (const [key, { round }] of this.rows) if (round !== this.round) this.drop(key);
    this.listed = true;
  }

  private drop(key: string): void {
    const row = this.rows.get(key);
    if (!row) return;
    this.rows.delete(key);
    const [namespace, name] = key.split("/");
    this.rules.onChange(name, namespace, row.summary, undefined);
  }
}

function keyOf({ metadata }: KubeObject): string {
  // A join makes one flat string, where a template would keep its parts alive too.
  return [metadata.namespace, metadata.name].join("/");
}
