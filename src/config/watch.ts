import { statSync } from "node:fs";

/** Short enough to catch a resolv.conf that is good only for a moment between two empty ones. */
const POLL_MS = 250;
/** A changed file is read once it has held still this long, so that one written in place is not caught halfway. */
const SETTLE_MS = 100;
/** A file that never holds still is read after this many looks all the same. */
const MOST_LOOKS = 5;

/**
 * Calls `changed` when any of the files is written, replaced, made or removed; returns a function that ends that. It
 * polls the paths, because a watch on an inode misses a rename, a moved symlink and a ConfigMap's swap.
 */
export function watchFiles(paths: () => readonly string[], changed: () => void): () => void {
  let latest = stateOf(paths());
  let looks = 0;
  const poll = (): void => {
    const state = stateOf(paths());
    const moving = state !== latest && looks < MOST_LOOKS;
    const settled = !moving && looks > 0;
    latest = state;
    looks = moving ? looks + 1 : 0;
    timer = setTimeout(poll, moving ? SETTLE_MS : POLL_MS).unref();
    if (settled) changed();
  };
  let timer = setTimeout(poll, POLL_MS).unref();
  return () => clearTimeout(timer);
}

function stateOf(paths: readonly string[]): string {
  const states = paths.map((path) => {
    try {
      // A file that is absent is the usual case for some, and an exception would cost more than the look.
      const stat = statSync(path, { throwIfNoEntry: false });
      return stat ? `${stat.ino} ${stat.size} ${stat.mtimeMs} ${stat.ctimeMs}` : "absent";
    } catch {
      return "absent";
    }
  });
  return states.join();
}
