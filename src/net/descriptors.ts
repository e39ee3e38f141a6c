import { readFileSync } from "node:fs";

/** How many files and sockets the process may have open, or Infinity where the system does not say. */
export function descriptorLimit(): number {
  try {
    return Number(/^Max open files +(\d+)/m.exec(readFileSync("/proc/self/limits", "latin1"))?.[1] ?? Infinity);
  } catch {
    return Infinity;
  }
}
