import { isRecord } from "./pod.js";

/** What became of a list's items, in order. `from` and `to` are indexes in the old list and the new. */
export type Step =
  | { kind: "keep"; from: number; to: number }
  | { kind: "remove"; from: number }
  /** Goes before the old item `from`, which may be past the last. */
  | { kind: "insert"; from: number; to: number };

/** Pairs the items of two versions of a list by their `name`. Short for what injection does, and right for any change. */
export function align(before: readonly unknown[], after: readonly unknown[]): Step[] {
  const steps: Step[] = [];
  const inserted = new Set<unknown>();
  let from = 0;
  for (const [to, item] of after.entries()) {
    const name = nameOf(item);
    // An item that moved forward has been inserted already, and now leaves its old place.
    while (from < before.length && nameOf(before[from]) !== name && inserted.has(nameOf(before[from]))) {
      steps.push({ kind: "remove", from: from++ });
    }
    if (from < before.length && nameOf(before[from]) === name) {
      steps.push({ kind: "keep", from: from++, to });
    } else {
      steps.push({ kind: "insert", from, to });
      inserted.add(name);
    }
  }
  while (from < before.length) steps.push({ kind: "remove", from: from++ });
  return steps;
}

function nameOf(item: unknown): unknown {
  return isRecord(item) ? item.name : undefined;
}
