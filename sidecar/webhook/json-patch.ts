import { align } from "../pod/align.js";
import { isRecord } from "../pod/pod.js";

export interface Operation {
  op: "add" | "remove" | "replace";
  path: string;
  value?: unknown;
}

/** The JSON Patch (RFC 6902) from `before` to `after`, which has lost no key. Parts that they share are not visited. */
export function jsonPatch(before: unknown, after: unknown, path: string): Operation[] {
  if (before === after) return [];
  if (before === undefined || before === null) return [{ op: "add", path, value: after }];
  if (isRecord(before) && isRecord(after)) {
    return Object.keys(after).flatMap((key) =>
      jsonPatch(before[key], after[key], `${path}/${key.replaceAll("~", "~0").replaceAll("/", "~1")}`),
    );
  }
  if (!Array.isArray(before) || !Array.isArray(after)) return [{ op: "replace", path, value: after }];
  let done = 0;
  return align(before, after).flatMap((step): Operation[] => {
    if (step.kind === "remove") return [{ op: "remove", path: `${path}/${done}` }];
    const at = `${path}/${done++}`;
    if (step.kind === "insert") return [{ op: "add", path: at, value: after[step.to] }];
    return jsonPatch(before[step.from], after[step.to], at);
  });
}
