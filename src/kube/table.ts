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
  private readonly summaries = new Map<string, string>();
  /** During a list, the keys that it has not had yet. */
  private unseen = new Set<string>();

  constructor(private readonly rules: TableRules<T>) {}

  get size(): number {
    return this.summaries.size;
  }

  put(object: T): void {
    const { name, namespace = "" } = object.metadata;
    const key = keyOf(object);
    const summary = this.rules.summarize(object);
    const before = this.summaries.get(key);
    this.unseen.delete(key);
    if (summary === before) return;
    if (before === undefined && this.size >= MAX_ROWS)
      throw new Error(`there are over ${MAX_ROWS} objects of this kind`);
    this.summaries.set(key, summary);
    this.rules.onChange(name, namespace, before, summary);
  }

  remove(object: T): void {
    this.drop(keyOf(object));
  }

  mark(): void {
    this.unseen = new Set(this.summaries.keys());
  }

  sweep(): void {
    for (const key of this.unseen) this.drop(key);
    this.unseen.clear();
    this.listed = true;
  }

  private drop(key: string): void {
    const before = this.summaries.get(key);
    if (!this.summaries.delete(key)) return;
    const [namespace, name] = key.split("/");
    this.rules.onChange(name, namespace, before, undefined);
  }
}

function keyOf({ metadata }: KubeObject): string {
  // A join makes one flat string, where a template would keep its parts alive too.
  return [metadata.namespace, metadata.name].join("/");
}
